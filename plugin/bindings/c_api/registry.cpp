// The three C functions that libkeel.so exports to Python. torch_keel/_library/ffi.py calls them.
#include "plugin/bindings/c_api/registry.h"

#include <c10/util/Exception.h>

#include <memory>
#include <new>

#include "runtime/errors.h"

#define KEEL_C_EXPORT extern "C" __attribute__((visibility("default")))

namespace keel::c_api {

/// What Python reads of a call. A signal handler or a finalizer may make another call before it has
/// done so, and therefore each call has its own.
struct CallResult {
  /// The name of the Python exception to raise, or null.
  const char* error = nullptr;
  /// The entry point's result, or the error's message.
  Value value;
};

namespace {

struct OwnedCallResult : CallResult {
  void fail(const char* exception, const char* message) {
    error = exception;
    value = storage.store(message);
  }

  ValueStorage storage;
};

/// Building it calls nothing of PyTorch's, so it works beside a PyTorch that Keel has refused.
const Registry& registry() {
  static const Registry* const instance = [] {
    auto* api = new Registry();
    for (const auto define : {define_package, define_devices, define_events, define_fft,
                              define_memory, define_plan_cache, define_replay}) {
      define(*api);
    }
    return api;
  }();
  return *instance;
}

void invoke_and_catch(const EntryPoint& entry_point, const Value* arguments,
                      OwnedCallResult& result) {
  try {
    result.value = entry_point.invoke(arguments, result.storage);
  } catch (const InvalidArgument& error) {
    result.fail("ValueError", error.what());
  } catch (const OutOfMemory& error) {
    result.fail("OutOfMemoryError", error.what());
  } catch (const c10::OutOfMemoryError& error) {
    result.fail("OutOfMemoryError", error.what_without_backtrace());
  } catch (const CudaError& error) {
    result.fail("AcceleratorError", error.what());
  } catch (const c10::AcceleratorError& error) {
    result.fail("AcceleratorError", error.what_without_backtrace());
  } catch (const c10::Error& error) {
    result.fail("RuntimeError", error.what_without_backtrace());
  } catch (const std::exception& error) {
    result.fail("RuntimeError", error.what());
  }
}

Value list_entry_points(const Value* /*arguments*/, ValueStorage& storage) {
  auto listed = map_to_vector(registry().entry_points(), [](const EntryPoint& entry_point) {
    return std::tuple{field<"signature">(entry_point.signature), field<"address">(&entry_point)};
  });
  return Codec<decltype(listed)>::encode(listed, storage);
}

}  // namespace

std::string Registry::format_signature(const char* declaration,
                                       const std::vector<std::string>& parameter_types,
                                       const std::string& result_type) {
  std::string parameters;
  for (const std::string& type : parameter_types) {
    parameters.append(parameters.empty() ? "" : ", ").append(type);
  }
  return std::string(declaration) + ": (" + parameters + ") -> " + result_type;
}

/// The caller passes the result to `keel_free_result`. It is null if the host is out of memory.
KEEL_C_EXPORT CallResult* keel_call(const EntryPoint* entry_point, const Value* arguments) {
  try {
    auto result = std::make_unique<OwnedCallResult>();
    invoke_and_catch(*entry_point, arguments, *result);
    return result.release();
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

/// The same, for the signature and the address of every entry point.
KEEL_C_EXPORT CallResult* keel_list_entry_points() {
  const EntryPoint lister{"", list_entry_points};
  return keel_call(&lister, nullptr);
}

KEEL_C_EXPORT void keel_free_result(CallResult* result) {
  delete static_cast<OwnedCallResult*>(result);
}

}  // namespace keel::c_api
