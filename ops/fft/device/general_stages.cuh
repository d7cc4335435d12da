// The stages of a general kernel that call no functor. All general kernels share this code.
#pragma once

#include "ops/fft/device/butterfly.cuh"
#include "ops/fft/device/conjugate_pair.cuh"
#include "ops/fft/device/factors.cuh"
#include "ops/fft/device/general_layout.cuh"

namespace keel {

template <typename Real>
struct GeneralStageRunner {
  using Value = Complex<Real>;

  const GeneralLayout& layout;
  const GeneralStage& stage;
  const Value* tables;
  Value* shared;

  /// Calls `body` with the quotients of each of this thread's tasks.
  template <typename Body>
  KEEL_INLINE void for_each_task(const Body& body) const {
    KEEL_NO_UNROLL
    for (unsigned task = threadIdx.x; task < stage.tasks; task += layout.threads) {
      body(stage.digits(task));
    }
  }

  template <int Radix>
  KEEL_INLINE void butterflies() const {
    for_each_task([&](const DigitSplitter::Quotients& task) KEEL_LAMBDA {
      Value* const first = shared + task.dot(stage.address);
      const unsigned stride = stage.stride;
      const unsigned column = column_of(task.last());
      Value values[Radix];
      KEEL_UNROLL
      for (unsigned r = 0; r < Radix; ++r) values[r] = first[r * stride];
      twiddled_butterfly<Radix>(values, stage.is_twiddled, [&](unsigned bit) KEEL_LAMBDA {
        const ButterflyTwiddles<Real> twiddles{tables, stage.twiddles, stage.sub_length,
                                               task.dot(stage.item), column};
        return twiddles.power(bit, [](const Value* from) KEEL_LAMBDA { return *from; });
      });
      KEEL_UNROLL
      for (unsigned r = 0; r < Radix; ++r) first[r * stride] = values[r];
    });
  }

  /// Replaces points k and `points` - k of a line by what `body` makes of their ConjugatePair.
  template <typename Body>
  KEEL_INLINE void with_pair(const RoundedScales<Real>& scales, Value* line, unsigned k,
                             const Body& body) const {
    const bool has_bins = stage.op == StageOp::c2r_pre;
    const unsigned mirror = layout.bins.points - k;
    Value& low_place = line[has_bins ? layout.natural(k) : layout.bins(k)];
    Value& high_place = line[has_bins ? layout.natural(mirror) : layout.bins(mirror)];
    Value low = low_place;
    Value high = k == 0 && !has_bins ? low : high_place;
    body(ConjugatePair<Real>{scales, tables[stage.twiddles.start + k], k == 0, low, high});
    low_place = low;
    high_place = high;
  }

  KEEL_INLINE void run(const RoundedScales<Real>& scales) const {
    if (stage.op == StageOp::butterfly) {
      KEEL_DISPATCH(butterflies, stage.radix, kMaxRadix);
    } else if (stage.op == StageOp::bluestein) {
      for_each_task([&](const DigitSplitter::Quotients& task) KEEL_LAMBDA {
        const unsigned bin = task.dot(stage.item);
        Value& value = shared[task.dot(stage.address) + layout.bins(bin)];
        value = conjugate(value * tables[stage.twiddles.start + bin]);
      });
    } else {
      for_each_task([&](const DigitSplitter::Quotients& task) KEEL_LAMBDA {
        with_pair(scales, shared + task.dot(stage.address), task.dot(stage.item),
                  [&](const ConjugatePair<Real>& pair) KEEL_LAMBDA {
                    stage.op == StageOp::c2r_pre ? pair.c2r_pre() : pair.r2c_post();
                  });
      });
    }
  }

 private:
  KEEL_INLINE unsigned column_of(unsigned line) const {
    if (stage.twiddles.columns == 1) return 0;
    return reinterpret_cast<const unsigned*>(shared + layout.columns)[line];
  }
};

/// Runs the stages from `first` up to `last`, between barriers. All threads of a block must call
/// it.
template <typename Real>
KEEL_NO_INLINE void run_general_stages(const GeneralLayout* layout, unsigned first, unsigned last,
                                       RoundedScales<Real> scales, const Complex<Real>* tables,
                                       Complex<Real>* shared) {
  KEEL_ASSUME_SHARED(layout);
  KEEL_ASSUME_SHARED(shared);
  KEEL_OPAQUE_POINTER(tables);
  KEEL_NO_UNROLL
  for (unsigned i = first; i < last; ++i) {
    __syncthreads();
    GeneralStageRunner<Real>{*layout, layout->stages[i], tables, shared}.run(scales);
  }
  __syncthreads();
}

}  // namespace keel
