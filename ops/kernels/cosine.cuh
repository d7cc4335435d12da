// The cosine transforms of n values, as orders and phases around a Fourier transform.
//
// Type 1 is the real transform of the even extension. Types 2 and 3 are Makhoul's: the even values
// and then the odd ones backwards, through a real transform of length n. Type 4 takes the same
// order, with the odd ones negated, through a complex one.
#pragma once

#include "arguments.cuh"
#include "complex.cuh"
#include "memory.cuh"

namespace keel {

/// A pair of type 3's results, from the points that hold its even value and its odd one. It is
/// conjugated, as they are.
template <typename Real>
KEEL_INLINE Complex<Real> interleaved(unsigned pair, const Complex<Real>* even,
                                      const Complex<Real>* odd, Real edge_gain) {
  const unsigned part = pair % 2;
  const Real sign = part == 0 ? 1 : -1;
  return {reinterpret_cast<const Real*>(even)[part] * (pair == 0 ? edge_gain : sign),
          reinterpret_cast<const Real*>(odd)[1 - part] * sign};
}

template <typename Stored, typename Real>
struct CosineLine {
  const Fusion& fusion;
  const MemoryLine<Stored, Real>& line;  ///< Of real values.
  const Complex<Real>* phases;
  Real edge_gain;

  KEEL_INLINE Complex<Real> read(unsigned point) const {
    if (fusion.role == Role::cosine_3) {
      if (2 * point > fusion.length) return {};
      const Complex<Real> bin{get(point), -get(fusion.length - point)};
      return bin * conjugate(phases[point]);
    }
    if (fusion.packed) return {get(place_of(2 * point)), get(place_of(2 * point + 1))};
    if (point >= fusion.length) return {};
    const Real value = get(place_of(point));
    return fusion.role == Role::cosine_4 ? phases[point] * value : Complex<Real>{value, 0};
  }

  KEEL_INLINE void write(unsigned point, Complex<Real> value) const {
    if (fusion.role == Role::cosine_3 && fusion.packed) {
      set(place_of(2 * point), value.re);
      set(place_of(2 * point + 1), value.im);
    } else if (fusion.role == Role::cosine_3) {
      if (point < fusion.length) set(place_of(point), value.re);
    } else if (fusion.role == Role::cosine_4) {
      if (point < fusion.length) set(point, (value * phases[fusion.length + point]).re);
    } else if (fusion.role == Role::cosine_1) {
      set(point, value.re);
    } else if (2 * point <= fusion.length) {
      const Complex<Real> turned = value * phases[point];
      set(point, turned.re);
      if (2 * point < fusion.length) set(fusion.length - point, -turned.im);
    }
  }

 private:
  /// Of the value that is the transform's sample `index`.
  KEEL_INLINE unsigned place_of(unsigned index) const {
    const unsigned n = fusion.length;
    if (fusion.role == Role::cosine_1) return 2 * index <= n ? index : n - index;
    return 2 * index < n ? 2 * index : 2 * (n - index) - 1;
  }

  KEEL_INLINE Real weighted(unsigned index, Real value) const {
    const bool is_edge =
        index == 0 || (fusion.role == Role::cosine_1 && 2 * index == fusion.length);
    return is_edge ? value * edge_gain : value;
  }
  KEEL_INLINE Real get(unsigned index) const { return weighted(index, line.read(index).re); }
  KEEL_INLINE void set(unsigned index, Real value) const {
    line.write(index, {weighted(index, value), 0});
  }
};

}  // namespace keel
