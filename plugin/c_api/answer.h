// What torch_keel calls through ctypes. It is private, and changes together with the package.
//
// Each function returns a Result. Its text, an answer or an error's message, is then in
// `keel_last_text` until the same thread's next call.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <type_traits>

#include "plugin/runtime.h"
#include "runtime/errors.h"

#define KEEL_API extern "C" __attribute__((visibility("default")))

namespace keel {

enum Result : int { kSuccess, kValueError, kOutOfMemoryError, kRuntimeError };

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
