// Lets Python call a C++ function of tensors, though the library is not linked to Python.
//
// The symbols are looked up in the running process. Python's are all of its stable ABI, so one
// build still serves every version. PyTorch's are private ones of libtorch_python.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/DimVector.h>
#include <c10/util/FunctionRef.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

namespace keel::compat::python {

struct Object;

/// It holds the GIL, and returns a new reference, or null with Python's error set.
using Function = Object* (*)(const void* context, std::span<Object* const> arguments);

/// A new reference to a built-in function with positional arguments, or null if the process lacks
/// any of the symbols. The name and the context must last for good. It takes the GIL itself.
Object* make_function(const char* name, Function function, const void* context);

// The rest is for a Function to call.

bool is_none(Object* object);
/// A new reference.
Object* none();

/// Each of these is false if the object has any other type, and sets no error.
/// A torch.Tensor or a Parameter, while no `__torch_function__` mode is on.
bool read(Object* object, at::Tensor& tensor);
bool read(Object* object, std::int64_t& number);
/// An int, or a list or a tuple of them.
bool read(Object* object, c10::DimVector& numbers);
/// The text lasts as long as the object.
bool read(Object* object, std::string_view& text);

/// None too.
template <typename Value>
bool read(Object* object, std::optional<Value>& value) {
  return is_none(object) || read(object, value.emplace());
}

/// Calls `compute` without the GIL, and returns its result or its error as a Function does.
Object* call_without_gil(c10::function_ref<at::Tensor()> compute);

}  // namespace keel::compat::python
