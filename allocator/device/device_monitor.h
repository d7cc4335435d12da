#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "allocator/pool/snapshot.h"
#include "allocator/slow_path/blocking_calls.h"

namespace keel {

/// Reports on one device's allocator: its statistics, snapshots and history. Any thread may call
/// it, and no method waits for the GPU.
class DeviceMonitor {
 public:
  DeviceMonitor(DeviceState& state, BlockingCalls& blocking) : state_(state), blocking_(blocking) {}

  /// Whether it has ever served a stream. Until then, it has not created the device's context.
  bool is_in_use() const;
  /// As last seen, with no driver call.
  Statistics statistics();
  /// Recycles the freed blocks whose recorded streams have finished with them.
  void process_events();
  void reset_peaks();
  void reset_totals();
  /// About the largest block that could be allocated now.
  std::size_t largest_available();

  Snapshot snapshot(std::optional<PoolId> only, bool with_history);
  /// Those of a snapshot, without its entry in the history.
  std::vector<Snapshot::SegmentInfo> segments();
  /// `action` is called under the device lock.
  void for_each_private_pool(const std::function<void(const Pool&)>& action);

  void configure_history(const History::Options& options);
  void attach_tracker(History::Tracker tracker);
  /// Where a live block was allocated, if that was recorded.
  Stack stack_of(Address block);
  /// Adds an entry about a live block to the history. False if none starts here.
  bool annotate(Address block);

 private:
  std::vector<Snapshot::SegmentInfo> segments_of(std::optional<PoolId> only) const;

  DeviceState& state_;
  BlockingCalls& blocking_;
};

}  // namespace keel
