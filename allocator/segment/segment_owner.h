#pragma once

#include <map>

#include "allocator/core/pool.h"

namespace keel {

/// The part of a pool that gets and returns segments: whole allocations that are never remapped,
/// from cudaMalloc or from a pool's own allocator. Where blocks go in them is left to the subclass.
///
/// In the shared pool, an unused segment passes to whichever stream needs it.
class SegmentOwner : public Pool {
 public:
  /// Both are called outside the lock, since they may wait for the GPU or take the GIL.
  struct Source {
    std::function<std::optional<Address>(std::size_t size, Stream)> allocate;
    std::function<void(Address)> free;

    static Source of_driver(Driver& driver, DeviceId device);
  };

  ~SegmentOwner() override;

  std::size_t awaiting_bytes(StreamIndex stream) const final;
  void add_peer(DeviceId /*peer*/) override {}  // The driver opens all segments at once.
  std::size_t held() const final { return held_; }
  bool has_cached() const final { return !unused_.empty(); }
  void release_cached() final { release_unused(std::nullopt); }
  void release_cached_at(Address address) final { release_unused(address); }
  std::vector<Segment> segments() const final;
  Backing backing(Range block) const override { return {piece_at(block.start).addresses, {}}; }

 protected:
  struct Piece {
    Range addresses;
    SizeClass size_class{};
    int serial = 0;
    Fence fence;
    std::size_t used = 0;
    std::size_t place_among_unused = 0;
  };

  SegmentOwner(const Context& context, PoolId id, Source source)
      : Pool(id), context_(context), source_(std::move(source)) {}

  /// An unused segment joins, or leaves, the free memory of the stream that owns it.
  virtual void offer(Piece& unused) = 0;
  virtual void withdraw(const Piece& unused) = 0;

  const Context& context() const { return context_; }
  const Source& source() const { return source_; }
  /// Offers a new segment to `stream`. Null if there is no room.
  Piece* create(std::size_t size, SizeClass kind, StreamIndex stream, std::size_t allowance);
  /// In no order.
  std::span<Piece* const> unused() const { return unused_; }
  std::size_t unused_bytes() const { return unused_bytes_; }
  /// Offers `stream` the smallest of these unused segments that it may use, if there is one.
  Piece* take_over(StreamIndex stream, std::vector<Piece*> suitable);
  /// Offers an unused segment again at the address that `move` gives it, outside the lock. If it
  /// gives none, the segment is gone.
  void relocate(Address start, const std::function<std::optional<Address>()>& move);

  Placed occupy(Piece& piece, Range block);
  void vacate(Piece& piece, std::size_t size, Epoch epoch);
  const Piece& piece_at(Address address) const;
  Piece& piece_at(Address address);
  /// The segment that has all these addresses and is the stream's, or null.
  const Piece* piece_with(Range addresses, StreamIndex stream) const {
    if (pieces_.empty() || addresses.start < pieces_.begin()->first) return nullptr;
    const Piece& piece = piece_at(addresses.start);
    return piece.addresses.contains(addresses) && piece.fence.owner == stream ? &piece : nullptr;
  }

 private:
  Piece& add(Range addresses, SizeClass kind, StreamIndex stream);
  Piece remove(Address start);
  void release_unused(std::optional<Address> only);
  void set_used(Piece& piece, std::size_t used);
  void list_as_unused(Piece& piece);
  void unlist(const Piece& piece);
  void note(History::Action action, const Piece& piece);

  const Context context_;
  const Source source_;
  std::map<Address, Piece> pieces_;
  std::vector<Piece*> unused_;
  std::size_t unused_bytes_ = 0;
  /// The same bytes by their fences' owner and epoch, so that a miss need not read every segment.
  std::vector<std::map<Epoch, std::size_t>> unused_by_fence_;
  std::size_t held_ = 0;
  int next_serial_ = 0;
};

}  // namespace keel
