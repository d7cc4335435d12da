#pragma once

#include <map>

#include "allocator/pool/pool.h"

namespace keel {

/// The part of a pool that gets and returns segments: whole allocations that are never remapped,
/// from cudaMalloc or from a pool's own allocator. Where blocks go in them is left to the subclass.
///
/// In the default pool, an unused segment passes to whichever stream needs it.
class SegmentOwner : public Pool {
 public:
  /// Both may wait for the GPU or take the GIL, and so are called only in a SegmentCall.
  struct Source {
    std::function<std::optional<Address>(std::size_t size, Stream)> allocate;
    std::function<void(Address)> free;

    static Source of_driver(Driver& driver, DeviceId device);
  };

  ~SegmentOwner() override;

  Allocation allocate(std::size_t size, StreamIndex stream, std::size_t /*budget*/) final {
    return reuse_idle(size, stream);
  }
  SegmentCalls request_segment(std::size_t size, StreamIndex stream, std::size_t budget) final;
  std::size_t pending_bytes(StreamIndex stream) const final;
  void add_peer(DeviceId /*peer*/) override {}  // The driver opens all segments at once.
  std::size_t reserved_bytes() const final { return reserved_bytes_; }
  bool has_cached() const final { return !unused_.empty(); }
  SegmentCalls release_cached() final { return release_unused(std::nullopt); }
  SegmentCalls release_cached_at(Address address) final { return release_unused(address); }
  std::vector<Segment> segments() const final;
  Backing backing(Range block) const override { return {segment_at(block.start).addresses, {}}; }

 protected:
  struct OwnedSegment {
    Range addresses;
    SizeClass size_class{};
    int serial = 0;
    Fence fence;
    std::size_t used = 0;
    std::size_t place_among_unused = 0;
  };

  SegmentOwner(const Context& context, PoolId id, Source source)
      : Pool(id), context_(context), source_(std::move(source)) {}

  /// The size of a new segment for a block.
  virtual std::size_t segment_size(std::size_t block_size) const = 0;
  /// An unused segment joins, or leaves, the free memory of the stream that owns it.
  virtual void offer(OwnedSegment& unused) = 0;
  virtual void withdraw(const OwnedSegment& unused) = 0;

  const Context& context() const { return context_; }
  const Source& source() const { return source_; }
  /// In no order.
  std::span<OwnedSegment* const> unused() const { return unused_; }
  std::size_t unused_bytes() const { return unused_bytes_; }
  /// Offers `stream` the smallest of these unused segments that it may use, if there is one.
  OwnedSegment* take_from_other_stream(StreamIndex stream, std::vector<OwnedSegment*> suitable);
  /// Takes an unused segment out. The call offers it again at the address that `move` gives, if
  /// any.
  SegmentCall relocate(Address start, std::function<std::optional<Address>()> move);

  Allocation occupy(OwnedSegment& segment, Range block);
  void vacate(OwnedSegment& segment, std::size_t size, Epoch epoch);
  const OwnedSegment& segment_at(Address address) const;
  OwnedSegment& segment_at(Address address);
  /// The segment that has all these addresses and is the stream's, or null.
  const OwnedSegment* segment_with(Range addresses, StreamIndex stream) const {
    if (segments_.empty() || addresses.start < segments_.begin()->first) return nullptr;
    const OwnedSegment& segment = segment_at(addresses.start);
    return segment.addresses.contains(addresses) && segment.fence.owner == stream ? &segment
                                                                                  : nullptr;
  }

 private:
  void add(Range addresses, SizeClass kind, StreamIndex stream);
  OwnedSegment remove(Address start);
  SegmentCalls release_unused(std::optional<Address> only);
  void set_used(OwnedSegment& segment, std::size_t used);
  void list_as_unused(OwnedSegment& segment);
  void unlist(const OwnedSegment& segment);
  void note(History::Action action, const OwnedSegment& segment);

  const Context context_;
  const Source source_;
  std::map<Address, OwnedSegment> segments_;
  std::vector<OwnedSegment*> unused_;
  std::size_t unused_bytes_ = 0;
  /// The same bytes by their fences' owner and epoch, so that a miss need not read every segment.
  std::vector<std::map<Epoch, std::size_t>> unused_by_fence_;
  std::size_t reserved_bytes_ = 0;
  int next_serial_ = 0;
};

}  // namespace keel
