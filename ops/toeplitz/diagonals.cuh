// A filter's taps in shared memory, as the fragments of its Toeplitz matrix.
#pragma once

#include "ops/toeplitz/fragments.cuh"
#include "ops/toeplitz/params.cuh"

namespace keel {

/// A lane's fragments of one square of the matrix. Those of its 2 steps and 4 column blocks lie on
/// only 6 diagonals.
template <int Terms>
struct Diagonals {
  static constexpr int kCount = 6;

  KEEL_INLINE const Pairs<2>& at(int term, int step, int block) const {
    return fragments[term][block + 2 - 2 * step];
  }

  Pairs<2> fragments[Terms][kCount];
};

/// An entry is a fragment: a tap and the three before it. A group is the entries of 8 taps in a
/// row. Its four pairs are in four planes, so that a warp reads neighbours and has no bank
/// conflict.
///
/// A float32 tap is the sum of two bfloat16 terms, which have a table each. They keep 16 of its 24
/// significant bits.
template <typename Element, typename Tap>
class DiagonalTable {
 public:
  static constexpr int kTerms = sizeof(Tap) == sizeof(float) ? 2 : 1;

  KEEL_INLINE DiagonalTable(const ToeplitzParams& params, Pairs<4>* memory)
      : params_(params), memory_(memory) {}

  /// All the block's threads call it.
  KEEL_INLINE void fill(const Tap* filter) const {
    const int first = params_.shift - Params::kChunk * params_.chunks_after - kLead;
    KEEL_NO_UNROLL
    for (auto group = static_cast<int>(threadIdx.x); group < params_.tap_groups;
         group += Params::kThreads) {
      float rest[kGroup + kHistory];
      KEEL_UNROLL
      for (int i = 0; i < kGroup + kHistory; ++i) {
        rest[i] = read_tap(filter, first + kGroup * group - kHistory + i);
      }
      KEEL_UNROLL
      for (int term = 0; term < kTerms; ++term) write_term(term, group, rest);
    }
  }

  /// For results whose chunk is `distance` after that of the samples.
  KEEL_INLINE Diagonals<kTerms> read(int distance) const {
    const Lane lane;
    const int group = (distance + params_.chunks_after) * 4 + lane.group / 2 + 3 - lane.member;
    Diagonals<kTerms> found;
    KEEL_UNROLL
    for (int term = 0; term < kTerms; ++term) {
      KEEL_UNROLL
      for (int i = 0; i < found.kCount; ++i) {
        const Pairs<4>* const entries = &entry_pair(term, group + i / kPlanes, i % kPlanes);
        found.fragments[term][i] = reinterpret_cast<const Pairs<2>*>(entries)[lane.group % 2];
      }
    }
    return found;
  }

 private:
  using Params = ToeplitzParams;

  static constexpr int kGroup = 8;
  static constexpr int kPlanes = kGroup / 2;
  static constexpr int kHistory = 3;
  /// How far a square's first entry, that of its last four samples, is before its main diagonal.
  static constexpr int kLead = Params::kChunk - 4;

  KEEL_INLINE Pairs<4>& entry_pair(int term, int group, int plane) const {
    return memory_[(term * kPlanes + plane) * params_.tap_groups + group];
  }

  KEEL_INLINE float read_tap(const Tap* filter, int index) const {
    const auto size = static_cast<int>(params_.taps.sizes[0]);
    const int stored = params_.reverses_taps ? size - 1 - index : index;
    return static_cast<float>(load_read_only(filter + stored, 0 <= index && index < size));
  }

  /// Leaves in `rest` what the rounding has lost.
  KEEL_INLINE void write_term(int term, int group, float (&rest)[kGroup + kHistory]) const {
    Element rounded[kGroup + kHistory];
    KEEL_UNROLL
    for (int i = 0; i < kGroup + kHistory; ++i) {
      rounded[i] = Element(rest[i]);
      rest[i] -= static_cast<float>(rounded[i]);
    }
    KEEL_UNROLL
    for (int plane = 0; plane < kPlanes; ++plane) {
      const Element* const tap = rounded + kHistory + 2 * plane;
      entry_pair(term, group, plane) = {pair_of(tap[0], tap[-1]), pair_of(tap[-2], tap[-3]),
                                        pair_of(tap[1], tap[0]), pair_of(tap[-1], tap[-2])};
    }
  }

  const Params& params_;
  Pairs<4>* memory_;
};

}  // namespace keel
