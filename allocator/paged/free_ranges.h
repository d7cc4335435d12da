#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace keel {

/// A set of offsets, kept as ranges that neither overlap nor touch.
class FreeRanges {
 public:
  /// Sizes by start.
  const std::map<std::size_t, std::size_t>& ranges() const { return by_start_; }

  /// The range must not be in the set.
  void add(std::size_t start, std::size_t size);
  /// The range must be in the set.
  void remove(std::size_t start, std::size_t size);
  /// Removes `size` offsets from the front of the smallest range that has them, the lowest such.
  std::optional<std::size_t> take_best_fit(std::size_t size);

 private:
  using Iterator = std::map<std::size_t, std::size_t>::iterator;

  void insert(std::size_t start, std::size_t size);
  void erase(Iterator range);
  /// Changes a range without allocating. It must keep its place among the others.
  void reshape(Iterator range, std::size_t start, std::size_t size);

  std::map<std::size_t, std::size_t> by_start_;
  std::set<std::pair<std::size_t, std::size_t>> by_size_;
};

}  // namespace keel
