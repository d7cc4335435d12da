#include "allocator/paged/paged_heap.h"

#include <algorithm>

#include "allocator/common/or_undo.h"

namespace keel {
namespace {

/// Addresses in multiples of the GPU's size: for pages and the gaps between them, and for aliases.
/// Those of three heaps on each of eight GPUs have to fit in 128 TiB.
constexpr std::size_t kPageAddressFactor = 8;
constexpr std::size_t kAliasAddressFactor = 13;

/// Aliases that end in other blocks' pages seldom serve twice. For a longer block, that costs more
/// than the part of a page that they save, unless the pages are large.
constexpr std::size_t kMaxPagesJoined = 8;
constexpr std::size_t kAlwaysWorthJoining = 64_MiB;

bool is_cached(const PagedHeap::Page& page, PoolId pool) {
  return page.is_idle() && page.arena->pool == pool;
}

}  // namespace

PagedHeap::PagedHeap(const Pool::Context& context, SizeClass size_class, std::size_t page_size)
    : statistics_(context.statistics),
      size_class_(size_class),
      page_size_(page_size),
      pages_on_gpu_(divide_up(context.driver.properties(context.device).total_memory, page_size)),
      table_(context, size_class, page_size,
             kPageAddressFactor * pages_on_gpu_ + 2 * context.spill / page_size),
      aliases_(context, table_, page_size,
               kAliasAddressFactor * pages_on_gpu_ + AliasTable::kMinCap),
      fences_(context.fences) {}

Address PagedHeap::reuse_idle(const Request& request) {
  const std::size_t size = request.size;
  Arena& arena = request.arena;
  if (arena.is_private() || table_.page_count() == 0) return 0;
  const Options options = find_options(size, arena, /*budget=*/0);
  if (options.in_place && options.in_place->empty_slots == 0) {
    return allocate_in_place(*options.in_place, size, arena, /*budget=*/0);
  }
  if (options.aliased && options.aliased->empty_slots == 0 && !request.is_growing) {
    return allocate_aliased(*options.aliased, size, arena, /*budget=*/0);
  }
  return 0;
}

Address PagedHeap::allocate(const Request& request) {
  const std::size_t size = request.size;
  const std::size_t budget = request.budget;
  Arena& arena = request.arena;
  aliases_.keep_bounded();
  auto [in_place, aliased] = find_options(size, arena, budget);
  // The host's room is the page table's to judge.
  const std::size_t max_pages = arena.spills ? table_.zone().capacity() : budget / page_size_;
  const std::size_t aliases = aliases_.count() + (aliased ? aliased->empty_slots : 0);
  const auto is_cheap = [&](std::size_t new_pages) {
    return new_pages == 0 ||
           (new_pages <= max_pages && !arena.spills &&
            slack_.allows({size, request.is_growing, new_pages, search_.pending_count(), aliases}));
  };
  const bool aliases_are_ready = aliased && aliased->empty_slots == 0 && !request.is_growing;
  if (in_place && is_cheap(in_place->empty_slots) && !aliases_are_ready) {
    if (const Address block = allocate_in_place(*in_place, size, arena, budget)) return block;
  }

  // From here on, pages count for more than mappings.
  const bool may_join = !arena.is_private() && keel::size_class(size) == SizeClass::large &&
                        (size < kMaxPagesJoined * page_size_ || page_size_ >= kAlwaysWorthJoining);
  if (may_join && (!aliased || !is_cheap(search_.new_pages_for(*aliased)))) {
    const std::optional<Placement> joined = search_.joining_ends(size);
    if (joined && (!aliased || search_.new_pages_for(*joined) < search_.new_pages_for(*aliased)))
      aliased = joined;
  }
  if (in_place && in_place->empty_slots <= max_pages &&
      (!aliased || in_place->empty_slots <= search_.new_pages_for(*aliased))) {
    return allocate_in_place(*in_place, size, arena, budget);
  }
  if (!aliased || search_.new_pages_for(*aliased) > max_pages) return 0;
  if (request.is_growing) aliased = search_.with_room_to_grow(*aliased, size);
  return allocate_aliased(*aliased, size, arena, budget);
}

PagedHeap::Options PagedHeap::find_options(std::size_t size, const Arena& arena,
                                           std::size_t budget) {
  search_.find_reusable_pages(arena, fences_.completed(arena.stream));
  // A program with one stream has no fence to ask about, and makes no event call.
  if (search_.pending_count() > 0) {
    fences_.advance(search_.latest_pending());
    search_.find_reusable_pages(arena, fences_.completed(arena.stream));
  }
  if (arena.spills && !arena.is_private()) {
    const std::size_t pages = divide_up(size, page_size_);
    search_.add_host_pages(pages - std::min(pages, budget / page_size_),
                           fences_.completed(arena.stream));
  }
  // A private arena keeps its pages at their own addresses, where its graphs expect them.
  if (arena.is_private()) return {search_.in_place(size, arena, pages_on_gpu_), std::nullopt};
  const std::optional<Placement> in_place = search_.in_place(size, arena, /*headroom=*/0);
  // Any one reusable page would hold a smaller block in place.
  if (size <= page_size_ || (in_place && in_place->empty_slots == 0))
    return {in_place, std::nullopt};
  return {in_place, search_.among_aliases(size)};
}

Address PagedHeap::allocate_in_place(const Placement& place, std::size_t size, Arena& arena,
                                     std::size_t budget) {
  std::vector<std::size_t> empty;
  std::vector<std::size_t> idle;
  for (std::size_t slot = place.first_slot; slot < place.first_slot + place.slot_count; ++slot) {
    (table_.is_empty(slot) ? empty : idle).push_back(slot);
  }
  if (!table_.create(empty, arena, budget)) return 0;
  table_.transfer(std::move(idle), arena);
  const Range block{table_.zone().base() + place.offset, size};
  claim(block);
  slack_.note_allocated(size);
  return block.start;
}

Address PagedHeap::allocate_aliased(const Placement& place, std::size_t size, Arena& arena,
                                    std::size_t budget) {
  std::vector<std::size_t> empty;
  std::vector<std::size_t> taken;
  for (std::size_t slot = place.first_slot; slot < place.first_slot + place.slot_count; ++slot) {
    if (aliases_.is_empty(slot)) {
      empty.push_back(slot);
    } else {
      taken.push_back(aliases_.aliases()[slot].page);
    }
  }
  std::vector<std::size_t> to_map = search_.take_reusable_pages(taken, empty.size());
  std::vector<std::size_t> created;
  for (std::size_t slot = 0; to_map.size() < empty.size(); ++slot) {
    if (slot == table_.zone().capacity()) return 0;
    if (table_.is_empty(slot)) to_map.push_back(created.emplace_back(slot));
  }
  taken.insert(taken.end(), to_map.begin(), to_map.end());
  if (place.page_before) {
    empty.insert(empty.begin(), place.first_slot - 1);
    to_map.insert(to_map.begin(), *place.page_before);
  }
  if (place.page_after) {
    empty.push_back(place.first_slot + place.slot_count);
    to_map.push_back(*place.page_after);
  }
  if (!table_.create(created, arena, budget)) return 0;
  const auto undo = [&] {
    for (const std::size_t slot : created) table_.release(slot);
  };
  if (!or_undo([&] { return aliases_.map(empty, to_map); }, undo)) return 0;

  table_.transfer(std::move(taken), arena);
  const Range block{aliases_.zone().base() + place.offset, size};
  claim_aliased(block, arena);
  slack_.note_allocated(size);
  return block.start;
}

bool PagedHeap::try_claim(Range block, Arena& arena) {
  if (contains(block.start)) {
    if (!arena.ranges.contains({block.start - table_.zone().base(), block.size})) return false;
    claim(block);
    return true;
  }
  if (!aliases_.covers(block)) return false;
  std::vector<Range> pieces = aliases_.pieces(block);
  std::ranges::sort(pieces, {}, &Range::start);
  const auto is_free = [&](Range piece) { return arena.ranges.contains(piece); };
  if (std::ranges::adjacent_find(pieces, &Range::overlaps) != pieces.end() ||
      !std::ranges::all_of(pieces, is_free)) {
    return false;
  }
  claim_aliased(block, arena);
  return true;
}

void PagedHeap::claim_aliased(Range block, const Arena& arena) {
  aliases_.add_block(block);
  fences_.note_change_of_address(arena.stream);
  for (const Range& piece : aliases_.pieces(block)) {
    const Range addresses{table_.zone().base() + piece.start, piece.size};
    claim(addresses);
    table_.note(History::Action::pages_unmapped, addresses, arena);
  }
  table_.note(History::Action::pages_mapped, block, arena);
}

void PagedHeap::claim(Range block) {
  const Range offsets{block.start - table_.zone().base(), block.size};
  table_.pages()[offsets.start / page_size_].arena->ranges.remove(offsets);
  occupy(offsets);
}

void PagedHeap::free_aliased(Range block, Epoch epoch) {
  const std::vector<Range> pieces = aliases_.pieces(block);
  const Arena& arena = *table_.pages()[pieces[0].start / page_size_].arena;
  aliases_.remove_block(block, {arena.stream, epoch});
  fences_.note_change_of_address(arena.stream);
  table_.note(History::Action::pages_unmapped, block, arena);
  for (const Range& piece : pieces) {
    vacate(piece, epoch);
    table_.note(History::Action::pages_mapped, {table_.zone().base() + piece.start, piece.size},
                arena);
  }
}

std::size_t PagedHeap::idle_bytes(StreamIndex stream, bool reusable) const {
  const StreamFences::Completed completed = fences_.completed(stream);
  return page_size_ * std::ranges::count_if(table_.pages(), [&](const Page& page) {
           return page.is_transferable() && completed.admits(page.fence()) == reusable;
         });
}

void PagedHeap::add_peer(DeviceId peer) {
  table_.zone().add_peer(peer);
  aliases_.zone().add_peer(peer);
}

bool PagedHeap::has_cached(PoolId pool) const {
  return std::ranges::any_of(table_.pages(),
                             [&](const Page& page) { return is_cached(page, pool); }) ||
         (pool == PoolId() && aliases_.any_unused());
}

void PagedHeap::release_cached(PoolId pool) {
  if (pool == PoolId()) {
    aliases_.trim(0);
    table_.reopen_retired();
    slack_.note_cache_emptied();
  }
  const StreamFences::Completed passed = fences_.completed(std::nullopt);
  for (std::size_t slot = 0; slot < table_.pages().size(); ++slot) {
    const Page& page = table_.pages()[slot];
    if (is_cached(page, pool) && page.aliases == 0 && passed.admits(page.fence()) &&
        (page.arena->is_awake() || !copying_)) {
      table_.release(slot);
    }
  }
}

std::size_t PagedHeap::retire_idle(std::size_t bytes) {
  const std::span<const Page> pages = table_.pages();
  std::vector<std::size_t> slots;
  Epoch latest = 0;
  for (std::size_t slot = pages.size(); slot-- > 0;) {
    if (!pages[slot].is_transferable() || pages[slot].aliases > 0) continue;
    slots.push_back(slot);
    latest = std::max(latest, pages[slot].last_use);
  }
  if (bytes == 0 || slots.empty()) return 0;
  fences_.advance(latest);
  const StreamFences::Completed passed = fences_.completed(std::nullopt);
  std::erase_if(slots, [&](std::size_t slot) { return !passed.admits(pages[slot].fence()); });
  slots.resize(std::min(slots.size(), divide_up(bytes, page_size_)));
  for (const std::size_t slot : slots) table_.retire(slot);
  return slots.size() * page_size_;
}

/// An aliased block is a segment to itself, and its bytes are left out at their own addresses.
void PagedHeap::list_segments(PoolId pool, std::vector<Segment>& segments) const {
  const std::span<const Page> pages = table_.pages();
  const auto list = [&](Range addresses, const Arena& arena) {
    if (addresses.size == 0 || arena.pool != pool) return;
    segments.push_back({addresses, fences_.stream(arena.stream).id, size_class_, /*is_pages=*/true,
                        static_cast<int>(segments.size())});
  };
  std::vector<Range> elsewhere;
  for (const auto& [address, size] : aliases_.blocks()) {
    for (const Range& piece : aliases_.pieces({address, size})) elsewhere.push_back(piece);
    list({address, size}, *pages[elsewhere.back().start / page_size_].arena);
  }
  std::ranges::sort(elsewhere, {}, &Range::start);

  auto piece = elsewhere.begin();
  for (std::size_t slot = 0; slot < pages.size();) {
    const Arena* arena = pages[slot].arena;
    std::size_t start = slot * page_size_;
    while (slot < pages.size() && pages[slot].arena == arena) ++slot;
    if (arena == nullptr) continue;
    for (; piece != elsewhere.end() && piece->start < slot * page_size_; ++piece) {
      list({table_.zone().base() + start, piece->start - start}, *arena);
      start = piece->end();
    }
    list({table_.zone().base() + start, slot * page_size_ - start}, *arena);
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
    found.on_gpu = found.on_gpu && page.residency == Residency::gpu && page.arena->is_awake();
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

void PagedHeap::clear_stale(std::span<const std::size_t> slots) {
  for (const std::size_t slot : slots) table_.pages()[slot].stale = false;
}

}  // namespace keel
