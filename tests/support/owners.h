#pragma once

#include <chrono>
#include <future>

#include "runtime/event_manager.h"

namespace keel {

template <typename Action>
EventManager::Owner when_dropped(Action action) {
  static int nothing = 0;
  return {&nothing, [action](int*) { action(); }};
}

inline bool comes_true(std::promise<void>& promise) {
  return promise.get_future().wait_for(std::chrono::seconds(30)) == std::future_status::ready;
}

}  // namespace keel
