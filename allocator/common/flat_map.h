#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "allocator/common/huge_page_allocator.h"

namespace keel {

/// A hash table from addresses to values, in one array. Where std::unordered_map allocates a node
/// and follows two pointers, this reads one cache line. Any change invalidates pointers to values.
template <typename Value>
class FlatMap {
 public:
  /// Any number but the largest.
  using Key = std::uint64_t;

  std::size_t size() const { return size_; }

  const Value* find(Key key) const {
    const Entry& entry = entries_[place_of(key)];
    return entry.key == kNone ? nullptr : &entry.value;
  }
  Value* find(Key key) { return const_cast<Value*>(std::as_const(*this).find(key)); }

  /// Starts to load what a later call with this key will read.
  void prefetch(Key key) const { __builtin_prefetch(&entries_[home_of(key)], /*for_writing=*/1); }

  /// Adds a default value if there is none.
  Value& operator[](Key key) {
    if (size_ >= max_size_) grow();
    Entry& entry = entries_[place_of(key)];
    if (entry.key == kNone) ++size_;
    entry.key = key;
    return entry.value;
  }

  /// Removes a key's value and returns it, or a default one if there is none.
  Value take(Key key) {
    const std::size_t at = place_of(key);
    if (entries_[at].key == kNone) return {};
    Value value = std::exchange(entries_[at], {}).value;
    --size_;
    if (entries_[next(at)].key != kNone) close_gap(at);
    return value;
  }

  /// In no order. `action` must not change the table.
  template <typename Action>
  void for_each(Action action) const {
    for (const Entry& entry : entries_) {
      if (entry.key != kNone) action(entry.key, entry.value);
    }
  }

 private:
  static constexpr Key kNone = ~Key{0};
  static constexpr int kAlignmentBits = 9;
  static constexpr std::size_t kFirstCapacity = 64;
  static constexpr std::size_t kSmallBytes = 32 << 10U;

  struct Entry {
    Key key = kNone;
    Value value{};
  };
  using Entries = std::vector<Entry, HugePageAllocator<Entry>>;

  /// A collision costs a mispredicted branch, so a small table is kept nearly empty. In a large
  /// one, missing the cache costs more.
  static constexpr std::size_t max_size_for(std::size_t capacity) {
    return capacity / (capacity * sizeof(Entry) <= kSmallBytes ? 16 : 2);
  }

  /// The product spreads consecutive numbers evenly, which addresses are once their zeros are gone.
  std::size_t home_of(Key key) const {
    return std::rotr(key, kAlignmentBits) * 0x9E3779B97F4A7C15ULL >> shift_;
  }
  std::size_t next(std::size_t at) const { return (at + 1) & mask_; }

  std::size_t place_of(Key key) const {
    std::size_t at = home_of(key);
    while (entries_[at].key != key && entries_[at].key != kNone) at = next(at);
    return at;
  }

  /// Later entries move back, so that a search can stop at the first empty one.
  [[gnu::noinline]] void close_gap(std::size_t gap) {
    for (std::size_t at = next(gap); entries_[at].key != kNone; at = next(at)) {
      if (((at - home_of(entries_[at].key)) & mask_) < ((at - gap) & mask_)) continue;
      entries_[gap] = std::exchange(entries_[at], {});
      gap = at;
    }
  }

  [[gnu::noinline]] void grow() {
    auto old = std::exchange(entries_, Entries(2 * entries_.size()));
    mask_ = entries_.size() - 1;
    --shift_;
    max_size_ = max_size_for(entries_.size());
    for (Entry& entry : old) {
      if (entry.key != kNone) entries_[place_of(entry.key)] = std::move(entry);
    }
  }

  Entries entries_ = Entries(kFirstCapacity);
  std::size_t mask_ = kFirstCapacity - 1;
  int shift_ = std::countl_zero(kFirstCapacity - 1);
  std::size_t size_ = 0;
  std::size_t max_size_ = max_size_for(kFirstCapacity);
};

}  // namespace keel
