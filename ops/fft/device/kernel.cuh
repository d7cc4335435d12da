#pragma once

#include "ops/fft/device/block_fft.cuh"
#include "ops/fft/device/strided.cuh"

namespace keel {

/// One pass of a plain FFT, from one strided tensor to another.
template <typename Config>
struct FftKernel {
  using Params = FftParams;
  using Value = Complex<typename Config::Real>;

  KEEL_INLINE static void run(const Params& params, const Value* tables, Value* shared) {
    BlockFft<Config>{params, tables, shared}.run(StridedLoad<Config>{params},
                                                 StridedStore<Config>{params});
  }
};

}  // namespace keel
