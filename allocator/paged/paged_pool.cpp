#include "allocator/paged/paged_pool.h"

#include <algorithm>

#include "allocator/segment_pool.h"
#include "runtime/errors.h"

namespace keel {

Pool::Factory PagedPool::factory(std::size_t page_size, const std::function<void()>& on_fallback) {
  return [page_size, on_fallback](const Context& context) -> std::unique_ptr<Pool> {
    const DeviceProperties card = context.driver.properties(context.device);
    const std::size_t granularity = card.page_granularity;
    if (context.spill > 0 && !card.has_host_pages) {
      throw InvalidArgument("KEEL_ALLOC_CONF has spill, but device ", context.device,
                            " cannot map the host's pages. That takes CUDA virtual memory and a ",
                            "driver for CUDA 12.2 or later. Remove spill.");
    }
    if (granularity == 0) {
      if (on_fallback) on_fallback();
      return SegmentPool::factory()(context);
    }
    if (page_size % granularity != 0) {
      throw InvalidArgument("KEEL_ALLOC_CONF has a page_size of ", format_bytes(page_size),
                            ", but device ", context.device, " needs a multiple of ",
                            format_bytes(granularity), '.');
    }
    // A small block must fit one page, since only the large heap's may have aliases.
    const std::size_t small_page = std::max(granularity, 2_MiB);
    return std::make_unique<PagedPool>(PoolId(),
                                       std::make_shared<Heaps>(context, small_page, page_size));
  };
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
  if (tag == tag_) return *this;
  std::unique_ptr<PagedPool>& part = tagged_parts_[tag];
  if (!part) part = std::make_unique<PagedPool>(id(), heaps_, tag);
  return *part;
}

Pool* PagedPool::spill_part() {
  if (heaps_->can_spill && !spill_part_) {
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
  Placed block{0, SizeClass::large};
  if (may_recur) {
    // Small blocks are left out, since some pile up, as logged losses do.
    const std::size_t live = heaps_->statistics.allocated_bytes.of(SizeClass::large).current;
    point = recurring_.point(stream, size, live);
    block.address = recurring_.take(point, size);
  }
  if (!block) block = find();
  if (!block) return {};
  recurring_.tick(size);
  if (may_recur) recurring_.note_allocated(point, block.address);
  return block;
}

inline Placed PagedPool::best_fit(std::size_t size, StreamIndex stream) {
  Lanes& lanes = lanes_of(stream);
  if (size_class(size) == SizeClass::small) {
    const Address block = heap(SizeClass::small).reuse(size, lanes.front());
    if (block != 0 || !small_pages_are_full(lanes.front())) return {block, SizeClass::small};
  }
  return {heap(SizeClass::large).reuse(size, lanes.back()), SizeClass::large};
}

[[gnu::flatten]] Placed PagedPool::reuse(std::size_t size, StreamIndex stream) {
  return place(size, stream, [&] { return best_fit(size, stream); });
}

Placed PagedPool::adopt(std::size_t size, StreamIndex stream) {
  const auto adopt_in = [&](SizeClass kind) {
    return Placed{heap(kind).adopt(size, lane(stream, kind)), kind};
  };
  give_up_places(/*all=*/false);
  return place(size, stream, [&] {
    if (const Placed block = best_fit(size, stream)) return block;
    const Placed block = adopt_in(size_class(size));
    return !block && overflows(size, stream) ? adopt_in(SizeClass::large) : block;
  });
}

Placed PagedPool::allocate(std::size_t size, StreamIndex stream, std::size_t allowance) {
  const auto allocate_in = [&](SizeClass kind) {
    return Placed{heap(kind).allocate(size, lane(stream, kind), allowance), kind};
  };
  const auto find = [&] {
    if (const Placed block = best_fit(size, stream)) return block;
    const Placed block = overflows(size, stream) ? allocate_in(SizeClass::large) : Placed();
    return block ? block : allocate_in(size_class(size));
  };
  const Placed block = place(size, stream, find);
  return !block && give_up_places(/*all=*/true) ? place(size, stream, find) : block;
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

[[gnu::flatten]] void PagedPool::free(Range block, Epoch epoch) {
  if (size_class(block.size) == SizeClass::large && recurring_.keep({block, epoch})) return;
  heap(class_at(block.start)).free(block, epoch);
}

void PagedPool::count_awaiting(StreamIndex stream, std::span<std::size_t> by_owner) const {
  if (is_private()) return;
  for (const PagedHeap& heap : heaps_->by_class) heap.count_awaiting(stream, by_owner);
}

void PagedPool::add_peer(DeviceId peer) {
  for (PagedHeap& heap : heaps_->by_class) heap.add_peer(peer);
}

std::size_t PagedPool::held() const {
  std::size_t bytes = 0;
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
  return keeps_places || heap(SizeClass::small).has_cached(id(), cached()) ||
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
}

std::vector<Segment> PagedPool::segments() const {
  std::vector<Segment> all;
  for (const PagedHeap& heap : heaps_->by_class) heap.list_segments(id(), all);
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
  for (const auto& [block, last_use] : places) heap(SizeClass::large).free(block, last_use);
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
