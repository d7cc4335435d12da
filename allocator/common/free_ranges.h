#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "allocator/common/flat_map.h"
#include "runtime/range.h"

namespace keel {

/// A set of offsets, kept as ranges that neither overlap nor touch.
///
/// A best fit and an `add` take constant time, or logarithmic in the number of ranges of nearly the
/// same size. The answers depend on the set alone, not on how it came about, so a program that
/// repeats itself gets the same places again.
class FreeRanges {
 public:
  static constexpr std::size_t kNoFit = ~std::size_t{0};

  FreeRanges() = default;
  FreeRanges(const FreeRanges&) = delete;
  FreeRanges& operator=(const FreeRanges&) = delete;

  /// The range must not be in the set.
  void add(Range range);
  /// The range must be in the set. Unless it starts or ends one of the set's, all larger ones are
  /// searched.
  void remove(Range range);
  /// The smallest range of at least this size, the lowest such.
  std::optional<Range> best_fit(std::size_t size) const;
  /// Removes `size` offsets from the front of that range, and returns the first, or kNoFit.
  std::size_t take_best_fit(std::size_t size);
  /// The same from its back. A range at the open end is taken only if it is `min_open` long.
  std::size_t take_back_of_best_fit(std::size_t size, std::size_t min_open);
  /// A range that ends here can be extended, so `take_best_fit` leaves it for a larger one.
  void set_open_end(std::size_t offset) { open_end_ = offset; }
  /// The ranges of at least this size, smallest first.
  std::vector<Range> at_least(std::size_t size) const;
  /// Whether all of it is in the set. That searches as `remove` does.
  bool contains(Range range) const;

 private:
  /// Each bin is a treap, in the order of size and then start.
  struct Node {
    Range range;
    Node* smaller = nullptr;
    Node* larger = nullptr;
    std::size_t bin = 0;

    bool precedes(const Node& other) const;
    std::uint64_t priority() const;
  };

  /// Sixteen for each power of two.
  static constexpr unsigned kBinBits = 4;
  static constexpr std::size_t kBins = 48 << kBinBits;
  static constexpr std::size_t kWordBits = 64;

  static std::size_t bin_of(std::size_t size);
  /// The first bin from this one on that has a range, or kBins. The last bin is always empty.
  std::size_t next_bin(std::size_t bin) const;
  Node* find_best_fit(std::size_t size) const;
  Node* find_closed_fit(std::size_t size) const;
  /// The range that has these offsets, if one does.
  std::optional<Range> find_around(Range range) const;
  void remove_front(Node* node, std::size_t size);
  void make_node();
  Node* new_node();
  void link(Node* node);
  void unlink(Node* node);

  /// Each range under its start and its end. Ranges do not touch, so no offset is both.
  FlatMap<Node*> edges_;
  std::size_t open_end_ = 0;
  std::uint64_t filled_words_ = 0;  ///< A bit for each word below that is not zero.
  std::array<std::uint64_t, kBins / kWordBits> filled_bins_{};
  std::array<Node*, kBins> bins_{};
  std::deque<Node> nodes_;
  Node* unused_ = nullptr;  ///< A list through `larger`.
};

}  // namespace keel
