#include "plugin/compat/host_allocator.h"

#include <algorithm>

#include "plugin/compat/torch_records.h"

namespace keel::compat {

#if KEEL_TORCH_SINCE(2, 14)

void HostAllocator::record_history(bool enabled, Gatherer gatherer, std::size_t max_entries,
                                   Level level, bool clear) {
  native_.record_history(enabled, gatherer, max_entries, level, clear);
  configure_recording(enabled, gatherer, max_entries, level, clear);
}

/// PyTorch's record has room for one block, so each block and each gap is listed as a segment.
std::vector<at::HostSegmentInfo> HostAllocator::get_segments() {
  using State = PinnedPool::Piece::State;
  std::vector<at::HostSegmentInfo> segments = native_.get_segments();
  for (const PinnedPool::Piece& piece : recorded_pool().pieces()) {
    at::HostSegmentInfo& info = segments.emplace_back();
    info.address = piece.addresses.start;
    info.size = piece.addresses.size;
#if KEEL_TORCH_SINCE(2, 16)
    info.requested_size = piece.requested;
#endif
    info.allocated = piece.state == State::live;
    info.active = piece.state != State::unused;
    info.owner_private_pool_id = piece.pool;
    info.context_when_allocated = to_context(piece.stack);
  }
  return segments;
}

std::vector<c10::CachingDeviceAllocator::TraceEntry> HostAllocator::get_traces() {
  constexpr DeviceId kHost = -1;
  const auto to_unix_time = clock_.makeConverter();
  auto traces = native_.get_traces();
  for (History::Entry& entry : recorded_pool().history()) {
    entry.caller.compile_context = entry.caller.user_metadata = "";
    convert_time(traces.emplace_back(to_torch(kHost, entry)), to_unix_time);
  }
  std::ranges::stable_sort(traces, {}, [](const auto& entry) { return entry.time_.t_; });
  return traces;
}

#endif

}  // namespace keel::compat
