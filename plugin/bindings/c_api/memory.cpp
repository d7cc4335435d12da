// The entry points of torch_keel.memory. Python knows the tags' names, and passes their numbers.
#include "plugin/bindings/c_api/registry.h"
#include "plugin/memory/cuda_memory.h"
#include "plugin/state/current_tag.h"
#include "runtime/errors.h"

namespace keel::c_api {
namespace {

auto pool_record(const Statistics& stats) {
  return std::tuple{field<"requested_bytes">(stats.requested_bytes.current()),
                    field<"allocated_bytes">(stats.allocated_bytes.current()),
                    field<"reserved_bytes">(stats.reserved_bytes.current()),
                    field<"peak_reserved_bytes">(stats.reserved_bytes.peak()),
                    field<"allocations">(stats.allocations.all().added),
                    field<"system_allocations">(stats.pages.all().added)};
}

auto device_record(DeviceId device, const Statistics& stats) {
  return std::tuple{
      field<"device">(device), field<"pool">(pool_record(stats)),
      field<"offload">(std::tuple{
          field<"asleep_bytes">(stats.asleep_bytes),
          field<"spilled_bytes">(stats.spilled_bytes.current() - stats.idle_spilled_bytes),
          field<"spill_cache_bytes">(stats.idle_spilled_bytes),
          field<"peak_spilled_bytes">(stats.spilled_bytes.peak()),
          field<"spills">(stats.totals.spills)})};
}

auto memory_stats() {
  const ProcessState& process = ProcessState::instance();
  // In a forked child, the locks of the pools that use CUDA may be held for ever.
  const bool has_cuda = services().pinned && process.cuda_is_usable();
  const Statistics pinned = has_cuda ? services().pinned->stats().memory : Statistics();
  std::vector<decltype(device_record(0, {}))> devices;
  for (const DeviceId device : process.used_devices()) {
    if (const std::optional<Statistics> stats = services().torch_cuda().statistics(device)) {
      devices.push_back(device_record(device, *stats));
    }
  }
  return std::tuple{field<"cpu">(pool_record(services().cpu.statistics())),
                    field<"pinned">(pool_record(pinned)), field<"devices">(devices)};
}

std::string state_name(TagState state) {
  if (state == TagState::awake) return "awake";
  return state == TagState::saved ? "saved" : "dropped";
}

auto tag_record(Tag tag, const TagStatistics& stats) {
  return std::tuple{field<"tag">(tag),
                    field<"state">(state_name(stats.state)),
                    field<"allocated_bytes">(stats.allocated),
                    field<"reserved_bytes">(stats.reserved),
                    field<"asleep_bytes">(stats.asleep),
                    field<"host_bytes">(stats.host)};
}

/// One record for each tag on each device.
auto tag_stats() {
  std::vector<decltype(tag_record({}, {}))> records;
  for (const DeviceId device : ProcessState::instance().used_devices()) {
    for (const auto& [tag, stats] : services().torch_cuda().tag_stats(device)) {
      records.push_back(tag_record(tag, stats));
    }
  }
  return records;
}

/// Null in a process that has used no GPU, and so has nothing to put to sleep.
/// @throws Error unless the allocator in use can sleep.
TorchCuda* cuda_for_sleep() {
  const ProcessState& process = ProcessState::instance();
  process.check_usable();
  if (process.strategy() != Strategy::paged) {
    throw Error("Memory cannot sleep or wake under the ", to_string(process.strategy()),
                " allocator. That takes the virtual memory of KEEL_ALLOCATOR=paged.");
  }
  process.check_cuda_is_usable();
  return process.used_devices().empty() ? nullptr : &services().torch_cuda();
}

void define_sleep(Registry& api) {
  api.def("sleep_blocker(tag)", [](Tag tag) {
    TorchCuda* const cuda = cuda_for_sleep();
    return cuda != nullptr ? cuda->sleep_blocker(tag) : std::nullopt;
  });

  api.def("sleep(tags, keep)", [](const std::vector<Tag>& tags, bool keep) {
    if (TorchCuda* cuda = cuda_for_sleep()) cuda->sleep({tags.begin(), tags.end()}, keep);
  });

  api.def("wake(tags, release_host)", [](const std::vector<Tag>& tags, bool release_host) {
    if (TorchCuda* cuda = cuda_for_sleep()) cuda->wake({tags.begin(), tags.end()}, release_host);
  });
}

void define_ipc(Registry& api) {
  api.def("add_ipc_counter(block, counter_file, counter_index)",
          [](Address block, const Bytes& counter_file, std::size_t counter_index) {
            add_ipc_counter(block, {counter_file.content, counter_index});
          });

  api.def("open_shared_storage(storage, handle, offset, size, counter_file, counter_index)",
          [](c10::StorageImpl* storage, const Bytes& handle, Address offset, std::size_t size,
             const Bytes& counter_file, std::size_t counter_index) {
            open_shared_storage(*storage, handle.content, {offset, size},
                                {counter_file.content, counter_index});
          });
}

}  // namespace

void define_memory(Registry& api) {
  api.def("memory_stats()", memory_stats);
  api.def("tag_stats()", tag_stats);
  api.def("exchange_tag(tag)", CurrentTag::exchange);
  define_sleep(api);
  define_ipc(api);
}

}  // namespace keel::c_api
