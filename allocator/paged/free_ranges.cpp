#include "allocator/paged/free_ranges.h"

#include <iterator>

namespace keel {

void FreeRanges::add(std::size_t start, std::size_t size) {
  const auto next = by_start_.lower_bound(start);
  const bool joins_next = next != by_start_.end() && next->first == start + size;
  if (joins_next) size += next->second;
  if (next != by_start_.begin()) {
    const auto previous = std::prev(next);
    if (previous->first + previous->second == start) {
      if (joins_next) erase(next);
      reshape(previous, previous->first, previous->second + size);
      return;
    }
  }
  if (joins_next) {
    reshape(next, start, size);
  } else {
    insert(start, size);
  }
}

void FreeRanges::remove(std::size_t start, std::size_t size) {
  const auto range = std::prev(by_start_.upper_bound(start));
  const std::size_t before = start - range->first;
  const std::size_t after = range->second - before - size;
  if (before > 0) {
    reshape(range, range->first, before);
    if (after > 0) insert(start + size, after);
  } else if (after > 0) {
    reshape(range, start + size, after);
  } else {
    erase(range);
  }
}

std::optional<std::size_t> FreeRanges::take_best_fit(std::size_t size) {
  const auto found = by_size_.lower_bound({size, 0});
  if (found == by_size_.end()) return std::nullopt;
  const std::size_t start = found->second;
  remove(start, size);
  return start;
}

void FreeRanges::insert(std::size_t start, std::size_t size) {
  by_start_.emplace(start, size);
  by_size_.emplace(size, start);
}

void FreeRanges::erase(Iterator range) {
  by_size_.erase({range->second, range->first});
  by_start_.erase(range);
}

void FreeRanges::reshape(Iterator range, std::size_t start, std::size_t size) {
  auto sized = by_size_.extract({range->second, range->first});
  sized.value() = {size, start};
  by_size_.insert(std::move(sized));

  range->second = size;
  if (range->first == start) return;
  const auto place = std::next(range);
  auto started = by_start_.extract(range);
  started.key() = start;
  by_start_.insert(place, std::move(started));
}

}  // namespace keel
