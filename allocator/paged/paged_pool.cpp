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
        PoolId(), std::make_shared<Heaps>(context, small_page, page_size, on_fallback));
  };
}

bool PagedPool::Heaps::pages_work() {
  if (!pages_worked) {
    const std::string reason = context.driver.why_no_pages(
        context.device, by_class.front().address_bytes() + by_class.back().address_bytes());
    pages_worked = reason.empty();
    if (!reason.empty() && on_fallback) on_fallback(reason);
  }
  return *pages_worked;
}

PagedPool::PagedPool(PoolId id, std::shared_ptr<Heaps> heaps, Tag tag, bool spills)
    : Pool(id), heaps_(std::move(heaps)), tag_(tag), spills_(spills) {
  heaps_->dormitory.add(*this);
}

PagedPool::~PagedPool() { heaps_->dormitory.remove(*this); }

std::unique_ptr<Pool> PagedPool::make_private(PoolId id) {
  return std::make_unique<PagedPool>(id, heaps_);
}

Pool& PagedPool::part_for(Tag tag) {
  if (!heaps_->pages_work()) return segment_part();
  if (tag == tag_) return *this;
  std::unique_ptr<PagedPool>& part = tagged_parts_[tag];
  if (!part) part = std::make_unique<PagedPool>(id(), heaps_, tag);
  return *part;
}

Pool& PagedPool::segment_part() {
  if (!segment_part_) {
    const Context& context = heaps_->context;
    segment_part_ = std::make_unique<SegmentPool>(
        context, id(), SegmentPool::Source::of_driver(context.driver, context.device),
        SegmentPool::Cutting::shared);
  }
  return *segment_part_;
}

Pool* PagedPool::spill_part() {
  if (heaps_->context.spill > 0 && !spill_part_) {
    spill_part_ = std::make_unique<PagedPool>(id(), heaps_, tag_, /*spills=*/true);
  }
  return spill_part_.get();
}

template <typename Self, typename Action>
void PagedPool::for_each_part(Self& pool, const Action& action) {
  const auto with_spill_part = [&](Self& part) {
    action(part);
    if (part.spill_part_) action(*part.spill_part_);
  };
  with_spill_part(pool);
  for (const auto& [tag, part] : pool.tagged_parts_) with_spill_part(*part);
}

/// Puts a kept place before whatever `find` would give, and notes the block.
template <typename Find>
inline Placed PagedPool::place(std::size_t size, StreamIndex stream, Find find) {
  const bool may_recur = size_class(size) == SizeClass::large && !is_private() && !spills_;
  RecurringPlaces::Point point = 0;
  Placed block;
  if (may_recur) {
    // Small blocks are left out, since some pile up, as logged losses do.
    const Counters& allocated = heaps_->context.statistics.allocated_bytes;
    point = recurring_.point(stream, size, allocated.of(SizeClass::large).current);
    block.address = recurring_.take(point, size);
    if (block) block.size_class = class_at(block.address);
  }
  if (!block) block = find();
  if (!block) return {};
  recurring_.tick(size);
  if (may_recur) recurring_.note_allocated(point, block.address);
  return block;
}

inline Placed PagedPool::best_fit(std::size_t size, StreamIndex stream) {
  const SizeClass kind = pages_for(size);
  return {heap(kind).reuse(size, lane(stream, kind)), kind};
}

[[gnu::flatten]] Placed PagedPool::reuse(std::size_t size, StreamIndex stream) {
  return place(size, stream, [&] { return best_fit(size, stream); });
}

Placed PagedPool::adopt(std::size_t size, StreamIndex stream) {
  give_up_places(/*all=*/false);
  return place(size, stream, [&] {
    if (const Placed block = best_fit(size, stream)) return block;
    const SizeClass kind = pages_for(size);
    return Placed{heap(kind).adopt(size, lane(stream, kind)), kind};
  });
}

Placed PagedPool::allocate(std::size_t size, StreamIndex stream, std::size_t allowance) {
  const auto allocate_in = [&](SizeClass kind) {
    return Placed{heap(kind).allocate(size, lane(stream, kind), allowance), kind};
  };
  const auto find = [&] {
    if (const Placed block = best_fit(size, stream)) return block;
    const Placed block =
        borrows_small_pages(size, stream) ? allocate_in(SizeClass::small) : Placed();
    return block ? block : allocate_in(pages_for(size));
  };
  const Placed block = place(size, stream, find);
  return !block && give_up_places(/*all=*/true) ? place(size, stream, find) : block;
}

/// What room is left may hold the block, and yet not its last large page.
Placed PagedPool::allocate_tightly(std::size_t size, StreamIndex stream, std::size_t allowance) {
  constexpr SizeClass kSmall = SizeClass::small;
  return {heap(kSmall).allocate(size, lane(stream, kSmall), allowance), kSmall};
}

/// Whether a block for large pages would take less new memory on the small ones.
bool PagedPool::borrows_small_pages(std::size_t size, StreamIndex stream) {
  if (pages_for(size) == SizeClass::small || is_private() || spills_ ||
      heap(SizeClass::small).held() <= kKeptForSmallBlocks) {
    return false;
  }
  const std::size_t large = heap(SizeClass::large).reusable_bytes(stream);
  return large < size &&
         heap(SizeClass::small).reusable_bytes(stream) > large + kKeptForSmallBlocks;
}

Placed PagedPool::scavenge(std::size_t size, StreamIndex stream) {
  for (const SizeClass kind : {SizeClass::small, SizeClass::large}) {
    if (const Address block = heap(kind).reuse(size, lane(stream, kind))) return {block, kind};
  }
  return {};
}

Placed PagedPool::claim(Range block) {
  heap(class_at(block.start)).claim(block);
  return {block.start, class_at(block.start)};
}

bool PagedPool::prepare_claim(Range block, StreamIndex stream) {
  const SizeClass kind = class_at(block.start);
  if (!heap(kind).contains(block.start)) return false;
  const Range offsets = heap(kind).pieces(block).front();
  const FreeRanges& ranges = lane(stream, kind).ranges;
  return ranges.contains(offsets) || (give_up_places(/*all=*/true) && ranges.contains(offsets));
}

[[gnu::flatten]] void PagedPool::free(Range block, Epoch epoch) {
  if (size_class(block.size) == SizeClass::large && recurring_.keep({block, epoch})) return;
  heap(class_at(block.start)).free(block, epoch);
}

std::size_t PagedPool::awaiting_bytes(StreamIndex stream) const {
  if (is_private()) return 0;
  return heap(SizeClass::small).awaiting_bytes(stream) +
         heap(SizeClass::large).awaiting_bytes(stream);
}

/// Where blocks may spill, a page that does not fit is no error.
void PagedPool::note_limit(std::optional<std::size_t> bytes) {
  const bool is_tight = bytes && *bytes <= kFewPages * heap(SizeClass::large).page_size() &&
                        heaps_->context.spill == 0;
  heaps_->largest_on_small_pages = is_tight ? *bytes : kLargestSmall;
}

void PagedPool::add_peer(DeviceId peer) {
  for (PagedHeap& heap : heaps_->by_class) heap.add_peer(peer);
}

std::size_t PagedPool::held() const {
  std::size_t bytes = segment_part_ ? segment_part_->held() : 0;
  const auto add = [&](const std::unique_ptr<Lanes>& lanes) {
    for (std::size_t kind = 0; lanes && kind < lanes->size(); ++kind) {
      bytes += (*lanes)[kind].pages * heaps_->by_class[kind].page_size();
    }
  };
  for_each_part(*this, [&](const PagedPool& part) {
    std::ranges::for_each(part.lanes_, add);
    std::ranges::for_each(part.asleep_, add);
  });
  return bytes;
}

bool PagedPool::has_cached() const {
  bool keeps_places = false;
  for_each_part(*this, [&](const PagedPool& part) { keeps_places |= part.recurring_.keeps_any(); });
  return keeps_places || (segment_part_ && segment_part_->has_cached()) ||
         heap(SizeClass::small).has_cached(id(), cached()) ||
         heap(SizeClass::large).has_cached(id(), cached());
}

void PagedPool::release_cached() {
  for_each_part(*this, [](PagedPool& part) { part.give_up_places(/*all=*/true); });
  for (PagedHeap& heap : heaps_->by_class) heap.release_cached(id(), cached());
  const auto is_empty = [](const std::unique_ptr<Lanes>& lanes) {
    return lanes && lanes->front().pages + lanes->back().pages == 0;
  };
  for_each_part(*this, [&](PagedPool& part) {
    for (std::unique_ptr<Lanes>& lanes : part.lanes_) {
      if (is_empty(lanes)) lanes = nullptr;
    }
    std::erase_if(part.asleep_, is_empty);
  });
  if (segment_part_) segment_part_->release_cached();
}

std::vector<Segment> PagedPool::segments() const {
  std::vector<Segment> all;
  for (const PagedHeap& heap : heaps_->by_class) heap.list_segments(id(), all);
  const auto runs = static_cast<int>(all.size());
  for (Segment segment : segment_part_ ? segment_part_->segments() : std::vector<Segment>()) {
    segment.serial += runs;
    all.push_back(segment);
  }
  return all;
}

void PagedPool::set_aside(TagState state) {
  give_up_places(/*all=*/true);
  recurring_ = {};  // Or it could keep the place of a block that is freed in its sleep.
  for (std::unique_ptr<Lanes>& lanes : std::exchange(lanes_, {})) {
    if (!lanes) continue;
    for (Lane& lane : *lanes) lane.state = state;
    asleep_.push_back(std::move(lanes));
  }
}

void PagedPool::take_back() {
  for (const std::unique_ptr<Lanes>& lanes : std::exchange(asleep_, {})) {
    for (const SizeClass kind : {SizeClass::small, SizeClass::large}) {
      Lane& woken = (*lanes)[static_cast<int>(kind)];
      heap(kind).merge(woken, lane(woken.stream, kind));
    }
  }
}

/// Says whether there were any.
bool PagedPool::give_up_places(bool all) {
  const std::vector<RecurringPlaces::Place> places = recurring_.give_up(all);
  for (const auto& [block, last_use] : places) heap(class_at(block.start)).free(block, last_use);
  return !places.empty();
}

[[gnu::noinline]] PagedPool::Lanes& PagedPool::add_stream(StreamIndex stream) {
  lanes_.resize(std::max<std::size_t>(lanes_.size(), stream + 1));
  lanes_[stream] = std::make_unique<Lanes>();
  for (Lane& lane : *lanes_[stream]) {
    lane.pool = id();
    lane.stream = stream;
    lane.tag = tag_;
    lane.spills = spills_;
  }
  return *lanes_[stream];
}

}  // namespace keel
