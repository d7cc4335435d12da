// What a PagedHeap does with the pages that it has.
#include "allocator/paged/paged_heap.h"

#include <algorithm>

namespace keel {
namespace {

/// Addresses in multiples of the GPU's size: for pages and the gaps between them, and for aliases.
constexpr std::size_t kGpusOfPages = 8;
constexpr std::size_t kGpusOfAliases = 3 * AliasTable::kAliasesPerPage;

bool is_cached(const PagedHeap::Page& page, PoolId pool, PagedHeap::Cached which) {
  return page.is_idle() && page.lane->pool == pool &&
         (which == PagedHeap::Cached::all || page.place == PageTable::Place::host);
}

}  // namespace

PagedHeap::PagedHeap(const Pool::Context& context, SizeClass size_class, std::size_t page_size)
    : statistics_(context.statistics),
      size_class_(size_class),
      page_size_(page_size),
      pages_on_gpu_(divide_up(context.driver.properties(context.device).total_memory, page_size)),
      table_(context, size_class, page_size,
             kGpusOfPages * pages_on_gpu_ + 2 * context.spill / page_size),
      aliases_(context, table_, page_size, kGpusOfAliases * pages_on_gpu_ + AliasTable::kLeastCap),
      fences_(context.fences) {}

void PagedHeap::claim(Range block) {
  const Range offsets{block.start - table_.zone().base(), block.size};
  table_.pages()[offsets.start / page_size_].lane->ranges.remove(offsets);
  occupy(offsets);
}

void PagedHeap::free_aliased(Range block, Epoch epoch) {
  const std::vector<Range> pieces = aliases_.pieces(block);
  const Lane& lane = *table_.pages()[pieces[0].start / page_size_].lane;
  aliases_.remove_block(block, {lane.stream, epoch});
  fences_.note_change_of_address(lane.stream);
  table_.note(History::Action::pages_unmapped, block, lane);
  for (const Range& piece : pieces) {
    vacate(piece, epoch);
    table_.note(History::Action::pages_mapped, {table_.zone().base() + piece.start, piece.size},
                lane);
  }
}

std::size_t PagedHeap::idle_bytes(StreamIndex stream, bool reusable) const {
  const StreamFences::Horizon horizon = fences_.horizon(stream);
  return page_size_ * std::ranges::count_if(table_.pages(), [&](const Page& page) {
           return page.can_pass_on() && horizon.admits(page.fence()) == reusable;
         });
}

void PagedHeap::add_peer(DeviceId peer) {
  table_.zone().add_peer(peer);
  aliases_.zone().add_peer(peer);
}

bool PagedHeap::has_cached(PoolId pool, Cached which) const {
  return std::ranges::any_of(table_.pages(),
                             [&](const Page& page) { return is_cached(page, pool, which); }) ||
         (pool == PoolId() && which == Cached::all && aliases_.any_unused());
}

void PagedHeap::release_cached(PoolId pool, Cached which) {
  if (pool == PoolId() && which == Cached::all) {
    aliases_.trim(0);
    peak_need_ = 0;
  }
  const StreamFences::Horizon passed = fences_.horizon(std::nullopt);
  for (std::size_t slot = 0; slot < table_.pages().size(); ++slot) {
    const Page& page = table_.pages()[slot];
    if (is_cached(page, pool, which) && page.aliases == 0 && passed.admits(page.fence()) &&
        (page.lane->is_awake() || !moving_)) {
      table_.release(slot);
    }
  }
}

/// An aliased block is a segment to itself, and its bytes are left out at their own addresses.
void PagedHeap::list_segments(PoolId pool, std::vector<Segment>& segments) const {
  const std::span<const Page> pages = table_.pages();
  const auto list = [&](Range addresses, const Lane& lane) {
    if (addresses.size == 0 || lane.pool != pool) return;
    segments.push_back({addresses, fences_.stream(lane.stream).id, size_class_, /*is_pages=*/true,
                        static_cast<int>(segments.size())});
  };
  std::vector<Range> elsewhere;
  for (const auto& [address, size] : aliases_.blocks()) {
    for (const Range& piece : aliases_.pieces({address, size})) elsewhere.push_back(piece);
    list({address, size}, *pages[elsewhere.back().start / page_size_].lane);
  }
  std::ranges::sort(elsewhere, {}, &Range::start);

  auto piece = elsewhere.begin();
  for (std::size_t slot = 0; slot < pages.size();) {
    const Lane* lane = pages[slot].lane;
    std::size_t start = slot * page_size_;
    while (slot < pages.size() && pages[slot].lane == lane) ++slot;
    if (lane == nullptr) continue;
    for (; piece != elsewhere.end() && piece->start < slot * page_size_; ++piece) {
      list({table_.zone().base() + start, piece->start - start}, *lane);
      start = piece->end();
    }
    list({table_.zone().base() + start, slot * page_size_ - start}, *lane);
  }
}

Backing PagedHeap::backing(Range block) const {
  const bool in_place = contains(block.start);
  const AddressZone& zone = in_place ? table_.zone() : aliases_.zone();
  const std::size_t first = (block.start - zone.base()) / page_size_;
  const std::size_t end = divide_up(block.end() - zone.base(), page_size_);
  Backing found{{zone.address(first), (end - first) * page_size_}, {}};
  for (std::size_t slot = first; slot < end; ++slot) {
    const Page& page = table_.pages()[in_place ? slot : aliases_.aliases()[slot].page];
    found.pages.push_back(page.handle);
    found.on_gpu = found.on_gpu && page.place == PageTable::Place::gpu && page.lane->is_awake();
  }
  return found;
}

std::vector<Range> PagedHeap::pieces(Range block) const {
  if (contains(block.start)) return {{block.start - table_.zone().base(), block.size}};
  return aliases_.blocks().contains(block.start) ? aliases_.pieces(block) : std::vector<Range>();
}

void PagedHeap::evict(std::span<const std::size_t> slots) {
  aliases_.suspend(slots);
  for (const std::size_t slot : slots) table_.evict(slot);
}

void PagedHeap::mark_fresh(std::span<const std::size_t> slots) {
  for (const std::size_t slot : slots) table_.pages()[slot].stale = false;
}

}  // namespace keel
