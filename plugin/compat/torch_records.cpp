#include "plugin/compat/torch_records.h"

#include <algorithm>
#include <array>

namespace keel::compat {
namespace {

namespace records = c10::CachingDeviceAllocator;
using records::TraceEntry;

/// In the order of History::Action. Only the versions that have the last one annotate memory.
constexpr std::array kActions = {
    TraceEntry::ALLOC,         TraceEntry::FREE_REQUESTED, TraceEntry::FREE_COMPLETED,
    TraceEntry::SEGMENT_ALLOC, TraceEntry::SEGMENT_FREE,   TraceEntry::SEGMENT_MAP,
    TraceEntry::SEGMENT_UNMAP, TraceEntry::SNAPSHOT,       TraceEntry::OOM,
#if KEEL_TORCH_SINCE(2, 14)
    TraceEntry::ANNOTATE,
#endif
};

c10::CachingAllocator::StatArray to_stat_array(const Counters& counters) {
  return {to_torch(counters.all()), to_torch(counters.of(SizeClass::small)),
          to_torch(counters.of(SizeClass::large))};
}

}  // namespace

c10::CachingAllocator::Stat to_torch(const Counters::Reading& reading) {
  return {reading.current, reading.peak, reading.added, reading.removed};
}

/// A page counts as a segment. No block is "oversize", since no size keeps one from being split.
records::DeviceStats to_torch(const Statistics& statistics) {
  records::DeviceStats stats;
  stats.allocation = to_stat_array(statistics.allocations);
  stats.segment = to_stat_array(statistics.pages);
  stats.active = to_stat_array(statistics.active_blocks);
  stats.inactive_split = to_stat_array(statistics.split_pages);
  stats.allocated_bytes = to_stat_array(statistics.allocated_bytes);
  stats.reserved_bytes = to_stat_array(statistics.reserved_bytes);
  stats.active_bytes = to_stat_array(statistics.active_bytes);
  stats.inactive_split_bytes = to_stat_array(statistics.split_bytes);
  stats.requested_bytes = to_stat_array(statistics.requested_bytes);
  stats.num_alloc_retries = statistics.totals.retries;
  stats.num_ooms = statistics.totals.out_of_memory_errors;
  stats.num_sync_all_streams = statistics.totals.device_waits;
  stats.num_device_alloc = statistics.totals.maps;
  stats.num_device_free = statistics.totals.unmaps;
  stats.max_split_size = -1;
  return stats;
}

records::SegmentInfo to_torch(DeviceId device, const Snapshot::SegmentInfo& part) {
  using State = Snapshot::BlockInfo::State;
  records::SegmentInfo info;
  info.device = static_cast<c10::DeviceIndex>(device);
  info.registration_counter = part.segment.serial;
  info.address = part.segment.addresses.start;
  info.total_size = part.segment.addresses.size;
  info.stream = reinterpret_cast<void*>(part.segment.stream);
  info.is_large = part.segment.size_class == SizeClass::large;
  info.is_expandable = part.segment.is_pages;
  info.owner_private_pool_id = part.pool;
  info.context_when_allocated = to_context(part.stack);
  for (const Snapshot::BlockInfo& block : part.blocks) {
    const bool live = block.state == State::live;
    const bool active = block.state != State::unused;
    info.blocks.push_back({block.size, block.requested, 0, live, active, to_context(block.stack)});
    info.requested_size += block.requested;
    info.allocated_size += live ? block.size : 0;
    info.active_size += active ? block.size : 0;
  }
  return info;
}

TraceEntry to_torch(DeviceId device, const History::Entry& entry) {
  return {kActions.at(static_cast<std::size_t>(entry.action)),
          static_cast<c10::DeviceIndex>(device),
          entry.address,
          entry.size,
          reinterpret_cast<void*>(entry.stream),
          entry.pool,
          static_cast<c10::approx_time_t>(entry.caller.time),
          to_context(entry.caller.stack),
          entry.caller.compile_context,
          entry.caller.user_metadata};
}

History::Action parse_action(const std::string& name) {
  const auto* found = std::ranges::find(kActions, records::parseTraceEntryAction(name));
  return static_cast<History::Action>(found - kActions.begin());
}

void set_oom_rejections([[maybe_unused]] records::DeviceStats& stats,
                        [[maybe_unused]] std::int64_t count) {
#if KEEL_TORCH_SINCE(2, 12)
  stats.num_oom_rejections = count;
  stats.num_ooms -= std::min(stats.num_ooms, count);
#endif
}

void set_private_pool_stats([[maybe_unused]] records::DeviceStats& stats,
                            [[maybe_unused]] const std::map<PoolId, Counters>& reserved_bytes) {
#if KEEL_TORCH_SINCE(2, 13)
  for (const auto& [pool, bytes] : reserved_bytes) {
    stats.reserved_bytes_by_private_pools[pool] = to_stat_array(bytes);
  }
#endif
}

}  // namespace keel::compat
