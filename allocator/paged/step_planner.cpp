#include "allocator/paged/step_planner.h"

#include <algorithm>

namespace keel {
namespace {

/// How often a step may come back to its lowest point.
constexpr std::size_t kMaxVisits = 16;
/// A loop that has not missed for this many steps has room enough as it is.
constexpr StepLog::Time kStepsSinceMiss = 5;
/// A model's layers look like a loop too, but end by themselves and are not worth the memory.
constexpr StepLog::Time kMaxLayerLength = 256;
constexpr std::size_t kMaxLayers = 256;
constexpr int kMinTimesEnded = 2;
/// A backward pass meets each level of its forward pass again, and a plan takes time to begin.
constexpr StepLog::Time kMaxLengthOnTrust = 64;
constexpr StepLog::Time kMinMatch = 8;

}  // namespace

Address StepPlanner::take_kept() {
  std::vector<KeptBlock>* const kept = kept_.find(phase());
  if (kept == nullptr || kept->empty()) return 0;
  const Address block = kept->back().block.start;
  kept->pop_back();
  return block;
}

bool StepPlanner::keeps_any() const {
  bool any = !unplanned_.empty();
  kept_.for_each([&](Time, const std::vector<KeptBlock>& kept) { any = any || !kept.empty(); });
  return any;
}

void StepPlanner::reset() {
  end_plan();
  minima_.clear();
  ended_.clear();
}

/// The oldest are the lowest points of outer loops, so those in the middle go.
void StepPlanner::drop_old_minima() {
  minima_.erase(minima_.begin() + kMaxMinima / 4, minima_.end() - kMaxMinima / 4);
}

/// The step is the shortest that has been seen twice. Failing that, the best match so far is taken
/// on trust, which saves mapping for one more step.
void StepPlanner::look_for_loop() {
  Time period = 0;
  Time best_match = 0;
  for (std::size_t back = 1; back <= std::min(kMaxVisits, minima_.size()); ++back) {
    const Minimum& visit = minima_[minima_.size() - back];
    const Time length = log_.now() - visit.time;
    if (visit.live_bytes != log_.live_bytes() || length > StepLog::kCapacity / 2) break;
    if (last_miss_ + kStepsSinceMiss * length <= log_.now()) continue;
    const Time match = log_.repeated_events(length);
    if (period == 0 || match > best_match || match == length) {
      period = length;
      best_match = match;
    }
    if (match == length) break;
  }
  const bool is_likely = period <= kMaxLengthOnTrust || best_match >= kMinMatch;
  if (period != 0 && is_likely && !is_layer(period)) begin_plan(period);
}

bool StepPlanner::is_layer(Time period) const {
  const auto ended = ended_.find(period);
  if (ended == ended_.end() || ended->second < kMinTimesEnded) return false;
  return minima_.size() < kMaxLayers ||
         minima_[minima_.size() - kMaxLayers].live_bytes != log_.live_bytes();
}

void StepPlanner::begin_plan(Time period) {
  period_ = period;
  plan_start_ = log_.now();
  for (const Time time : log_.live_since(log_.now() - period)) {
    phases_[log_.at(time).block] = time % period;
    kept_[time % period] = {};
  }
}

void StepPlanner::end_plan() {
  if (period_ != 0 && period_ <= kMaxLayerLength && log_.now() - plan_start_ >= 2 * period_) {
    ended_[period_] = std::min(ended_[period_] + 1, kMinTimesEnded);
  }

  period_ = 0;
  phases_ = {};
  std::exchange(kept_, {}).for_each([this](Time, const std::vector<KeptBlock>& kept) {
    unplanned_.insert(unplanned_.end(), kept.begin(), kept.end());
  });
}

void StepPlanner::follow_allocation(Range block) {
  if (!expects(block.size)) return end_plan();
  if (kept_.find(phase()) != nullptr) phases_[block.start] = phase();
}

bool StepPlanner::follow_free(KeptBlock freed) {
  if (last_step().change != -static_cast<std::int64_t>(freed.block.size)) end_plan();
  if (phases_.find(freed.block.start) == nullptr) return false;
  kept_[phases_.take(freed.block.start)].push_back(freed);
  return true;
}

}  // namespace keel
