#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "allocator/common/flat_map.h"
#include "allocator/streams/stream_fences.h"
#include "runtime/range.h"

namespace keel {

/// Keeps the addresses of blocks that last from one step of a loop into the next.
///
/// In `out = model(x)`, the last output is alive while the next step runs, and that step's blocks
/// go around it. So the next output lands somewhere new, no two steps have the same layout, and the
/// mapping never ends. Here such a block's addresses are kept for its counterpart two steps later,
/// and the rest of the step stays as it was.
///
/// A point in a step is known by the stream, the sizes asked for lately and the bytes that are
/// live. The caller holds the lock.
class StepPlanner {
 public:
  using Point = std::uint64_t;  ///< Never 0.
  struct KeptBlock {
    Range block;
    Epoch last_use = 0;
  };

  Point point(StreamIndex stream, std::size_t size, std::size_t live_bytes) const {
    const std::uint64_t mixed = ((recent_sizes_ * kMixer + live_bytes) * kMixer + size) * kMixer;
    // The stream is in it exactly, since a kept block must not pass to another.
    return (mixed >> (StreamFences::kIndexBits + 1) | 1U) << StreamFences::kIndexBits | stream;
  }

  /// For every allocation, small ones too. Their number is the clock.
  void tick(std::size_t size) {
    recent_sizes_ = recent_sizes_ << 8U ^ size * kMixer >> 56U;
    ++now_;
  }
  /// The address of a block kept for this point, or 0.
  Address take(Point point, std::size_t size) {
    return loops_.empty() ? 0 : take_kept(point, size);
  }
  void note_allocated(Point point, Address block) {
    points_[block] = point;
    Latest& latest = latest_[point];
    if (latest.block != 0 && now_ - latest.time >= kMinStepLength) {
      note_loop(point, now_ - latest.time);
    }
    latest = {block, now_};
  }
  /// Whether the freed block is kept. If so, the caller treats it as still allocated.
  bool keep(KeptBlock freed) {
    const Point point = points_.take(freed.block.start);
    if (point == 0) return false;
    if (const Latest* latest = latest_.find(point); latest && latest->block == freed.block.start) {
      latest_.take(point);
    }
    return !loops_.empty() && keep_for(point, freed);
  }

  bool keeps_any() const;
  /// Returns the kept blocks of loops that have missed a step, or all.
  std::vector<KeptBlock> release(bool all);

 private:
  static constexpr std::uint64_t kMixer = 0x9E3779B97F4A7C15ULL;
  /// In allocations. A shorter cycle is more likely a model's layer than a whole step.
  static constexpr std::uint64_t kMinStepLength = 48;

  struct Latest {
    Address block = 0;
    std::uint64_t time = 0;
  };
  struct Loop {
    std::uint64_t ends = 0;  ///< Unless its point comes again before then.
    std::vector<KeptBlock> kept;
  };

  Address take_kept(Point point, std::size_t size);
  void note_loop(Point point, std::uint64_t period);
  bool keep_for(Point point, KeptBlock freed);

  std::uint64_t now_ = 0;
  std::uint64_t recent_sizes_ = 0;  ///< A hash of the last eight sizes.
  FlatMap<Point> points_;           ///< Of the live blocks.
  FlatMap<Latest> latest_;          ///< Each point's newest block, while that is live.
  std::map<Point, Loop> loops_;
};

}  // namespace keel
