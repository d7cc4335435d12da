#include "allocator/paged/paged_heaps.h"

#include <utility>

namespace keel {
namespace {

/// Under a limit of no more than this many large pages, the unused end of one would be a noticeable
/// part of it. All blocks then have small pages.
constexpr std::size_t kFewPages = 128;

}  // namespace

PagedHeaps::PagedHeaps(const Pool::Context& context, std::size_t small_page_size,
                       std::size_t page_size, OnFallback on_fallback)
    : context_(context),
      on_fallback_(std::move(on_fallback)),
      heaps_{
          {{context, SizeClass::small, small_page_size}, {context, SizeClass::large, page_size}}} {}

/// Where blocks may spill, a page that does not fit is no error.
void PagedHeaps::set_memory_limit(std::optional<std::size_t> bytes) {
  const bool is_tight =
      bytes && *bytes <= kFewPages * heaps_.back().page_size() && context_.spill == 0;
  max_size_on_small_pages_ = is_tight ? *bytes : kMaxSmallSize;
}

bool PagedHeaps::pages_work() {
  if (!pages_work_) {
    const std::string reason = context_.driver.why_pages_unsupported(
        context_.device, heaps_.front().address_bytes() + heaps_.back().address_bytes());
    pages_work_ = reason.empty();
    if (!reason.empty() && on_fallback_) on_fallback_(reason);
  }
  return *pages_work_;
}

}  // namespace keel
