#pragma once

#include <array>
#include <memory>
#include <vector>

#include "allocator/paged/paged_heaps.h"
#include "allocator/paged/step_planner.h"

namespace keel {

/// The arenas that have one pool, tag and location in common: for each stream, one in each heap.
/// The caller holds the device lock.
class ArenaSet {
 public:
  ArenaSet(PagedHeaps& heaps, PoolId pool, Tag tag, bool spills)
      : heaps_(heaps), pool_(std::move(pool)), tag_(tag), spills_(spills) {}

  Tag tag() const { return tag_; }
  /// Whether its new pages may be the host's.
  bool spills() const { return spills_; }
  /// Made on first use.
  Arena& at(StreamIndex stream, SizeClass kind) {
    const bool exists = stream < awake_.size() && awake_[stream];
    return (exists ? *awake_[stream] : add_stream(stream))[static_cast<int>(kind)];
  }
  std::size_t reserved_bytes() const;
  /// Destroys the arenas that have no pages.
  void erase_empty();

  StepPlanner& planner() { return planner_; }
  const StepPlanner& planner() const { return planner_; }
  /// Frees the blocks that the planner keeps for loops that have ended, or `all`. Says whether
  /// there were any.
  bool release_planned_blocks(bool all);

  /// Puts the arenas aside in this state, so that later blocks get new ones.
  void suspend(TagState state);
  /// Merges them into those.
  void resume();

 private:
  using ArenaPair = std::array<Arena, 2>;  ///< By size class.

  ArenaPair& add_stream(StreamIndex stream);

  PagedHeaps& heaps_;
  const PoolId pool_;
  const Tag tag_;
  const bool spills_;
  std::vector<std::unique_ptr<ArenaPair>> awake_;  ///< By stream, and null until needed.
  std::vector<std::unique_ptr<ArenaPair>> suspended_;
  StepPlanner planner_;
};

}  // namespace keel
