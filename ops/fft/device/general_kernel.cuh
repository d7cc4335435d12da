// The frame of a general kernel. There is one for each working precision, with every operator's
// code in it, since each kernel of a module would get its own copy of all the butterflies.
#pragma once

#include "ops/fft/device/general_fft.cuh"

namespace keel {

/// The block's copy of the layout, which functors reach through their Config as they would a
/// constant.
__shared__ uint4 general_layout_words[sizeof(GeneralLayout) / sizeof(uint4)];
KEEL_INLINE const GeneralLayout& general_layout() {
  return *reinterpret_cast<const GeneralLayout*>(general_layout_words);
}

/// float16 or bfloat16, as the layout says. See `with_stored_type`.
template <Precision GeneralLayout::*Tensor>
struct Any16Bits {
  static bool is_narrow() { return general_layout().*Tensor != Precision::float32; }

  Any16Bits() = default;
  explicit Any16Bits(float value) : bits(is_half() ? float16(value).bits : bfloat16(value).bits) {}
  explicit operator float() const { return is_half() ? as<float16>() : as<bfloat16>(); }

  unsigned short bits;

 private:
  static bool is_half() { return general_layout().*Tensor == Precision::float16; }

  template <typename Stored>
  float as() const {
    Stored value;
    value.bits = bits;
    return static_cast<float>(value);
  }
};

template <typename Real>
struct GeneralTypes {
  using Input = Real;
  using Output = Real;
};
template <>
struct GeneralTypes<float> {
  using Input = Any16Bits<&GeneralLayout::input>;
  using Output = Any16Bits<&GeneralLayout::output>;
};

template <typename RealType, typename Constants>
struct GeneralConfig : GeneralTypes<RealType> {
  using Real = RealType;

  KEEL_INLINE static const GeneralLayout& layout() { return general_layout(); }
  KEEL_INLINE static const Stage& first_stage() { return layout().first_stage; }
  KEEL_INLINE static const Stage& last_stage() { return layout().last_stage; }
  KEEL_INLINE static unsigned threads() { return layout().threads; }
  KEEL_INLINE static const Constants& constants() {
    return *reinterpret_cast<const Constants*>(layout().constants);
  }
};

/// Its specializations are generated. Each derives from an operator's kernel.
template <unsigned Entry>
struct GeneralEntry;

/// `params` has the entry's `Params`, and the tables follow `layout`.
template <typename Real, unsigned... Entries>
KEEL_INLINE void run_general_kernel(const GeneralParams& params, const GeneralLayout* layout) {
  KEEL_NO_UNROLL
  for (unsigned i = threadIdx.x; i < sizeof(GeneralLayout) / sizeof(uint4); i += blockDim.x) {
    general_layout_words[i] = reinterpret_cast<const uint4*>(layout)[i];
  }
  __syncthreads();
  const auto run = [&]<typename Entry>(Entry /*entry*/) KEEL_LAMBDA {
    static_assert(sizeof(typename Entry::Params) <= sizeof(GeneralParams));
    Entry::run(*reinterpret_cast<const typename Entry::Params*>(params.bytes),
               reinterpret_cast<const Complex<Real>*>(layout + 1),
               dynamic_shared_memory<Complex<Real>>());
    return true;
  };
  const unsigned entry = general_layout().entry;
  static_cast<void>(((entry == Entries && run(GeneralEntry<Entries>{})) || ...));
}

}  // namespace keel
