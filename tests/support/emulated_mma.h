// `multiply_accumulate` of ops/jit/prelude.cuh, with the fragments that the PTX manual gives for
// `mma.m16n8k16`.
#pragma once

#include <array>

#include "tests/support/emulated_block.h"

namespace keel {

/// It waits for the warp by the block's barrier. So warps that call it a different number of times
/// must not meet at a `__syncthreads` afterwards.
template <typename Element>
void multiply_accumulate(float (&sums)[4], const unsigned (&left)[4], const unsigned (&right)[2]) {
  struct Matrices {
    float left[16][16];
    float right[16][8];
  };
  static std::array<Matrices, 32> of_warps;
  Matrices& matrices = of_warps.at(emulator::threadIdx.x / 32);
  const unsigned group = emulator::threadIdx.x % 32 / 4;
  const unsigned member = emulator::threadIdx.x % 4;
  const auto element = [](const unsigned* words, unsigned i) {
    Element found;
    found.bits = words[i / 2] >> (i % 2 * 16);
    return static_cast<float>(found);
  };

  for (unsigned i = 0; i < 8; ++i) {
    matrices.left[group + i / 2 % 2 * 8][2 * member + i % 2 + i / 4 * 8] = element(left, i);
  }
  for (unsigned i = 0; i < 4; ++i) {
    matrices.right[2 * member + i % 2 + i / 2 * 8][group] = element(right, i);
  }
  emulator::barrier();
  for (unsigned i = 0; i < 4; ++i) {
    for (unsigned k = 0; k < 16; ++k) {
      sums[i] += matrices.left[group + i / 2 * 8][k] * matrices.right[k][2 * member + i % 2];
    }
  }
  emulator::barrier();
}

}  // namespace keel
