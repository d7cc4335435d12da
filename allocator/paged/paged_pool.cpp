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

inline Allocation PagedPool::noted(Allocation block, std::size_t size,
                                   ArenaSet::OfStream& arenas) const {
  if (block && is_planned(size)) arenas.planner.note_allocated({block.address, size});
  return block;
}

/// The block that was kept for this request, or else the last step's addresses.
Allocation PagedPool::planned(std::size_t size, ArenaSet::OfStream& arenas) {
  if (const Address kept = arenas.planner.take_kept()) return found_in(heaps_.at(kept), kept);
  const Range block{arenas.planner.last_address(), size};
  const PageSize pages = heaps_.at(block.start);
  return heaps_[pages].try_claim(block, arenas[pages]) ? found_in(pages, block.start)
                                                       : Allocation();
}

/// Medium pages come first, which keeps the large ones whole.
inline Allocation PagedPool::best_fit(std::size_t size, ArenaSet::OfStream& arenas) {
  const PageSize pages = heaps_.min_for(size);
  const Address block = heaps_[pages].reuse(size, arenas[pages]);
  if (block != 0 || pages == PageSize::small) return found_in(pages, block);
  PagedHeap& large = heaps_[PageSize::large];
  Arena& arena = arenas[PageSize::large];
  return found_in(PageSize::large, heaps_.is_short(size) ? large.reuse_from_back(size, arena)
                                                         : large.reuse(size, arena));
}

[[gnu::flatten]] Allocation PagedPool::reuse(std::size_t size, StreamIndex stream) {
  ArenaSet::OfStream& arenas = arenas_.at(stream);
  if (!is_planned(size)) return best_fit(size, arenas);
  Allocation block;
  if (arenas.planner.expects(size)) block = planned(size, arenas);
  return noted(block ? block : best_fit(size, arenas), size, arenas);
}

Allocation PagedPool::reuse_idle(std::size_t size, StreamIndex stream) {
  arenas_.release_planned_blocks(/*all=*/false);
  ArenaSet::OfStream& arenas = arenas_.at(stream);
  if (is_planned(size)) arenas.planner.note_miss();
  return noted(without_mapping(size, arenas), size, arenas);
}

Allocation PagedPool::without_mapping(std::size_t size, ArenaSet::OfStream& arenas) {
  if (const Allocation block = best_fit(size, arenas)) return block;
  const auto reuse_in = [&](PageSize pages) {
    return found_in(pages, heaps_[pages].reuse_idle(
                               {size, arenas[pages], /*budget=*/0, is_growing(size, arenas)}));
  };
  const PageSize pages = heaps_.min_for(size);
  const Allocation block = reuse_in(pages);
  return block || pages == PageSize::small ? block : reuse_in(PageSize::large);
}

Allocation PagedPool::allocate(std::size_t size, StreamIndex stream, std::size_t budget) {
  Allocation block = grow(size, stream, budget);
  if (!block) {
    const bool has_released = arenas_.release_planned_blocks(/*all=*/true);
    if (heaps_.note_shortage() || has_released) block = grow(size, stream, budget);
  }
  return noted(block, size, arenas_.at(stream));
}

Allocation PagedPool::grow(std::size_t size, StreamIndex stream, std::size_t budget) {
  ArenaSet::OfStream& arenas = arenas_.at(stream);
  const PageSize usual = heaps_.min_for(size);
  // A best fit among the host's idle pages would pass over the GPU's.
  if (!arenas_.spills() || is_private() || size <= heaps_[usual].page_size()) {
    if (const Allocation block = best_fit(size, arenas)) return block;
  }
  if (is_private()) return allocate_in(usual, size, stream, budget);
  const PageSize pages =
      arenas_.spills()
          ? heaps_.to_spill(size, stream)
          : heaps_.to_grow(size, stream, arenas_.reserved_bytes(arenas), is_growing(size, arenas));
  budget += heaps_.exchange_for(pages, size, stream);
  const Allocation block = allocate_in(pages, size, stream, budget);
  return block || pages == usual ? block : allocate_in(usual, size, stream, budget);
}

/// What room is left may hold the block, and yet not its last page.
Allocation PagedPool::allocate_on_small_pages(std::size_t size, StreamIndex stream,
                                              std::size_t budget) {
  return noted(allocate_in(PageSize::small, size, stream, budget), size, arenas_.at(stream));
}

Allocation PagedPool::allocate_in(PageSize pages, std::size_t size, StreamIndex stream,
                                  std::size_t budget) {
  ArenaSet::OfStream& arenas = arenas_.at(stream);
  return found_in(pages,
                  heaps_[pages].allocate({size, arenas[pages], budget, is_growing(size, arenas)}));
}

Allocation PagedPool::reuse_any(std::size_t size, StreamIndex stream) {
  ArenaSet::OfStream& arenas = arenas_.at(stream);
  for (const PageSize pages : kPageSizes) {
    if (const Address block = heaps_[pages].reuse(size, arenas[pages])) {
      return noted(found_in(pages, block), size, arenas);
    }
  }
  for (const PageSize pages : kPageSizes) {
    if (const Address block = heaps_[pages].reuse_idle({size, arenas[pages]})) {
      return noted(found_in(pages, block), size, arenas);
    }
  }
  return {};
}

Allocation PagedPool::claim(Range block) {
  const PageSize pages = heaps_.at(block.start);
  heaps_[pages].claim(block);
  return found_in(pages, block.start);
}

bool PagedPool::prepare_claim(Range block, StreamIndex stream) {
  const PageSize pages = heaps_.at(block.start);
  if (!heaps_[pages].contains(block.start)) return false;
  const Range offsets = heaps_[pages].pieces(block).front();
  const FreeRanges& ranges = arenas_.at(stream)[pages].ranges;
  return ranges.contains(offsets) ||
         (arenas_.release_planned_blocks(/*all=*/true) && ranges.contains(offsets));
}

[[gnu::flatten]] void PagedPool::free(Range block, Epoch epoch) {
  PagedHeap& heap = heap_at(block.start);
  if (is_planned(block.size)) {
    const Arena& arena = heap.arena_at(block.start);
    if (arena.is_awake() && arenas_.at(arena.stream).planner.keep({block, epoch})) return;
  }
  heap.free(block, epoch);
}

std::size_t PagedPool::pending_bytes(StreamIndex stream) const {
  if (is_private()) return 0;
  std::size_t bytes = 0;
  for (const PagedHeap& heap : heaps_) bytes += heap.pending_bytes(stream);
  return bytes;
}

Pool::IdleBytes PagedPool::idle_bytes() const {
  IdleBytes idle;
  for (const PagedHeap& heap : heaps_) {
    for (const PagedHeap::Page& page : heap.pages()) {
      if (!page.is_idle() || page.arena->is_private()) continue;
      (page.residency == Residency::host ? idle.on_host
       : page.arena->is_awake()          ? idle.on_gpu
                                         : idle.asleep) += heap.page_size();
    }
  }
  return idle;
}

std::size_t PagedPool::unreachable_idle_bytes(std::size_t size, StreamIndex stream) const {
  return idle_bytes().on_gpu - heaps_[heaps_.to_spill(size, stream)].reusable_bytes(stream);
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
      *this, [&](const ArenaSet& arenas) { has_planned_blocks |= arenas.has_planned_blocks(); });
  return has_planned_blocks || (segment_part_ && segment_part_->has_cached()) ||
         std::ranges::any_of(heaps_,
                             [this](const PagedHeap& heap) { return heap.has_cached(id()); });
}

SegmentCalls PagedPool::release_cached() {
  for_each_arena_set(*this, [](ArenaSet& arenas) { arenas.release_planned_blocks(/*all=*/true); });
  heaps_.release_cached(id());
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
