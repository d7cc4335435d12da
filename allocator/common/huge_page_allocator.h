#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>

#include "runtime/units.h"

namespace keel {

/// Host memory for a table that is read at random. On small pages, a large one would miss the TLB
/// at nearly every read, which is expensive in a virtual machine.
template <typename Value>
struct HugePageAllocator {
  using value_type = Value;

  Value* allocate(std::size_t count) {
    void* start = operator new(count * sizeof(Value), alignment(count));
    if (is_huge(count)) madvise(start, count * sizeof(Value), MADV_HUGEPAGE);  // Only a hint.
    return static_cast<Value*>(start);
  }
  void deallocate(Value* start, std::size_t count) { operator delete(start, alignment(count)); }
  bool operator==(const HugePageAllocator&) const = default;

 private:
  static constexpr std::size_t kHugePage = 2_MiB;
  static constexpr std::size_t kCacheLine = 64;

  static bool is_huge(std::size_t count) { return count * sizeof(Value) >= kHugePage; }
  static std::align_val_t alignment(std::size_t count) {
    return std::align_val_t{is_huge(count) ? kHugePage : kCacheLine};
  }
};

}  // namespace keel
