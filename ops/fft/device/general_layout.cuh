// The description of a block FFT that a general kernel reads at run time.
//
// It has the stages of the specialized kernel, but keeps each line in shared memory from its load
// to its store, and computes every butterfly in place. So any number of threads can take a stage's
// butterflies in turn. In place, an FFT leaves its bins in digit-reversed order, and an inverse FFT
// with the radices reversed brings them back.
#pragma once

#include "ops/common/divisor.cuh"
#include "ops/common/precision.cuh"
#include "ops/fft/device/radix.cuh"
#include "ops/fft/device/stage.cuh"

namespace keel {

/// Splits indices below 2^15 into mixed-radix digits. Any sum of multiples of the digits is also
/// one of the quotients by their place values, and those are cheaper to find.
struct DigitSplitter {
  using Weights = unsigned[kMaxRadices];

  struct Quotients {
    constexpr unsigned dot(const Weights& weights) const {
      unsigned sum = 0;
      for (int i = 0; i < kMaxRadices; ++i) sum += values[i] * weights[i];
      return sum;
    }
    /// The most significant digit.
    constexpr unsigned last() const { return values[kMaxRadices - 1]; }

    unsigned values[kMaxRadices];
  };

  static constexpr unsigned reciprocal(unsigned divisor) { return (1U << 31) / divisor + 1; }
  static constexpr unsigned quotient(unsigned index, unsigned reciprocal) {
    return static_cast<unsigned>(1ULL * (2 * index) * reciprocal >> 32);
  }

  constexpr Quotients operator()(unsigned index) const {
    Quotients quotients{{index}};
    for (int i = 1; i < kMaxRadices; ++i) quotients.values[i] = quotient(index, reciprocals[i - 1]);
    return quotients;
  }

  unsigned reciprocals[kMaxRadices - 1];
};

/// Where a load leaves the points of a line in shared memory. It skips `pad` values after each
/// period, against bank conflicts.
struct NaturalOrder {
  constexpr unsigned operator()(unsigned point) const {
    return point + DigitSplitter::quotient(point, period_reciprocal) * pad;
  }

  unsigned period_reciprocal;
  unsigned pad;
};

/// Where they lie after an FFT.
struct PointOrder {
  constexpr unsigned operator()(unsigned point) const {
    return point == points ? nyquist : digits(point).dot(weights);
  }

  DigitSplitter digits;
  DigitSplitter::Weights weights;
  unsigned points;
  unsigned nyquist;  ///< The place of the further bin that a one-sided spectrum has.
};

/// One step between two barriers. Its *tasks* are the items of all the block's lines.
struct GeneralStage {
  StageOp op;  ///< Here, only `butterfly` has butterflies.
  unsigned radix;
  unsigned sub_length;
  unsigned tasks;
  Twiddles twiddles;  ///< Without butterflies, it starts at `Stage::factors`.
  bool is_twiddled;
  unsigned stride;       ///< Between the points of a butterfly.
  DigitSplitter digits;  ///< Of a task. The last is its line.
  DigitSplitter::Weights address;
  DigitSplitter::Weights item;  ///< A butterfly's twiddle, or else the task's bin.
};

/// How the threads share out the load or the store.
struct GeneralIo {
  constexpr Position position(unsigned thread) const {
    const unsigned rest = thread / side_by_side;
    return {rest / ranks * side_by_side.value() + thread % side_by_side, 0, rest % ranks};
  }

  Divisor side_by_side;  ///< The FFTs that neighbouring threads differ in.
  Divisor ranks;         ///< The threads of a line.
  Divisor items;         ///< Of the stage that the specialized kernel has here.
  unsigned points;       ///< That it moves.
  unsigned padding;      ///< The first of those that is padding at every length.
};

/// Room for any operator's `Params`.
struct alignas(16) GeneralParams {
  unsigned char bytes[512];
};

struct alignas(16) GeneralLayout {
  static constexpr int kMaxStages = 2 * kMaxRadices + 1;

  /// As the functors see them.
  Stage first_stage;
  Stage last_stage;
  unsigned threads;
  unsigned entry;  ///< Which operator's code the kernel runs.
  Precision input;
  Precision output;
  alignas(8) unsigned char constants[128];  ///< The operator's.

  GeneralIo load;
  GeneralIo store;
  NaturalOrder natural;
  PointOrder bins;
  PointOrder results;
  unsigned columns;  ///< Where each line's twiddle column is kept in shared memory, in values.

  unsigned stage_count;
  unsigned spectral_stage;  ///< The one that calls the spectral functor, or else `stage_count`.
  GeneralStage stages[kMaxStages];
};

}  // namespace keel
