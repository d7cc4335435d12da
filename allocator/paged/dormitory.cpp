#include "allocator/paged/dormitory.h"

#include <algorithm>

#include "allocator/paged/paged_pool.h"
#include "runtime/errors.h"

namespace keel {
namespace {

using Place = PageTable::Place;

constexpr std::size_t kBatchBytes = 256_MiB;

/// Whether the page in a slot leaves the GPU when its tag sleeps.
bool can_leave(const PagedHeap& heap, std::size_t slot, std::span<const Range> resident) {
  const auto lies_here = [&](Range bytes) { return bytes.overlaps(heap.addresses(slot)); };
  return heap.pages()[slot].place == Place::gpu && std::ranges::none_of(resident, lies_here);
}

}  // namespace

/// For a scope, keeps sleeping pages from being released while their bytes are being copied.
class Dormitory::Move {
 public:
  explicit Move(Dormitory& dormitory) : heaps_(dormitory.heaps_) {
    const Pool::Context& context = dormitory.context_;
    if (!dormitory.stream_) dormitory.stream_ = context.driver.create_stream(context.device);
    for (PagedHeap& heap : heaps_) heap.set_moving(true);
  }
  Move(const Move&) = delete;
  Move& operator=(const Move&) = delete;
  ~Move() {
    for (PagedHeap& heap : heaps_) heap.set_moving(false);
  }

 private:
  const std::span<PagedHeap> heaps_;
};

template <typename Action>
void Dormitory::for_each_page(const Tags& tags, Action action) const {
  for (PagedHeap& heap : heaps_) {
    for (std::size_t slot = 0; slot < heap.pages().size(); ++slot) {
      const Page& page = heap.pages()[slot];
      if (page.lane != nullptr && tags.contains(page.lane->tag)) action(heap, slot, page);
    }
  }
}

template <typename Chosen>
std::vector<Dormitory::Batch> Dormitory::in_batches(const Tags& tags, Chosen chosen) const {
  std::vector<Batch> batches;
  for_each_page(tags, [&](PagedHeap& heap, std::size_t slot, const Page& page) {
    if (page.lane->is_awake() || !chosen(heap, slot)) return;
    if (batches.empty() || batches.back().heap != &heap ||
        batches.back().slots.size() * heap.page_size() >= kBatchBytes) {
      batches.push_back({&heap, {}});
    }
    batches.back().slots.push_back(slot);
  });
  return batches;
}

Dormitory::Contents Dormitory::contents_of(const Batch& batch, bool stale) {
  Contents contents;
  for (const std::size_t slot : batch.slots) {
    const Page& page = batch.heap->pages()[slot];
    if (page.stale != stale) continue;
    const Range addresses = batch.heap->addresses(slot);
    if (page.lane->state == TagState::dropped) contents.dropped.push_back(addresses);
    Bed& its_bed = bed(page.lane->tag);
    for (const Range& part : its_bed.saved.at(addresses.start)) {
      for (const auto& span : its_bed.copies.place(part)) contents.saved.push_back(span);
    }
  }
  return contents;
}

std::vector<Range> Dormitory::locate(Range block) const {
  std::vector<Range> found;
  for (const PagedHeap& heap : heaps_) {
    for (const auto& [offset, size] : heap.pieces(block)) {
      found.push_back({heap.addresses(0).start + offset, size});
    }
  }
  return found;
}

Dormitory::SavedParts Dormitory::parts_to_save(const Tags& tags, bool keep,
                                               const SmallBlocks& small_blocks) const {
  std::vector<Range> blocks = keep ? std::vector<Range>() : small_blocks();
  std::ranges::sort(blocks, {}, &Range::start);
  SavedParts saved;
  for_each_page(tags, [&](const PagedHeap& heap, std::size_t slot, const Page& page) {
    if (!page.lane->is_awake()) return;
    const Range whole = heap.addresses(slot);
    std::vector<Range>& parts = saved[whole.start];
    if (keep) parts.push_back(whole);
    for (auto block = std::ranges::upper_bound(blocks, whole.start, {}, &Range::end);
         block != blocks.end() && block->start < whole.end(); ++block) {
      const Address start = std::max(block->start, whole.start);
      if (parts.empty() || parts.back().end() != start) parts.push_back({start, 0});
      parts.back().size += std::min(block->end(), whole.end()) - start;
    }
  });
  return saved;
}

void Dormitory::make_room(const Tags& tags, bool keep, std::span<const Range> resident,
                          const SmallBlocks& small_blocks) {
  // Other threads may add blocks while the host is asked for more.
  for (bool enough = false; !enough;) {
    std::map<Tag, std::size_t> needed;
    const SavedParts of_awake = parts_to_save(tags, keep, small_blocks);
    for_each_page(tags, [&](const PagedHeap& heap, std::size_t slot, const Page& page) {
      if (!can_leave(heap, slot, resident)) return;
      const Bed& its_bed = bed(page.lane->tag);
      const SavedParts& saved = page.lane->is_awake() ? of_awake : its_bed.saved;
      for (const Range& part : saved.at(heap.addresses(slot).start)) {
        if (!its_bed.copies.has_place(part)) needed[page.lane->tag] += part.size;
      }
    });
    enough = true;
    for (const auto& [tag, bytes] : needed) {
      enough = enough && bytes <= bed(tag).copies.room();
      bed(tag).copies.reserve(bytes);
    }
  }
}

void Dormitory::set_aside(const Tags& tags, bool keep, const SmallBlocks& small_blocks) {
  SavedParts saved = parts_to_save(tags, keep, small_blocks);
  for_each_page(tags, [&](const PagedHeap& heap, std::size_t slot, const Page& page) {
    const Address start = heap.addresses(slot).start;
    if (page.lane->is_awake()) bed(page.lane->tag).saved[start] = std::move(saved.at(start));
  });
  const TagState state = keep ? TagState::saved : TagState::dropped;
  for (const Tag tag : tags) {
    if (!is_asleep(tag)) bed(tag).state = state;
  }
  for (PagedPool* pool : pools_) {
    if (tags.contains(pool->tag())) pool->set_aside(state);
  }
}

void Dormitory::sleep(const Tags& tags, std::span<const Range> resident) {
  const Move move(*this);
  const std::vector<Batch> batches = in_batches(tags, [&](const PagedHeap& heap, std::size_t slot) {
    return can_leave(heap, slot, resident);
  });
  const auto start_saving = [&](const Batch& batch) {
    const Contents contents = contents_of(batch, /*stale=*/false);
    const Unlocked unlocked(context_.mutex);
    for (const auto& [on_gpu, on_host] : contents.saved) {
      context_.driver.copy(on_host.start, on_gpu, on_host.size, *stream_);
    }
    Event saved = events_.take();
    context_.driver.record(*saved, *stream_);
    return saved;
  };
  try {
    Event next = batches.empty() ? nullptr : start_saving(batches.front());
    for (std::size_t i = 0; i < batches.size(); ++i) {
      const Event saved = std::move(next);
      next = i + 1 < batches.size() ? start_saving(batches[i + 1]) : nullptr;
      {
        const Unlocked unlocked(context_.mutex);
        context_.driver.wait_for_event(context_.device, *saved);
      }
      batches[i].heap->evict(batches[i].slots);
    }
    for (const Range& addresses : dropped_in_place(tags, resident)) {
      context_.driver.fill(addresses, std::byte{0}, *stream_);
    }
  } catch (...) {
    wait_for_copies();
    throw;
  }
  wait_for_copies();
}

/// What is dropped but stays mapped: spilled pages, and the neighbours of resident blocks.
std::vector<Range> Dormitory::dropped_in_place(const Tags& tags,
                                               std::span<const Range> resident) const {
  std::vector<Range> dropped;
  for_each_page(tags, [&](const PagedHeap& heap, std::size_t slot, const Page& page) {
    if (page.lane->state != TagState::dropped || page.stale) return;
    Range rest = heap.addresses(slot);
    std::vector<Range> in_order = beds_.at(page.lane->tag).saved.at(rest.start);
    in_order.insert(in_order.end(), resident.begin(), resident.end());
    std::ranges::sort(in_order, {}, &Range::start);
    for (const Range& kept : in_order) {
      if (!kept.overlaps(rest)) continue;
      if (kept.start > rest.start) dropped.push_back({rest.start, kept.start - rest.start});
      rest = {kept.end(), rest.end() - std::min(rest.end(), kept.end())};
    }
    if (rest.size > 0) dropped.push_back(rest);
  });
  return dropped;
}

bool Dormitory::is_asleep(Tag tag) const {
  const auto found = beds_.find(tag);
  return found != beds_.end() && found->second.state != TagState::awake;
}

void Dormitory::wake(const Tags& tags, const std::function<std::size_t()>& allowance) {
  const Move move(*this);
  const std::vector<Batch> batches = in_batches(
      tags, [](const PagedHeap& heap, std::size_t slot) { return heap.pages()[slot].stale; });
  std::size_t needed = 0;
  for (const auto& [heap, slots] : batches) needed += slots.size() * heap->page_size();
  try {
    if (!restore(batches, allowance)) {
      throw OutOfMemory("CUDA out of memory. Tried to allocate ", format_bytes(needed), " on GPU ",
                        context_.device, " to wake tensors. They are still asleep, and nothing is ",
                        "lost. Free some memory, or wake fewer tags, and try again.");
    }
  } catch (...) {
    wait_for_copies();
    for (const auto& [heap, slots] : batches) heap->evict(slots);
    throw;
  }

  for (const auto& [heap, slots] : batches) heap->mark_fresh(slots);
  for (PagedPool* pool : pools_) {
    if (tags.contains(pool->tag())) pool->take_back();
  }
  for (auto& [tag, bed] : beds_) {
    if (!tags.contains(tag)) continue;
    bed.state = TagState::awake;
    bed.copies.forget_pages();
    bed.saved.clear();
  }
}

bool Dormitory::restore(std::span<const Batch> batches,
                        const std::function<std::size_t()>& allowance) {
  for (const Batch& batch : batches) {
    if (!batch.heap->restore(batch.slots, allowance())) return false;
    const Contents contents = contents_of(batch, /*stale=*/true);
    const Unlocked unlocked(context_.mutex);
    for (const Range& addresses : contents.dropped) {
      context_.driver.fill(addresses, std::byte{0}, *stream_);
    }
    for (const auto& [on_gpu, on_host] : contents.saved) {
      context_.driver.copy(on_gpu, on_host.start, on_host.size, *stream_);
    }
  }
  if (!std::ranges::all_of(heaps_, &PagedHeap::restore_aliases)) return false;
  wait_for_copies();
  return true;
}

void Dormitory::wait_for_copies() {
  const Unlocked unlocked(context_.mutex);
  context_.driver.wait_for_stream(*stream_);
}

void Dormitory::release_host(const Tags& tags) {
  for (auto& [tag, bed] : beds_) {
    if (tags.contains(tag)) bed.copies.release();
  }
}

bool Dormitory::has_pages(PoolId pool, const Tags& tags) const {
  bool found = false;
  for_each_page(tags, [&](const PagedHeap&, std::size_t, const Page& page) {
    found = found || page.lane->pool == pool;
  });
  return found;
}

std::size_t Dormitory::bytes_out_of_reach() const {
  std::size_t bytes = 0;
  for (const PagedHeap& heap : heaps_) {
    bytes += heap.page_size() * std::ranges::count_if(heap.pages(), [](const Page& page) {
               return page.is_idle() && !page.lane->is_private() && !page.can_pass_on();
             });
  }
  return bytes;
}

void Dormitory::describe(std::map<Tag, TagFigures>& tags) const {
  for (const auto& [tag, bed] : beds_) {
    tags[tag].state = bed.state;
    tags[tag].host = bed.copies.capacity();
  }
  for (const PagedHeap& heap : heaps_) {
    for (const Page& page : heap.pages()) {
      if (page.lane == nullptr || page.can_pass_on()) continue;
      TagFigures& figures = tags[page.lane->tag];
      // Blocks that came after a tag was saved may have been dropped since.
      if (page.lane->state == TagState::dropped) figures.state = TagState::dropped;
      if (page.place == Place::host) continue;
      (page.place == Place::gpu ? figures.reserved : figures.asleep) += heap.page_size();
    }
  }
}

}  // namespace keel
