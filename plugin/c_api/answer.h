// What torch_keel calls through ctypes. It is private, and changes together with the package.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <type_traits>

#include "plugin/state/process_state.h"
#include "runtime/errors.h"

#define KEEL_API extern "C" __attribute__((visibility("default")))

namespace keel {

/// What each function returns. A signal handler or a finalizer may make another call before Python
/// has read it, so no two share their text.
struct Result {
  enum Outcome : int { kSuccess, kValueError, kOutOfMemoryError, kRuntimeError, kAcceleratorError };

  Outcome outcome;
  /// The answer or the error's message. Python gives it to `keel_free_text`.
  char* text;
};

Result answer_with(const std::function<std::string()>& action);

/// `action` returns the answer's text, or nothing.
template <typename Action>
Result answer(Action action) {
  return answer_with([&]() -> std::string {
    if constexpr (std::is_void_v<decltype(action())>) {
      action();
      return "";
    } else {
      return action();
    }
  });
}

/// Python's integers must not wrap around to a device that exists.
DeviceId existing_device(std::int64_t index);

}  // namespace keel
