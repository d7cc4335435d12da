#pragma once

#include <map>
#include <memory>
#include <vector>

#include "allocator/paged/arena_registry.h"
#include "allocator/pool/pool.h"

namespace keel {

/// The `paged` strategy. Addresses are free and only physical pages cost, so a page that no block
/// uses can serve any later block, of any size and on any stream.
class PagedPool final : public Pool {
  struct Shared;

 public:
  static constexpr std::size_t kDefaultPageSize = 16_MiB;

  using OnFallback = PagedHeaps::OnFallback;
  /// On a device without virtual memory, the factory makes a SegmentPool. It throws InvalidArgument
  /// if the device cannot make pages of this size, or cannot spill as asked.
  static Factory factory(std::size_t page_size = kDefaultPageSize,
                         const OnFallback& on_fallback = {});
  /// A private pool must hold nothing when it is destroyed, unless the default one goes with it.
  PagedPool(PoolId id, std::shared_ptr<Shared> shared, Tag tag = Tag::none, bool spills = false);
  ~PagedPool() override;

  std::unique_ptr<Pool> make_private(PoolId id) override;
  Pool& part_for(Tag tag) override;
  Pool& segment_part() override;
  Pool* spill_part() override;
  TaggedPages* tagged_pages() override { return &shared_->registry; }
  Allocation reuse(std::size_t size, StreamIndex stream) override;
  Allocation reuse_idle(std::size_t size, StreamIndex stream) override;
  Allocation allocate(std::size_t size, StreamIndex stream, std::size_t budget) override;
  Allocation allocate_on_small_pages(std::size_t size, StreamIndex stream,
                                     std::size_t budget) override;
  Allocation reuse_any(std::size_t size, StreamIndex stream) override;
  Allocation claim(Range block) override;
  bool prepare_claim(Range block, StreamIndex stream) override;
  void free(Range block, Epoch epoch) override;
  std::size_t pending_bytes(StreamIndex stream) const override;
  IdleBytes idle_bytes() const override;
  std::size_t unreachable_idle_bytes(std::size_t size, StreamIndex stream) const override;
  void set_memory_limit(std::optional<std::size_t> bytes) override {
    heaps_.set_memory_limit(bytes);
  }
  void add_peer(DeviceId peer) override;
  std::size_t reserved_bytes() const override;
  bool has_cached() const override;
  SegmentCalls release_cached() override;
  std::vector<Segment> segments() const override;
  Backing backing(Range block) const override { return heap_at(block.start).backing(block); }

 private:
  /// What all of a device's paged pools have in common.
  struct Shared {
    Shared(const Context& context, std::size_t small_page_size, std::size_t page_size,
           OnFallback on_fallback)
        : heaps(context, small_page_size, page_size, std::move(on_fallback)) {}

    PagedHeaps heaps;
    ArenaRegistry registry{heaps};
  };

  PagedHeap& heap_at(Address address) const { return heaps_[heaps_.at(address)]; }
  bool is_planned(std::size_t size) const {
    return size_class(size) == SizeClass::large && arenas_.plans();
  }
  bool is_growing(std::size_t size, const ArenaSet::OfStream& arenas) const {
    return is_planned(size) && arenas.planner.log().is_growing(size);
  }
  Allocation found_in(PageSize pages, Address block) const {
    return {block, heaps_[pages].size_class()};
  }
  Allocation noted(Allocation block, std::size_t size, ArenaSet::OfStream& arenas) const;
  Allocation planned(std::size_t size, ArenaSet::OfStream& arenas);
  Allocation best_fit(std::size_t size, ArenaSet::OfStream& arenas);
  Allocation without_mapping(std::size_t size, ArenaSet::OfStream& arenas);
  Allocation grow(std::size_t size, StreamIndex stream, std::size_t budget);
  Allocation allocate_in(PageSize pages, std::size_t size, StreamIndex stream, std::size_t budget);
  /// Calls `action` with the ArenaSet of the pool and of each part of it.
  template <typename Self, typename Action>
  static void for_each_arena_set(Self& pool, const Action& action);

  const std::shared_ptr<Shared> shared_;
  PagedHeaps& heaps_;
  ArenaSet arenas_;
  std::map<Tag, std::unique_ptr<PagedPool>> tagged_parts_;
  std::unique_ptr<PagedPool> spill_part_;
  std::unique_ptr<Pool> segment_part_;
};

}  // namespace keel
