#include "allocator/paged/paged_pool.h"

#include <algorithm>

#include "allocator/segment/segment_pool.h"
#include "runtime/errors.h"

namespace keel {

Pool::Factory PagedPool::factory(std::size_t page_size, const OnFallback& on_fallback) {
  return [page_size, on_fallback](const Context& context) -> std::unique_ptr<Pool> {
    const DeviceProperties gpu = context.driver.properties(context.device);
    const std::size_t granularity = gpu.page_granularity;
    if (context.spill > 0 && !gpu.has_host_pages) {
      throw InvalidArgument("KEEL_ALLOC_CONF has spill, but device ", context.device,
                            " cannot map the host's pages. That takes CUDA virtual memory and a ",
                            "driver for CUDA 12.2 or later. Remove spill.");
    }
    if (granularity == 0) {
      if (on_fallback) {
        on_fallback(concat("device ", context.device, " does not offer CUDA virtual memory"));
      }
      return SegmentPool::factory()(context);
    }
    if (page_size % granularity != 0) {
      throw InvalidArgument("KEEL_ALLOC_CONF has a page_size of ", format_bytes(page_size),
                            ", but device ", context.device, " needs a multiple of ",
                            format_bytes(granularity), '.');
    }
    const std::size_t small_page = std::max(granularity, 2_MiB);
    return std::make_unique<PagedPool>(
        PoolId(), std::make_shared<Shared>(context, small_page, page_size, on_fallback));
  };
}

PagedPool::PagedPool(PoolId id, std::shared_ptr<Shared> shared, Tag tag, bool spills)
    : Pool(id),
      shared_(std::move(shared)),
      heaps_(shared_->heaps),
      arenas_(heaps_, id, tag, spills) {
  shared_->registry.add(arenas_);
}

PagedPool::~PagedPool() { shared_->registry.remove(arenas_); }

std::unique_ptr<Pool> PagedPool::make_private(PoolId id) {
  return std::make_unique<PagedPool>(id, shared_);
}

Pool& PagedPool::part_for(Tag tag) {
  if (!heaps_.pages_work()) return segment_part();
  if (tag == arenas_.tag()) return *this;
  std::unique_ptr<PagedPool>& part = tagged_parts_[tag];
  if (!part) part = std::make_unique<PagedPool>(id(), shared_, tag);
  return *part;
}

Pool& PagedPool::segment_part() {
  if (!segment_part_) {
    const Context& context = heaps_.context();
    segment_part_ = std::make_unique<SegmentPool>(
        context, id(), SegmentPool::Source::of_driver(context.driver, context.device),
        SegmentPool::Splitting::split);
  }
  return *segment_part_;
}

Pool* PagedPool::spill_part() {
  if (heaps_.context().spill > 0 && !spill_part_) {
    spill_part_ = std::make_unique<PagedPool>(id(), shared_, arenas_.tag(), /*spills=*/true);
  }
  return spill_part_.get();
}

template <typename Self, typename Action>
void PagedPool::for_each_arena_set(Self& pool, const Action& action) {
  const auto with_spill_part = [&](Self& part) {
    action(part.arenas_);
    if (part.spill_part_) action(part.spill_part_->arenas_);
  };
  with_spill_part(pool);
  for (const auto& [tag, part] : pool.tagged_parts_) with_spill_part(*part);
}

/// The block that the StepPlanner keeps for this request, or else what `find` gives. The planner is
/// told of either.
template <typename Find>
inline Allocation PagedPool::planned_or(std::size_t size, StreamIndex stream, Find find) {
  StepPlanner& planner = arenas_.planner();
  const bool may_recur = size_class(size) == SizeClass::large && !is_private() && !arenas_.spills();
  StepPlanner::Point point = 0;
  Allocation block;
  if (may_recur) {
    // Small blocks are left out, since some pile up, as logged losses do.
    const Counters& allocated = heaps_.context().statistics.allocated_bytes;
    point = planner.point(stream, size, allocated.of(SizeClass::large).current);
    block.address = planner.take(point, size);
    if (block) block.size_class = heaps_.class_at(block.address);
  }
  if (!block) block = find();
  if (!block) return {};
  planner.tick(size);
  if (may_recur) planner.note_allocated(point, block.address);
  return block;
}

inline Allocation PagedPool::best_fit(std::size_t size, StreamIndex stream) {
  const SizeClass kind = heaps_.class_for(size);
  return {heaps_[kind].reuse(size, arenas_.at(stream, kind)), kind};
}

[[gnu::flatten]] Allocation PagedPool::reuse(std::size_t size, StreamIndex stream) {
  return planned_or(size, stream, [&] { return best_fit(size, stream); });
}

Allocation PagedPool::reuse_idle(std::size_t size, StreamIndex stream) {
  arenas_.release_planned_blocks(/*all=*/false);
  return planned_or(size, stream, [&] {
    if (const Allocation block = best_fit(size, stream)) return block;
    const SizeClass kind = heaps_.class_for(size);
    return Allocation{heaps_[kind].reuse_idle(size, arenas_.at(stream, kind)), kind};
  });
}

Allocation PagedPool::allocate(std::size_t size, StreamIndex stream, std::size_t budget) {
  const auto find = [&] {
    Allocation block = best_fit(size, stream);
    if (!block && borrows_small_pages(size, stream)) {
      block = allocate_in(SizeClass::small, size, stream, budget);
    }
    return block ? block : allocate_in(heaps_.class_for(size), size, stream, budget);
  };
  const Allocation block = planned_or(size, stream, find);
  return !block && arenas_.release_planned_blocks(/*all=*/true) ? planned_or(size, stream, find)
                                                                : block;
}

/// What room is left may hold the block, and yet not its last large page.
Allocation PagedPool::allocate_on_small_pages(std::size_t size, StreamIndex stream,
                                              std::size_t budget) {
  return allocate_in(SizeClass::small, size, stream, budget);
}

Allocation PagedPool::allocate_in(SizeClass kind, std::size_t size, StreamIndex stream,
                                  std::size_t budget) {
  return {heaps_[kind].allocate(size, arenas_.at(stream, kind), budget), kind};
}

/// Whether a block for large pages would take less new memory on the small ones.
bool PagedPool::borrows_small_pages(std::size_t size, StreamIndex stream) {
  if (heaps_.class_for(size) == SizeClass::small || is_private() || arenas_.spills() ||
      heaps_[SizeClass::small].reserved_bytes() <= kKeptForSmallBlocks) {
    return false;
  }
  const std::size_t large = heaps_[SizeClass::large].reusable_bytes(stream);
  return large < size &&
         heaps_[SizeClass::small].reusable_bytes(stream) > large + kKeptForSmallBlocks;
}

Allocation PagedPool::reuse_any(std::size_t size, StreamIndex stream) {
  for (const SizeClass kind : {SizeClass::small, SizeClass::large}) {
    if (const Address block = heaps_[kind].reuse(size, arenas_.at(stream, kind))) {
      return {block, kind};
    }
  }
  return {};
}

Allocation PagedPool::claim(Range block) {
  heap_at(block.start).claim(block);
  return {block.start, heaps_.class_at(block.start)};
}

bool PagedPool::prepare_claim(Range block, StreamIndex stream) {
  const SizeClass kind = heaps_.class_at(block.start);
  if (!heaps_[kind].contains(block.start)) return false;
  const Range offsets = heaps_[kind].pieces(block).front();
  const FreeRanges& ranges = arenas_.at(stream, kind).ranges;
  return ranges.contains(offsets) ||
         (arenas_.release_planned_blocks(/*all=*/true) && ranges.contains(offsets));
}

[[gnu::flatten]] void PagedPool::free(Range block, Epoch epoch) {
  if (size_class(block.size) == SizeClass::large && arenas_.planner().keep({block, epoch})) return;
  heap_at(block.start).free(block, epoch);
}

std::size_t PagedPool::pending_bytes(StreamIndex stream) const {
  if (is_private()) return 0;
  return heaps_[SizeClass::small].pending_bytes(stream) +
         heaps_[SizeClass::large].pending_bytes(stream);
}

std::size_t PagedPool::unavailable_idle_bytes() const {
  std::size_t bytes = 0;
  for (const PagedHeap& heap : heaps_) {
    bytes += heap.page_size() * std::ranges::count_if(heap.pages(), [](const auto& page) {
               return page.is_idle() && !page.arena->is_private() && !page.is_transferable();
             });
  }
  return bytes;
}

void PagedPool::add_peer(DeviceId peer) {
  for (PagedHeap& heap : heaps_) heap.add_peer(peer);
}

std::size_t PagedPool::reserved_bytes() const {
  std::size_t bytes = segment_part_ ? segment_part_->reserved_bytes() : 0;
  for_each_arena_set(*this, [&](const ArenaSet& arenas) { bytes += arenas.reserved_bytes(); });
  return bytes;
}

bool PagedPool::has_cached() const {
  bool has_planned_blocks = false;
  for_each_arena_set(
      *this, [&](const ArenaSet& arenas) { has_planned_blocks |= arenas.planner().keeps_any(); });
  return has_planned_blocks || (segment_part_ && segment_part_->has_cached()) ||
         heaps_[SizeClass::small].has_cached(id(), cached()) ||
         heaps_[SizeClass::large].has_cached(id(), cached());
}

SegmentCalls PagedPool::release_cached() {
  for_each_arena_set(*this, [](ArenaSet& arenas) { arenas.release_planned_blocks(/*all=*/true); });
  for (PagedHeap& heap : heaps_) heap.release_cached(id(), cached());
  for_each_arena_set(*this, std::mem_fn(&ArenaSet::erase_empty));
  return segment_part_ ? segment_part_->release_cached() : SegmentCalls();
}

std::vector<Segment> PagedPool::segments() const {
  std::vector<Segment> all;
  for (const PagedHeap& heap : heaps_) heap.list_segments(id(), all);
  const auto runs = static_cast<int>(all.size());
  for (Segment segment : segment_part_ ? segment_part_->segments() : std::vector<Segment>()) {
    segment.serial += runs;
    all.push_back(segment);
  }
  return all;
}

}  // namespace keel
