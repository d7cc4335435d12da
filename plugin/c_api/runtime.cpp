// The C API of torch_keel itself, and of torch_keel.memory.
#include "allocator/replay.h"
#include "plugin/c_api/answer.h"

namespace keel {
namespace {

const Runtime& usable_runtime() {
  Runtime::instance().check_usable();
  return Runtime::instance();
}

std::string to_json(const Statistics& now) {
  return concat(R"({"requested_bytes":)", now.requested_bytes.current(), R"(,"allocated_bytes":)",
                now.allocated_bytes.current(), R"(,"reserved_bytes":)",
                now.reserved_bytes.current(), R"(,"peak_reserved_bytes":)",
                now.reserved_bytes.peak(), R"(,"allocations":)", now.allocations.all().added,
                R"(,"system_allocations":)", now.pages.all().added, '}');
}

}  // namespace

KEEL_API Result keel_check_loaded() {
  return answer([] { Runtime::instance().check_loaded(); });
}

KEEL_API Result keel_install(const char* name) {
  return answer([&] { Runtime::instance().install(name); });
}

KEEL_API Result keel_strategy() {
  return answer([] { return to_string(usable_runtime().strategy()); });
}

KEEL_API Result keel_kernel_cache_folder() {
  return answer([] { return usable_runtime().settings().cache_folder.string(); });
}

KEEL_API Result keel_memory_stats() {
  return answer([] {
    Runtime& runtime = Runtime::instance();
    Services& services = runtime.services();
    // In a forked child, the locks of the pools that use CUDA may be held for ever.
    const bool has_cuda = services.pinned && runtime.cuda_is_usable();
    std::string text = concat(R"({"cpu":)", to_json(services.cpu.statistics()), R"(,"pinned":)",
                              to_json(has_cuda ? services.pinned->figures().memory : Statistics()));
    for (const DeviceId device : runtime.used_devices()) {
      if (const auto now = services.torch_cuda().statistics(device)) {
        text += concat(R"(,"cuda:)", device, R"(":)", to_json(*now));
      }
    }
    return text + '}';
  });
}

KEEL_API Result keel_replay(const TraceEvent* events, std::int64_t count, std::int64_t card_size) {
  return answer([&] {
    const Statistics end =
        replay({events, static_cast<std::size_t>(count)},
               PagedPool::factory(usable_runtime().settings().allocator.page_size),
               static_cast<std::size_t>(card_size));
    return concat(R"({"peak_bytes":)", end.requested_bytes.peak(), R"(,"held_bytes":)",
                  end.reserved_bytes.peak(), R"(,"page_maps":)", end.totals.maps, '}');
  });
}

}  // namespace keel
