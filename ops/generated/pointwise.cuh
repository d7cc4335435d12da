// Applies one generated function to whole lines in memory, for a transform that runs apart from it.
#pragma once

#include "ops/generated/kernel.cuh"

namespace keel {

/// `Access` is a GeneratedAccess.
template <typename Real, typename Access>
struct PointwiseKernel {
  using Params = PointwiseParams;
  using Value = Complex<Real>;

  KEEL_INLINE static void run(const Params& params) {
    const GeneratedArguments& given = params.arguments;
    if (params.function == GeneratedFunction::load) {
      apply</*Reads=*/false, /*Writes=*/true>(
          params, [&](Coordinates at, Value) KEEL_LAMBDA { return Access::load(given, at); });
    } else if (params.function == GeneratedFunction::spectral) {
      apply</*Reads=*/true, /*Writes=*/true>(params, [&](Coordinates at, Value bin) KEEL_LAMBDA {
        return Access::spectral(given, at, bin);
      });
    } else {
      apply</*Reads=*/true, /*Writes=*/false>(params, [&](Coordinates at, Value value) KEEL_LAMBDA {
        Access::store(given, at, value);
        return value;
      });
    }
  }

 private:
  static constexpr unsigned kCount = Params::kValuesPerThread;

  /// A thread reads all its values before it writes any, so that the reads overlap.
  template <bool Reads, bool Writes, typename Function>
  KEEL_INLINE static void apply(const Params& params, const Function& function) {
    const unsigned long long first = 1ULL * blockIdx.x * kCount * Params::kThreads + threadIdx.x;
    const auto index = [&](unsigned i) KEEL_LAMBDA { return first + 1ULL * i * Params::kThreads; };
    // Only the first takes a division of 64 bits.
    const Divisor& size = params.innermost_size;
    const auto first_row = static_cast<unsigned>(first / size.value());
    const auto first_column = static_cast<unsigned>(first % size.value());

    Value values[kCount] = {};
    KEEL_UNROLL
    for (unsigned i = 0; i < kCount; ++i) {
      if (Reads && index(i) < params.count) values[i] = read(params, index(i));
    }
    KEEL_UNROLL
    for (unsigned i = 0; i < kCount; ++i) {
      const unsigned place = first_column + i * Params::kThreads;
      const unsigned row = first_row + place / size;
      const unsigned column = place % size;
      Coordinates at =
          first_point(params.batch, kMaxBatchDimensions, params.is_batch_innermost ? column : row,
                      index(i) < params.count);
      at.axis[0] = static_cast<int>(params.is_batch_innermost ? row : column);
      values[i] = function(at, values[i]);
    }
    KEEL_UNROLL
    for (unsigned i = 0; i < kCount; ++i) {
      if (Writes && index(i) < params.count) write(params, index(i), values[i]);
    }
  }

  KEEL_INLINE static Value read(const Params& params, unsigned long long index) {
    if (params.is_real) return {static_cast<const Real*>(params.values)[index], 0};
    return static_cast<const Value*>(params.values)[index];
  }

  KEEL_INLINE static void write(const Params& params, unsigned long long index, Value value) {
    if (params.is_real) {
      static_cast<Real*>(params.values)[index] = value.re;
    } else {
      static_cast<Value*>(params.values)[index] = value;
    }
  }
};

}  // namespace keel
