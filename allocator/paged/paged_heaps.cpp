#include "allocator/paged/paged_heaps.h"

#include <algorithm>
#include <utility>

namespace keel {
namespace {

/// Under a limit of no more than this many pages, the unused end of one would be a noticeable part
/// of it. Blocks then have smaller pages.
constexpr std::size_t kFewPages = 128;
constexpr std::size_t kMediumPagesInLarge = 4;
constexpr std::size_t kMaxPageSize = 1_GiB;

PageSize other_than(PageSize size) {
  return size == PageSize::large ? PageSize::medium : PageSize::large;
}

}  // namespace

PagedHeaps::PagedHeaps(const Pool::Context& context, std::size_t small_page_size,
                       std::size_t page_size, OnFallback on_fallback)
    : context_(context),
      on_fallback_(std::move(on_fallback)),
      heaps_{
          {{context, SizeClass::small, small_page_size},
           {context, SizeClass::large, page_size},
           {context, SizeClass::large, std::min(kMediumPagesInLarge * page_size, kMaxPageSize)}}} {
  set_memory_limit(std::nullopt);
}

PageSize PagedHeaps::to_grow(std::size_t size, StreamIndex stream, std::size_t reserved,
                             bool is_growing) {
  if (min_for(size) == PageSize::small) return PageSize::small;
  const PageSize usual = preferred(size, stream, reserved, is_growing);
  const std::size_t idle = (*this)[usual].reusable_bytes(stream);
  if (idle >= size) return usual;
  if ((*this)[other_than(usual)].reusable_bytes(stream) >= size) return other_than(usual);
  const PagedHeap& small = (*this)[PageSize::small];
  const bool borrows = small.reserved_bytes() > kKeptForSmallBlocks &&
                       small.reusable_bytes(stream) > idle + kKeptForSmallBlocks;
  return borrows ? PageSize::small : usual;
}

PageSize PagedHeaps::to_spill(std::size_t size, StreamIndex stream) const {
  if (min_for(size) == PageSize::small) return PageSize::small;
  const std::array choices{current_, other_than(current_), PageSize::small};
  const auto idle = [&](PageSize pages) {
    const std::size_t bytes = (*this)[pages].reusable_bytes(stream);
    return pages == PageSize::small && bytes <= kKeptForSmallBlocks ? 0 : bytes;
  };
  return *std::ranges::max_element(choices, {}, idle);
}

/// Idle memory in two heaps cannot serve one block.
std::size_t PagedHeaps::exchange_for(PageSize growing, std::size_t size, StreamIndex stream) {
  if (growing != current_) return 0;
  PagedHeap& other = (*this)[other_than(current_)];
  return other.retire_idle(size - std::min(size, (*this)[growing].reusable_bytes(stream)));
}

PageSize PagedHeaps::preferred(std::size_t size, StreamIndex stream, std::size_t reserved,
                               bool is_growing) {
  const PageSizePolicy::Growth growth{
      size, stream, reserved,
      (*this)[PageSize::medium].has_idle_page() || (*this)[PageSize::large].has_idle_page(),
      is_growing};
  current_ =
      policy_.update(growth) && has_room_for_large_pages_ ? PageSize::large : PageSize::medium;
  return policy_.needs_little(growth) || is_short(size) ? PageSize::medium : current_;
}

void PagedHeaps::release_cached(PoolId pool) {
  const Counters& reserved = context_.statistics.reserved_bytes;
  const std::size_t before = reserved.current();
  for (PagedHeap& heap : heaps_) heap.release_cached(pool);
  if (pool == PoolId()) policy_.note_cache_emptied(before - reserved.current());
}

/// Where blocks may spill, a medium page that does not fit is no error.
void PagedHeaps::set_memory_limit(std::optional<std::size_t> bytes) {
  const auto holds_few = [this](std::size_t limit, PageSize size) {
    return limit <= kFewPages * (*this)[size].page_size();
  };
  const bool is_tight = bytes && holds_few(*bytes, PageSize::medium) && context_.spill == 0;
  max_size_on_small_pages_ = is_tight ? *bytes : kMaxSmallSize;
  const std::size_t capacity = context_.driver.properties(context_.device).total_memory;
  has_room_for_large_pages_ = !holds_few(bytes.value_or(capacity), PageSize::large);
}

bool PagedHeaps::pages_work() {
  if (!pages_work_) {
    std::size_t addresses = 0;
    for (const PagedHeap& heap : heaps_) addresses += heap.address_bytes();
    const std::string reason = context_.driver.why_pages_unsupported(context_.device, addresses);
    pages_work_ = reason.empty();
    if (!reason.empty() && on_fallback_) on_fallback_(reason);
  }
  return *pages_work_;
}

}  // namespace keel
