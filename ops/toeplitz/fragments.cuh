// A thread's parts of the matrices in `mma.m16n8k16`. See "Matrix Fragments for mma.m16n8k16 with
// floating point type" in the PTX manual.
//
// The left matrix has a segment in each row, and the right one is a piece of the Toeplitz matrix.
// A lane has the rows `group` and `group + 8` of the left matrix and of the sums. The order of the
// other two indices is free, and is chosen to give the lane a vector of a chunk in each:
//
//   its samples in step 0 or 1 are        8 * member + 4 * step + (0 to 3)
//   its sums in column block 0 to 3 are   8 * member + 2 * block + (0 or 1)
#pragma once

namespace keel {

constexpr int kWarpSize = 32;

struct Lane {
  int index = static_cast<int>(threadIdx.x % kWarpSize);
  int group = index / 4;
  int member = index % 4;
};

/// Pairs of 16-bit values, with the first in the low half.
template <int Count>
struct alignas(Count * sizeof(unsigned)) Pairs {
  unsigned words[Count];
};

template <typename Element>
KEEL_INLINE unsigned pair_of(Element first, Element second) {
  return first.bits | static_cast<unsigned>(second.bits) << 16;
}

}  // namespace keel
