#include "plugin/compat/python.h"

#include <ATen/PythonTorchFunctionTLS.h>
#include <dlfcn.h>

#include <exception>

namespace keel::compat::python {
namespace {

/// PyMethodDef.
struct Method {
  static constexpr int kFastCall = 0x80;

  const char* name;
  Object* (*call)(Object* self, Object* const* arguments, std::ptrdiff_t count);
  int flags = kFastCall;
  const char* docstring = nullptr;
};

class Symbols {
  template <typename Pointer>
  void find(void* library, const char* name, Pointer& pointer) {
    pointer = reinterpret_cast<Pointer>(dlsym(library, name));
    are_complete = are_complete && pointer != nullptr;
  }

 public:
  void look_up() {
    void* const torch = dlopen("libtorch_python.so", RTLD_LAZY | RTLD_NOLOAD);
    are_complete = torch != nullptr;
    find(torch, "THPVariableClass", tensor_type);
    find(torch, "ParameterClass", parameter_type);
    find(torch, "_Z16THPVariable_WrapRKN2at10TensorBaseE", wrap);
    find(torch, "_ZN5torch29translate_exception_to_pythonERKNSt15__exception_ptr13exception_ptrE",
         raise);
    find(RTLD_DEFAULT, "_Py_NoneStruct", none);
    find(RTLD_DEFAULT, "PyLong_Type", int_type);
    find(RTLD_DEFAULT, "PyList_Type", list_type);
    find(RTLD_DEFAULT, "PyTuple_Type", tuple_type);
    find(RTLD_DEFAULT, "PyUnicode_Type", str_type);
    find(RTLD_DEFAULT, "Py_IncRef", retain);
    find(RTLD_DEFAULT, "Py_DecRef", release);
    find(RTLD_DEFAULT, "PyObject_Type", type_of);
    find(RTLD_DEFAULT, "PyType_IsSubtype", is_subtype);
    find(RTLD_DEFAULT, "PyObject_GetAttr", attribute);
    find(RTLD_DEFAULT, "PySequence_Size", size);
    find(RTLD_DEFAULT, "PySequence_GetItem", item);
    find(RTLD_DEFAULT, "PyLong_AsLongLongAndOverflow", to_number);
    find(RTLD_DEFAULT, "PyLong_AsVoidPtr", to_address);
    find(RTLD_DEFAULT, "PyLong_FromVoidPtr", from_address);
    find(RTLD_DEFAULT, "PyUnicode_AsUTF8AndSize", to_text);
    find(RTLD_DEFAULT, "PyUnicode_InternFromString", intern);
    find(RTLD_DEFAULT, "PyCFunction_NewEx", new_function);
    find(RTLD_DEFAULT, "PyErr_Clear", clear_error);
    find(RTLD_DEFAULT, "PyEval_SaveThread", save_thread);
    find(RTLD_DEFAULT, "PyEval_RestoreThread", restore_thread);
    find(RTLD_DEFAULT, "PyGILState_Ensure", take_gil);
    find(RTLD_DEFAULT, "PyGILState_Release", release_gil);
  }

  bool are_complete = false;
  Object **tensor_type{}, **parameter_type{};
  Object* (*wrap)(const at::TensorBase&){};
  void (*raise)(const std::exception_ptr&){};
  Object *none{}, *int_type{}, *list_type{}, *tuple_type{}, *str_type{};
  void (*retain)(Object*){};
  void (*release)(Object*){};
  Object* (*type_of)(Object*){};
  int (*is_subtype)(Object*, Object*){};
  Object* (*attribute)(Object*, Object*){};
  std::ptrdiff_t (*size)(Object*){};
  Object* (*item)(Object*, std::ptrdiff_t){};
  long long (*to_number)(Object*, int*){};
  void* (*to_address)(Object*){};
  Object* (*from_address)(void*){};
  const char* (*to_text)(Object*, std::ptrdiff_t*){};
  Object* (*intern)(const char*){};
  Object* (*new_function)(Method*, Object*, Object*){};
  void (*clear_error)(){};
  void* (*save_thread)(){};
  void (*restore_thread)(void*){};
  int (*take_gil)(){};
  void (*release_gil)(int){};
};

// Set once, before there is any Function.
constinit Symbols py;
Object* impl_attribute = nullptr;

struct Closure {
  Method method;
  Function function;
  const void* context;
};

Object* call_closure(Object* self, Object* const* arguments, std::ptrdiff_t count) {
  const auto& closure = *static_cast<const Closure*>(py.to_address(self));
  return closure.function(closure.context, {arguments, static_cast<std::size_t>(count)});
}

/// The object keeps it alive.
Object* type_of(Object* object) {
  Object* const type = py.type_of(object);
  py.release(type);
  return type;
}

/// Whether a call of Python's gave a result. If not, its error is dropped.
bool succeeded(const void* result) {
  if (result == nullptr) py.clear_error();
  return result != nullptr;
}

}  // namespace

Object* make_function(const char* name, Function function, const void* context) {
  static const bool can_call_python = [] {
    py.look_up();
    return py.are_complete;
  }();
  if (!can_call_python) return nullptr;
  auto* const closure = new Closure{{name, call_closure}, function, context};
  const int gil = py.take_gil();
  if (impl_attribute == nullptr) impl_attribute = py.intern("_cdata");
  Object* const self = succeeded(impl_attribute) ? py.from_address(closure) : nullptr;
  Object* const made = succeeded(self) ? py.new_function(&closure->method, self, nullptr) : nullptr;
  if (!succeeded(made)) delete closure;
  py.release(self);
  py.release_gil(gil);
  return made;
}

bool is_none(Object* object) { return object == py.none; }

Object* none() {
  py.retain(py.none);
  return py.none;
}

bool read(Object* object, at::Tensor& tensor) {
  Object* const type = type_of(object);
  if (type != *py.tensor_type && type != *py.parameter_type) return false;
  if (at::impl::torch_function_mode_enabled()) return false;
  Object* const address = py.attribute(object, impl_attribute);
  if (!succeeded(address)) return false;
  using Pointer = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
  tensor = at::Tensor(Pointer::reclaim_copy(static_cast<c10::TensorImpl*>(py.to_address(address))));
  py.release(address);
  return true;
}

bool read(Object* object, std::int64_t& number) {
  if (type_of(object) != py.int_type) return false;
  int overflow = 0;
  number = py.to_number(object, &overflow);
  return overflow == 0;
}

bool read(Object* object, c10::DimVector& numbers) {
  Object* const type = type_of(object);
  // torch.Size is a subclass of tuple.
  if (type != py.list_type && py.is_subtype(type, py.tuple_type) == 0) {
    return read(object, numbers.emplace_back());
  }
  const std::ptrdiff_t count = py.size(object);
  if (count < 0) py.clear_error();
  for (std::ptrdiff_t i = 0; i < count; ++i) {
    Object* const item = py.item(object, i);
    const bool is_number = succeeded(item) && read(item, numbers.emplace_back());
    py.release(item);
    if (!is_number) return false;
  }
  return count >= 0;
}

bool read(Object* object, std::string_view& text) {
  if (type_of(object) != py.str_type) return false;
  std::ptrdiff_t size = 0;
  const char* const data = py.to_text(object, &size);
  if (!succeeded(data)) return false;
  text = {data, static_cast<std::size_t>(size)};
  return true;
}

Object* call_without_gil(c10::function_ref<at::Tensor()> compute) {
  at::Tensor result;
  std::exception_ptr error;
  void* const thread = py.save_thread();
  try {
    result = compute();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  // At Python's exit this unwinds a daemon thread, so it may not be in a destructor.
  py.restore_thread(thread);
  try {
    if (!error) return py.wrap(result);
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  py.raise(error);
  return nullptr;
}

}  // namespace keel::compat::python
