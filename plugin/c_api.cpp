// What torch_keel calls through ctypes. It is private, and changes together with the package.
//
// Each function returns a Result. Its text, an answer or an error's message, is then in
// `keel_last_text` until the same thread's next call.
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>

#include "allocator/paged/paged_pool.h"
#include "allocator/replay.h"
#include "plugin/runtime.h"
#include "runtime/errors.h"

#define KEEL_API extern "C" __attribute__((visibility("default")))

namespace keel {
namespace {

enum Result : int { kSuccess, kValueError, kOutOfMemoryError, kRuntimeError };

thread_local std::string last_text;

template <typename Action>
Result answer(Action action) {
  const auto fail = [](Result result, const std::exception& error) {
    last_text = error.what();
    return result;
  };
  try {
    last_text.clear();
    if constexpr (std::is_void_v<decltype(action())>) {
      action();
    } else {
      last_text = action();
    }
    return kSuccess;
  } catch (const InvalidArgument& error) {
    return fail(kValueError, error);
  } catch (const OutOfMemory& error) {
    return fail(kOutOfMemoryError, error);
  } catch (const std::exception& error) {
    return fail(kRuntimeError, error);
  }
}

const Runtime& usable_runtime() {
  Runtime::instance().check_usable();
  return Runtime::instance();
}

PlanCache& plans(std::int64_t device) {
  return Runtime::instance().device(static_cast<DeviceId>(device)).plans;
}

}  // namespace

KEEL_API const char* keel_last_text() { return last_text.c_str(); }

KEEL_API Result keel_check_loaded() {
  return answer([] { Runtime::instance().check_loaded(); });
}

KEEL_API Result keel_install(const char* name) {
  return answer([&] { Runtime::instance().install(parse_strategy(name, concat('"', name, '"'))); });
}

KEEL_API Result keel_strategy() {
  return answer([] { return to_string(usable_runtime().strategy()); });
}

KEEL_API Result keel_kernel_cache_folder() {
  return answer([] { return usable_runtime().settings().cache_folder.string(); });
}

KEEL_API Result keel_plan_cache_status(std::int64_t device) {
  return answer([&] {
    const PlanCache::Status status = plans(device).status();
    return concat(R"({"size":)", status.count_limit, R"(,"memsize":)", status.byte_limit,
                  R"(,"curr_size":)", status.count, R"(,"curr_memsize":)", status.bytes,
                  R"(,"hits":)", status.hits, R"(,"misses":)", status.misses, R"(,"evictions":)",
                  status.evictions, '}');
  });
}

KEEL_API Result keel_plan_cache_describe(std::int64_t device) {
  return answer([&] { return plans(device).describe(); });
}

KEEL_API Result keel_plan_cache_set_size(std::int64_t device, std::int64_t limit) {
  return answer([&] { plans(device).set_count_limit(limit); });
}

KEEL_API Result keel_plan_cache_set_memsize(std::int64_t device, std::int64_t limit,
                                            std::int64_t strict) {
  return answer([&] { plans(device).set_byte_limit(limit, strict != 0); });
}

KEEL_API Result keel_plan_cache_clear(std::int64_t device) {
  return answer([&] { plans(device).clear(); });
}

KEEL_API Result keel_replay(const TraceEvent* events, std::int64_t count, std::int64_t card_size) {
  return answer([&] {
    const Statistics end = replay({events, static_cast<std::size_t>(count)},
                                  PagedPool::factory(usable_runtime().settings().page_size),
                                  static_cast<std::size_t>(card_size));
    return concat(R"({"peak_bytes":)", end.requested_bytes.peak(), R"(,"held_bytes":)",
                  end.reserved_bytes.peak(), R"(,"page_maps":)", end.totals.maps, '}');
  });
}

}  // namespace keel
