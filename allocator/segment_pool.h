#pragma once

#include <map>
#include <utility>

#include "allocator/pool.h"

namespace keel {

/// Blocks cut from whole allocations that are never remapped: cudaMalloc's, or those of a pool's
/// own allocator. In the shared pool, an unused segment passes to whichever stream needs it.
class SegmentPool final : public Pool {
 public:
  /// Both are called outside the lock, since they may wait for the card or take the GIL.
  struct Source {
    std::function<std::optional<Address>(std::size_t size, Stream)> allocate;
    std::function<void(Address)> free;

    static Source of_driver(Driver& driver, DeviceId device);
  };
  enum class Cutting {
    shared,  ///< A segment holds as many blocks as fit.
    alone,   ///< The same segments, but each holds one block.
    exact,   ///< Each block has a new segment of its own size.
  };

  SegmentPool(const Context& context, PoolId id, Source source, Cutting cutting);
  ~SegmentPool() override;
  static Factory factory();

  std::unique_ptr<Pool> make_private(PoolId id) override;
  Placed reuse(std::size_t size, StreamIndex stream) override;
  Placed adopt(std::size_t size, StreamIndex stream) override;
  Placed scavenge(std::size_t size, StreamIndex stream) override;
  Placed allocate(std::size_t size, StreamIndex stream, std::size_t allowance) override;
  Placed claim(Range block) override;
  void free(Range block, Epoch epoch) override;
  void count_awaiting(StreamIndex stream, std::span<std::size_t> by_owner) const override;
  void add_peer(DeviceId /*peer*/) override {}  // The driver opens all segments at once.
  std::size_t held() const override { return held_; }
  bool has_cached() const override;
  void release_cached() override;
  std::vector<Segment> segments() const override;
  Backing backing(Range block) const override { return {piece_at(block.start).addresses, {}}; }

 private:
  struct Piece {
    Range addresses;
    SizeClass size_class{};
    int serial = 0;
    Fence fence;
    std::size_t used = 0;
    /// Where it starts among the free ranges. Gaps there keep a block from lying in two segments.
    std::size_t offset = 0;
  };

  std::size_t segment_size(std::size_t block_size) const;
  bool suits(const Piece& unused, std::size_t size) const;
  Piece* create(std::size_t size, StreamIndex stream, std::size_t allowance);
  Placed cut(Piece& piece, std::size_t skip, std::size_t size);
  void set_used(Piece& piece, std::size_t used);
  FreeRanges& lane_of(const Piece& piece) { return lanes_[{piece.fence.owner, piece.size_class}]; }
  const Piece& piece_at(Address address) const;
  Piece& piece_at(Address address);
  Piece& piece_at_offset(std::size_t offset);
  void note(History::Action action, const Piece& piece);

  const Context context_;
  const Source source_;
  const Cutting cutting_;
  std::map<Address, Piece> pieces_;
  std::map<std::size_t, Piece*> by_offset_;
  std::map<std::pair<StreamIndex, SizeClass>, FreeRanges> lanes_;
  std::size_t held_ = 0;
  int next_serial_ = 0;
};

}  // namespace keel
