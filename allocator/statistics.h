#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "runtime/units.h"

namespace keel {

/// The division that PyTorch's statistics make.
enum class SizeClass { small, large };

constexpr SizeClass size_class(std::size_t size) {
  return size <= 1_MiB ? SizeClass::small : SizeClass::large;
}

struct Counter {
  std::int64_t current = 0;
  std::int64_t peak = 0;
  std::int64_t added = 0;
  std::int64_t removed = 0;

  void change(std::int64_t amount) {
    current += amount;
    peak = std::max(peak, current);
    (amount > 0 ? added : removed) += std::max(amount, -amount);
  }
};

/// One quantity, in all and for each size class.
struct Counters {
  Counter all;
  Counter small;
  Counter large;

  void change(SizeClass size_class, std::int64_t amount) {
    all.change(amount);
    (size_class == SizeClass::small ? small : large).change(amount);
  }
  void add(SizeClass size_class, std::size_t amount) {
    change(size_class, static_cast<std::int64_t>(amount));
  }
  void remove(SizeClass size_class, std::size_t amount) {
    change(size_class, -static_cast<std::int64_t>(amount));
  }
  std::size_t current() const { return static_cast<std::size_t>(all.current); }
};

/// One device's figures. In bytes, requested <= allocated <= active <= reserved.
struct Statistics {
  /// Blocks that have not been freed: their number, the bytes asked for, and those rounded up.
  Counters allocations, requested_bytes, allocated_bytes;
  /// The same, with the freed blocks that still wait for a recorded stream.
  Counters active_blocks, active_bytes;
  /// What is held from the driver. A page counts once, however many addresses it has.
  Counters pages, reserved_bytes;
  /// Pages that are partly used, and their unused bytes, which `empty_cache` cannot return.
  Counters split_pages, split_bytes;

  struct Totals {
    std::int64_t maps = 0;
    std::int64_t unmaps = 0;
    std::int64_t device_waits = 0;
    std::int64_t retries = 0;
    std::int64_t out_of_memory_errors = 0;
  } totals;

  void reset_peaks() {
    for_each_counter([](Counter& counter) { counter.peak = counter.current; });
  }

  void reset_totals() {
    for_each_counter([](Counter& counter) { counter.added = counter.removed = 0; });
    totals = {};
  }

 private:
  template <typename Action>
  void for_each_counter(Action action) {
    for (Counters* counters :
         {&allocations, &requested_bytes, &allocated_bytes, &active_blocks, &active_bytes, &pages,
          &reserved_bytes, &split_pages, &split_bytes}) {
      action(counters->all);
      action(counters->small);
      action(counters->large);
    }
  }
};

}  // namespace keel
