// The C API of torch_keel.memory. Python knows the tags' names, and gives their numbers.

#include "plugin/c_api/answer.h"
#include "plugin/memory/tagging.h"

namespace keel {
namespace {

std::string members_for(const Statistics& now) {
  return concat(R"("requested_bytes":)", now.requested_bytes.current(), R"(,"allocated_bytes":)",
                now.allocated_bytes.current(), R"(,"reserved_bytes":)",
                now.reserved_bytes.current(), R"(,"peak_reserved_bytes":)",
                now.reserved_bytes.peak(), R"(,"allocations":)", now.allocations.all().added,
                R"(,"system_allocations":)", now.pages.all().added);
}

/// Null in a process with no GPU, which has nothing to put to sleep.
TorchCuda* sleeping_memory() {
  ProcessState& runtime = ProcessState::instance();
  Services& services = runtime.services();
  if (runtime.strategy() != Strategy::paged) {
    throw Error("Memory cannot sleep or wake under the ", to_string(runtime.strategy()),
                " allocator. That takes the virtual memory of KEEL_ALLOCATOR=paged.");
  }
  runtime.check_cuda_is_usable();
  return runtime.used_devices().empty() ? nullptr : &services.torch_cuda();
}

}  // namespace

KEEL_API Result keel_memory_stats() {
  return answer([] {
    ProcessState& runtime = ProcessState::instance();
    Services& services = runtime.services();
    // In a forked child, the locks of the pools that use CUDA may be held for ever.
    const bool has_cuda = services.pinned && runtime.cuda_is_usable();
    const Statistics pinned = has_cuda ? services.pinned->figures().memory : Statistics();
    std::string text = concat(R"({"cpu":{)", members_for(services.cpu.statistics()),
                              R"(},"pinned":{)", members_for(pinned), '}');
    for (const DeviceId device : runtime.used_devices()) {
      const std::optional<Statistics> now = services.torch_cuda().statistics(device);
      if (!now) continue;
      text += concat(R"(,"cuda:)", device, R"(":{)", members_for(*now), R"(,"asleep_bytes":)",
                     now->asleep_bytes, R"(,"spilled_bytes":)", now->spilled_bytes.current(),
                     R"(,"peak_spilled_bytes":)", now->spilled_bytes.peak(), R"(,"spills":)",
                     now->totals.spills, '}');
    }
    return text + '}';
  });
}

/// A row for each device and tag: its number, its state, and then its bytes.
KEEL_API Result keel_tag_figures() {
  return answer([] {
    ProcessState& runtime = ProcessState::instance();
    std::string rows;
    for (const DeviceId device : runtime.used_devices()) {
      for (const auto& [tag, now] : runtime.services().torch_cuda().tag_figures(device)) {
        rows += concat(rows.empty() ? "[" : ",[", static_cast<int>(tag), ',',
                       static_cast<int>(now.state), ',', now.allocated, ',', now.reserved, ',',
                       now.asleep, ',', now.host, ']');
      }
    }
    return '[' + rows + ']';
  });
}

KEEL_API Result keel_exchange_tag(std::int64_t tag) {
  return answer([&] { return concat(static_cast<int>(Tagging::exchange(static_cast<Tag>(tag)))); });
}

/// Why the tag has to stay on the GPU, or nothing.
KEEL_API Result keel_why_tag_stays(std::int64_t tag) {
  return answer([&] {
    TorchCuda* const memory = sleeping_memory();
    return memory != nullptr ? memory->why_tag_stays(static_cast<Tag>(tag)) : "";
  });
}

KEEL_API Result keel_sleep(const Tag* tags, std::int64_t count, std::int64_t keep) {
  return answer([&] {
    if (TorchCuda* memory = sleeping_memory()) memory->sleep({tags, tags + count}, keep != 0);
  });
}

KEEL_API Result keel_wake(const Tag* tags, std::int64_t count, std::int64_t release_host) {
  return answer([&] {
    if (TorchCuda* memory = sleeping_memory())
      memory->wake({tags, tags + count}, release_host != 0);
  });
}

}  // namespace keel
