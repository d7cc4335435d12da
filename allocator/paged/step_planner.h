#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "allocator/common/flat_map.h"
#include "allocator/paged/step_log.h"
#include "allocator/streams/stream_fences.h"
#include "runtime/range.h"

namespace keel {

/// Gives each of one stream's large blocks the address that it had in the last step of a loop, so
/// that the loop stops mapping.
///
/// A step ends where the fewest bytes are live. A block that is live across that moment, as in
/// `out = model(x)`, would be somewhere new in each step, and the other blocks would go around it.
/// So when it is freed, its addresses are kept for the same allocation of a later step. Every step
/// then starts with the same free memory, and the last one's addresses are all free in their turn.
///
/// The first event that differs from the last step's ends the plan. A wrong guess costs only
/// memory until then. The caller holds the device lock.
class StepPlanner {
 public:
  struct KeptBlock {
    Range block;
    Epoch last_use = 0;
  };

  /// How often a short loop has ended, by the events in its step. All streams' planners share it.
  using EndedLoops = std::map<StepLog::Time, int>;

  explicit StepPlanner(EndedLoops& ended) : ended_(ended) {}

  const StepLog& log() const { return log_; }

  /// Whether the next allocation is planned, and has this size.
  bool expects(std::size_t size) const {
    return period_ != 0 && last_step().change == static_cast<std::int64_t>(size);
  }
  /// For such an allocation: a block that was kept for it, or 0.
  Address take_kept();
  /// For such an allocation. Those addresses may not be free.
  Address last_address() const { return last_step().block; }

  /// Only a loop that misses is planned, since kept blocks take memory.
  void note_miss() { last_miss_ = log_.now() + 1; }
  void note_allocated(Range block) {
    if (period_ != 0) follow_allocation(block);
    log_.append({block.start, static_cast<std::int64_t>(block.size)});
  }
  /// Whether the freed block is kept. If so, the caller treats it as still allocated.
  bool keep(KeptBlock freed) {
    const bool kept = period_ != 0 && follow_free(freed);
    log_.append({freed.block.start, -static_cast<std::int64_t>(freed.block.size)});
    note_live_bytes();
    return kept;
  }

  bool keeps_any() const;
  /// Ends the plan, and forgets the steps so far.
  void reset();
  /// The blocks that were kept for plans that have ended.
  std::vector<KeptBlock> take_unplanned() { return std::exchange(unplanned_, {}); }

 private:
  using Time = StepLog::Time;
  /// A moment since which no fewer bytes have been live.
  struct Minimum {
    std::int64_t live_bytes = 0;
    Time time = 0;
  };

  const StepLog::Event& last_step() const { return log_.at(log_.now() - period_); }
  Time phase() const { return log_.now() % period_; }

  /// A loop's lowest point stays on this stack until it recurs (Nivasch, "Cycle detection using a
  /// stack", 2004).
  void note_live_bytes() {
    const std::int64_t live = log_.live_bytes();
    while (!minima_.empty() && minima_.back().live_bytes > live) minima_.pop_back();
    if (period_ == 0 && !minima_.empty() && minima_.back().live_bytes == live) look_for_loop();
    if (minima_.size() == kMaxMinima) drop_old_minima();
    minima_.push_back({live, log_.now()});
  }
  void drop_old_minima();
  void look_for_loop();
  bool is_layer(Time period) const;
  void begin_plan(Time period);
  void end_plan();
  void follow_allocation(Range block);
  bool follow_free(KeptBlock freed);

  static constexpr std::size_t kMaxMinima = 4096;

  EndedLoops& ended_;
  StepLog log_;
  std::vector<Minimum> minima_;
  Time last_miss_ = 0;
  Time period_ = 0;  ///< The events in a step, or 0 if there is no plan.
  Time plan_start_ = 0;
  /// For each phase of the step whose block outlives it, those that are kept.
  FlatMap<std::vector<KeptBlock>> kept_;
  FlatMap<Time> phases_;  ///< Of the live blocks that will be.
  std::vector<KeptBlock> unplanned_;
};

}  // namespace keel
