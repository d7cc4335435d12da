#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "allocator/core/pool.h"
#include "allocator/paged/dormitory.h"
#include "allocator/paged/paged_heap.h"
#include "allocator/paged/recurring_places.h"

namespace keel {

/// The `paged` strategy. Addresses are free and only physical pages cost, so a page that no block
/// uses can serve any later block, of any size and on any stream.
///
/// Small blocks have the driver's smallest pages, so that a few that last keep little memory. The
/// rest have larger ones, because the driver's cost follows the number of pages and not their size,
/// unless a large page is more than the limit or the device has room for.
class PagedPool final : public Pool {
  struct Heaps;

 public:
  static constexpr std::size_t kDefaultPageSize = 16_MiB;
  /// Idle small pages beyond this much serve large blocks too, before more memory is taken.
  static constexpr std::size_t kKeptForSmallBlocks = 32_MiB;
  /// Under a limit of no more than this many pages, the unused end of one would be a noticeable
  /// part of it. All blocks then have small pages.
  static constexpr std::size_t kFewPages = 128;

  /// Told why a device gets cudaMalloc segments in place of pages.
  using OnFallback = std::function<void(const std::string& reason)>;
  /// On a device without virtual memory, the factory makes a SegmentPool. It throws InvalidArgument
  /// if the device cannot make pages of this size, or cannot spill as asked.
  static Factory factory(std::size_t page_size = kDefaultPageSize,
                         const OnFallback& on_fallback = {});
  /// A private pool must hold nothing when it is destroyed, unless the shared one goes with it.
  PagedPool(PoolId id, std::shared_ptr<Heaps> heaps, Tag tag = Tag::none, bool spills = false);
  ~PagedPool() override;

  std::unique_ptr<Pool> make_private(PoolId id) override;
  Pool& part_for(Tag tag) override;
  Pool& segment_part() override;
  Pool* spill_part() override;
  Dormitory* dormitory() override { return &heaps_->dormitory; }
  Placed reuse(std::size_t size, StreamIndex stream) override;
  Placed adopt(std::size_t size, StreamIndex stream) override;
  Placed allocate(std::size_t size, StreamIndex stream, std::size_t allowance) override;
  Placed allocate_tightly(std::size_t size, StreamIndex stream, std::size_t allowance) override;
  Placed scavenge(std::size_t size, StreamIndex stream) override;
  Placed claim(Range block) override;
  bool prepare_claim(Range block, StreamIndex stream) override;
  void free(Range block, Epoch epoch) override;
  std::size_t awaiting_bytes(StreamIndex stream) const override;
  void note_limit(std::optional<std::size_t> bytes) override;
  void add_peer(DeviceId peer) override;
  std::size_t held() const override;
  bool has_cached() const override;
  void release_cached() override;
  std::vector<Segment> segments() const override;
  Backing backing(Range block) const override { return heap(class_at(block.start)).backing(block); }

  // For the Dormitory, which calls each part by itself.

  Tag tag() const { return tag_; }
  /// Stops using the lanes that it has, until they are taken back.
  void set_aside(TagState state);
  void take_back();

 private:
  struct Heaps {
    Heaps(const Context& context, std::size_t small_page_size, std::size_t page_size,
          OnFallback on_fallback)
        : context(context),
          on_fallback(std::move(on_fallback)),
          by_class{{{context, SizeClass::small, small_page_size},
                    {context, SizeClass::large, page_size}}},
          dormitory(context, by_class) {}

    /// Tried at the first allocation, since it takes a context.
    bool pages_work();

    const Context context;
    const OnFallback on_fallback;
    std::optional<bool> pages_worked;
    std::size_t largest_on_small_pages = kLargestSmall;
    std::array<PagedHeap, 2> by_class;
    Dormitory dormitory;
  };
  using Lanes = std::array<Lane, 2>;  ///< By size class.

  PagedHeap& heap(SizeClass kind) const { return heaps_->by_class[static_cast<int>(kind)]; }
  SizeClass class_at(Address address) const {
    return heap(SizeClass::small).owns(address) ? SizeClass::small : SizeClass::large;
  }
  Lanes& lanes_of(StreamIndex stream) {
    return stream < lanes_.size() && lanes_[stream] ? *lanes_[stream] : add_stream(stream);
  }
  Lanes& add_stream(StreamIndex stream);
  Lane& lane(StreamIndex stream, SizeClass kind) {
    return lanes_of(stream)[static_cast<int>(kind)];
  }
  SizeClass pages_for(std::size_t size) const {
    return size <= heaps_->largest_on_small_pages ? SizeClass::small : SizeClass::large;
  }
  bool borrows_small_pages(std::size_t size, StreamIndex stream);
  Placed best_fit(std::size_t size, StreamIndex stream);
  template <typename Find>
  Placed place(std::size_t size, StreamIndex stream, Find find);
  bool give_up_places(bool all);
  PagedHeap::Cached cached() const {
    return spills_ ? PagedHeap::Cached::spilled : PagedHeap::Cached::all;
  }
  /// Calls `action` with the pool and each part of it.
  template <typename Self, typename Action>
  static void for_each_part(Self& pool, const Action& action);

  const std::shared_ptr<Heaps> heaps_;
  std::vector<std::unique_ptr<Lanes>> lanes_;  ///< By stream, made when needed.
  RecurringPlaces recurring_;
  const Tag tag_;
  const bool spills_;
  std::vector<std::unique_ptr<Lanes>> asleep_;
  std::map<Tag, std::unique_ptr<PagedPool>> tagged_parts_;
  std::unique_ptr<PagedPool> spill_part_;
  std::unique_ptr<Pool> segment_part_;
};

}  // namespace keel
