#include "allocator/common/free_ranges.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace keel {

inline bool FreeRanges::Node::precedes(const Node& other) const {
  return range.size != other.range.size ? range.size < other.range.size
                                        : range.start < other.range.start;
}

inline std::uint64_t FreeRanges::Node::priority() const {
  const std::uint64_t mixed = range.start * 0x9E3779B97F4A7C15ULL;
  return (mixed ^ mixed >> 32U) * 0x9E3779B97F4A7C15ULL;
}

inline std::size_t FreeRanges::bin_of(std::size_t size) {
  const std::size_t shift = std::bit_width(size | 1U << kBinBits) - kBinBits - 1;
  return std::min((shift << kBinBits) + (size >> shift), kBins - 2);
}

inline std::size_t FreeRanges::next_bin(std::size_t bin) const {
  const std::uint64_t in_word = filled_bins_[bin / kWordBits] >> bin % kWordBits;
  if (in_word != 0) return bin + std::countr_zero(in_word);
  const std::uint64_t later = filled_words_ & ~std::uint64_t{1} << bin / kWordBits;
  if (later == 0) return kBins;
  const std::size_t word = std::countr_zero(later);
  return word * kWordBits + std::countr_zero(filled_bins_[word]);
}

inline FreeRanges::Node* FreeRanges::find_best_fit(std::size_t size) const {
  for (std::size_t bin = next_bin(bin_of(size)); bin < kBins; bin = next_bin(bin + 1)) {
    Node* best = nullptr;
    for (Node* node = bins_[bin]; node != nullptr;) {
      const bool fits = node->range.size >= size;
      best = fits ? node : best;
      node = fits ? node->smaller : node->larger;
    }
    if (best != nullptr) return best;
  }
  return nullptr;
}

inline void FreeRanges::link(Node* node) {
  node->bin = bin_of(node->range.size);
  filled_bins_[node->bin / kWordBits] |= std::uint64_t{1} << node->bin % kWordBits;
  filled_words_ |= std::uint64_t{1} << node->bin / kWordBits;
  Node** place = &bins_[node->bin];
  while (*place != nullptr && (*place)->priority() > node->priority()) {
    place = node->precedes(**place) ? &(*place)->smaller : &(*place)->larger;
  }
  // What was in its place is divided between its two sides.
  Node** smaller = &node->smaller;
  Node** larger = &node->larger;
  for (Node* rest = std::exchange(*place, node); rest != nullptr;) {
    if (rest->precedes(*node)) {
      *std::exchange(smaller, &rest->larger) = rest;
      rest = rest->larger;
    } else {
      *std::exchange(larger, &rest->smaller) = rest;
      rest = rest->smaller;
    }
  }
  *smaller = *larger = nullptr;
}

inline void FreeRanges::unlink(Node* node) {
  Node** place = &bins_[node->bin];
  while (*place != node) place = node->precedes(**place) ? &(*place)->smaller : &(*place)->larger;
  // Its two sides are joined in its place.
  Node* smaller = node->smaller;
  Node* larger = node->larger;
  while (smaller != nullptr && larger != nullptr) {
    if (smaller->priority() > larger->priority()) {
      *std::exchange(place, &smaller->larger) = smaller;
      smaller = smaller->larger;
    } else {
      *std::exchange(place, &larger->smaller) = larger;
      larger = larger->smaller;
    }
  }
  *place = smaller != nullptr ? smaller : larger;
  // Whether a bin has emptied is a toss-up, so this does without branches.
  std::uint64_t& word = filled_bins_[node->bin / kWordBits];
  word ^= std::uint64_t{bins_[node->bin] == nullptr} << node->bin % kWordBits;
  filled_words_ ^= std::uint64_t{word == 0} << node->bin / kWordBits;
}

[[gnu::noinline]] void FreeRanges::make_node() { unused_ = &nodes_.emplace_back(); }

inline FreeRanges::Node* FreeRanges::new_node() {
  if (unused_ == nullptr) make_node();
  return std::exchange(unused_, unused_->larger);
}

inline void FreeRanges::remove_front(Node* node, std::size_t size) {
  edges_.prefetch(node->range.start);
  edges_.prefetch(node->range.start + size);
  unlink(node);
  edges_.take(node->range.start);
  node->range = {node->range.start + size, node->range.size - size};
  if (node->range.size > 0) {
    edges_[node->range.start] = node;
    link(node);
  } else {
    edges_.take(node->range.start);
    node->larger = std::exchange(unused_, node);
  }
}

[[gnu::flatten]] void FreeRanges::add(Range range) {
  Node* joined = nullptr;
  std::size_t start = range.start;
  std::size_t end = range.end();
  edges_.prefetch(start);
  if (Node* after = edges_.take(end)) {
    end = after->range.end();
    edges_.prefetch(end);
    unlink(after);
    joined = after;
  }
  if (Node* before = edges_.take(start)) {
    unlink(before);
    start = before->range.start;
    if (joined != nullptr) joined->larger = std::exchange(unused_, joined);
    joined = before;
    edges_[end] = joined;
  } else {
    if (joined == nullptr) edges_[end] = joined = new_node();
    edges_[start] = joined;
  }
  joined->range = {start, end - start};
  link(joined);
}

std::optional<Range> FreeRanges::find_around(Range range) const {
  for (const std::size_t edge : {range.start, range.end()}) {
    if (Node* const* node = edges_.find(edge)) {
      return (*node)->range.contains(range) ? std::optional((*node)->range) : std::nullopt;
    }
  }
  for (const Range& around : at_least(range.size)) {
    if (around.contains(range)) return around;
  }
  return std::nullopt;
}

void FreeRanges::remove(Range range) {
  const std::size_t start = find_around(range).value_or(range).start;
  remove_front(edges_[start], range.end() - start);
  if (start < range.start) add({start, range.start - start});
}

std::optional<Range> FreeRanges::best_fit(std::size_t size) const {
  const Node* node = find_best_fit(size);
  return node == nullptr ? std::nullopt : std::optional(node->range);
}

/// The best fit, or if that is at the open end, a larger one if there is any.
inline FreeRanges::Node* FreeRanges::find_closed_fit(std::size_t size) const {
  Node* node = find_best_fit(size);
  if (node == nullptr || node->range.end() != open_end_) return node;
  Node* larger = find_best_fit(node->range.size + 1);
  return larger != nullptr ? larger : node;
}

[[gnu::flatten]] std::size_t FreeRanges::take_best_fit(std::size_t size) {
  Node* node = find_closed_fit(size);
  if (node == nullptr) return kNoFit;
  const std::size_t start = node->range.start;
  remove_front(node, size);
  return start;
}

std::size_t FreeRanges::take_back_of_best_fit(std::size_t size, std::size_t min_open) {
  const Node* node = find_closed_fit(size);
  if (node == nullptr || (node->range.end() == open_end_ && node->range.size < min_open))
    return kNoFit;
  const std::size_t start = node->range.end() - size;
  remove({start, size});
  return start;
}

std::vector<Range> FreeRanges::at_least(std::size_t size) const {
  std::vector<Range> ranges;
  const auto visit = [&](const auto& again, const Node* node) -> void {
    if (node == nullptr) return;
    again(again, node->smaller);
    if (node->range.size >= size) ranges.push_back(node->range);
    again(again, node->larger);
  };
  for (std::size_t bin = next_bin(bin_of(size)); bin < kBins; bin = next_bin(bin + 1)) {
    visit(visit, bins_[bin]);
  }
  return ranges;
}

bool FreeRanges::contains(Range range) const { return find_around(range).has_value(); }

}  // namespace keel
