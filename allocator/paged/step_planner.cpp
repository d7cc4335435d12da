#include "allocator/paged/step_planner.h"

#include <algorithm>

namespace keel {
namespace {

/// A loop has few such blocks. Many equal points mean that they match by chance.
constexpr std::size_t kMaxLoops = 32;

}  // namespace

bool StepPlanner::keeps_any() const {
  return std::ranges::any_of(loops_, [](const auto& item) { return !item.second.kept.empty(); });
}

std::vector<StepPlanner::KeptBlock> StepPlanner::release(bool all) {
  std::vector<KeptBlock> released;
  std::erase_if(loops_, [&](const auto& item) {
    const Loop& loop = item.second;
    if (!all && now_ <= loop.ends) return false;
    released.insert(released.end(), loop.kept.begin(), loop.kept.end());
    return true;
  });
  return released;
}

/// A point is a hash, so the size is compared too.
Address StepPlanner::take_kept(Point point, std::size_t size) {
  const auto found = loops_.find(point);
  if (found == loops_.end()) return 0;
  Loop& loop = found->second;
  if (loop.kept.empty() || loop.kept.back().block.size != size) return 0;
  const Address block = loop.kept.back().block.start;
  loop.kept.pop_back();
  return block;
}

void StepPlanner::note_loop(Point point, std::uint64_t period) {
  if (loops_.size() == kMaxLoops && !loops_.contains(point)) return;
  loops_[point].ends = now_ + period + period / 4;
}

bool StepPlanner::keep_for(Point point, KeptBlock freed) {
  const auto found = loops_.find(point);
  if (found == loops_.end() || now_ > found->second.ends) return false;
  found->second.kept.push_back(freed);
  return true;
}

}  // namespace keel
