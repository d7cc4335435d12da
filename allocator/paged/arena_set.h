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
  struct OfStream {
    explicit OfStream(StepPlanner::EndedLoops& ended) : planner(ended) {}

    Arena& operator[](PageSize size) { return arenas[static_cast<std::size_t>(size)]; }

    std::array<Arena, kPageSizes.size()> arenas;
    StepPlanner planner;
  };

  ArenaSet(PagedHeaps& heaps, PoolId pool, Tag tag, bool spills)
      : heaps_(heaps), pool_(std::move(pool)), tag_(tag), spills_(spills) {}

  Tag tag() const { return tag_; }
  /// Whether its pages may be the host's.
  bool spills() const { return spills_; }
  /// Whether its streams' planners are used.
  bool plans() const { return plans_; }
  /// Made on first use.
  OfStream& at(StreamIndex stream) {
    return stream < awake_.size() && awake_[stream] ? *awake_[stream] : add_stream(stream);
  }
  std::size_t reserved_bytes() const;
  std::size_t reserved_bytes(const OfStream& arenas) const;
  /// Destroys the arenas that have no pages.
  void erase_empty();

  bool has_planned_blocks() const;
  /// Frees the blocks that the planners keep for loops that have ended, or ends `all` plans. Says
  /// whether there were any such blocks.
  bool release_planned_blocks(bool all);

  /// Puts the arenas aside in this state, so that later blocks get new ones.
  void suspend(TagState state);
  /// Merges them into those.
  void resume();

 private:
  OfStream& add_stream(StreamIndex stream);

  PagedHeaps& heaps_;
  const PoolId pool_;
  const Tag tag_;
  const bool spills_;
  const bool plans_ = pool_ == PoolId() && !spills_;
  StepPlanner::EndedLoops ended_loops_;
  std::vector<std::unique_ptr<OfStream>> awake_;  ///< By stream, and null until needed.
  std::vector<std::unique_ptr<OfStream>> suspended_;
};

}  // namespace keel
