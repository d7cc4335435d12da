#include "allocator/paged/page_size_policy.h"

namespace keel {
namespace {

/// In large pages.
constexpr std::size_t kMinPages = 2;
/// Fewer blocks may as well be temporaries.
constexpr std::int64_t kMinBlocksLoading = 2;
constexpr std::int64_t kMinBlocksLoaded = 8;
/// In large pages. The peak of a model with such weights is several times as much.
constexpr std::size_t kMinLoadedPages = 8;
/// Where several streams need much, this many large pages must be reserved for each.
constexpr std::size_t kMinPagesPerStream = 64;

}  // namespace

bool PageSizePolicy::needs_little(const Growth& growth) const {
  return growth.reserved_by_stream + growth.size <= kMinPages * large_page_size_;
}

bool PageSizePolicy::update(const Growth& growth) {
  const Counters::Reading blocks = statistics_.active_blocks.of(SizeClass::large);
  const std::size_t pages = (statistics_.active_bytes.current() + growth.size) / large_page_size_;
  is_loading_ = is_loading_ && !growth.any_page_is_idle;
  if (is_loading_ && blocks.current >= kMinBlocksLoaded && pages >= kMinLoadedPages) pays_ = true;
  if (!needs_little(growth)) {
    busy_streams_.insert(growth.stream);
    if (growth.block_is_growing) pays_ = true;
  }

  const std::size_t streams = busy_streams_.size();
  const std::size_t reserved = statistics_.reserved_bytes.current() / large_page_size_;
  if (was_short_ || (streams > 1 && reserved < streams * kMinPagesPerStream)) return false;
  return pays_ || (is_loading_ && blocks.current >= kMinBlocksLoading);
}

void PageSizePolicy::note_cache_emptied(std::size_t released) {
  is_loading_ = true;
  if (released > kMinPages * large_page_size_ && std::exchange(was_emptied_, true)) pays_ = true;
}

}  // namespace keel
