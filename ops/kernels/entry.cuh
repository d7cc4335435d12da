// What NVRTC compiles. It is given the KEEL_ macros that are used here and not defined. The tests'
// emulator stands in for this file alone.
#pragma once

#define KEEL_FIXED constexpr
#define KEEL_INLINE __forceinline__
#define KEEL_LAMBDA __attribute__((always_inline))
#define KEEL_UNROLL _Pragma("unroll")
#define KEEL_UNROLL_SOME _Pragma("unroll 16")
#define KEEL_ROLLED _Pragma("unroll 1")
#define KEEL_BUTTERFLY(radix, values) butterfly<radix>(values)
#define KEEL_PREFETCH(address) asm volatile("prefetch.global.L2 [%0];" : : "l"(address))

#include "step_runner.cuh"

namespace keel {

using float32 = float;
using float64 = double;

struct float16 {
  float16() = default;
  explicit float16(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  explicit operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
  unsigned short bits;
};

struct bfloat16 {
  bfloat16() = default;
  explicit bfloat16(float value) { asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  explicit operator float() const { return __uint_as_float(static_cast<unsigned>(bits) << 16); }
  unsigned short bits;
};

using Real = KEEL_REAL;
constexpr Step kSteps[] = {KEEL_STEPS};

template <int Index>
struct GivenStep {
  static constexpr Step step = kSteps[Index];
};

template <int Index = 0>
KEEL_INLINE void run_steps(const Addressing& addressing, const Gains<Real>& gains,
                           const Complex<Real>* tables, Complex<Real>* shared, unsigned round) {
  constexpr Step step = kSteps[Index];
  unsigned thread = threadIdx.x;
  Complex<Real> values[step.values()];
  if constexpr (adds_frames(step.fusion.role)) {
    // Otherwise the compiler keeps a thread's roots, window and addresses from one round or one
    // direction for the next, and then spills them.
    asm volatile("" : "+r"(thread));
    // Left unset in a thread that sits the step out, they would hold registers through every round.
    KEEL_UNROLL
    for (Complex<Real>& value : values) value = {};
  }
  __builtin_assume(thread < KEEL_THREADS);
  const StepRunner<GivenStep<Index>, KEEL_INPUT, KEEL_OUTPUT, Real> runner{
      addressing, gains, tables, shared, values, blockIdx.x, thread, round};
  if constexpr (step.waits_to_read()) __syncthreads();
  runner.read();
  if constexpr (step.waits_to_write()) __syncthreads();
  runner.write();
  if (runner.ends_early()) return;
  if constexpr (Index + 1 < sizeof(kSteps) / sizeof(Step)) {
    run_steps<Index + 1>(addressing, gains, tables, shared, round);
  }
}

extern "C" __global__ void __launch_bounds__(KEEL_THREADS, KEEL_BLOCKS)
    KEEL_NAME(const Addressing addressing, const Gains<Real> gains,
              const Complex<Real>* __restrict__ tables) {
  extern __shared__ Complex<Real> shared[];
  if constexpr (adds_frames(kSteps[0].fusion.role)) {
    for (unsigned round = 0; round < addressing.cutting.rounds; ++round) {
      run_steps(addressing, gains, tables, shared, round);
    }
  } else {
    run_steps(addressing, gains, tables, shared, 0);
  }
}

}  // namespace keel
