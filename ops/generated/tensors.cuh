// How generated functions read their operands and write their results.
#pragma once

#include "ops/generated/arithmetic.cuh"
#include "ops/generated/params.cuh"

namespace keel {

/// The arguments of a launch, as one call of a generated function sees them.
struct Memory {
  const GeneratedArguments& given;
  bool in_pairs;  ///< This is one of two calls, whose values should be moved together.
};

/// The index `even + odd`. A function gives it in this form if both calls for a pair have the same
/// `even`, which is then an even number, the same other indices and the same condition.
struct InPair {
  int even;
  int odd;
};

/// Two neighbouring elements, which one instruction can move.
template <typename Element>
struct alignas(2 * sizeof(Element)) Pair {
  Element even;
  Element odd;
};

template <typename Element>
struct Place {
  Element* address;  ///< Of the Pair, if `is_paired`.
  bool is_paired = false;
  int odd = 0;
};

/// A write that has not been made yet, so that it can still be joined with its neighbour's.
template <typename Element>
struct Write {
  bool happens;
  Place<Element> place;
  Element value;

  KEEL_INLINE void commit() const {
    if (happens) place.address[place.odd] = value;
  }
  KEEL_INLINE void commit_with(const Write& next) const {
    if (!place.is_paired) {
      commit();
      next.commit();
    } else if (happens) {
      *reinterpret_cast<Pair<Element>*>(place.address) = {value, next.value};
    }
  }
};

/// Stands for a stride that is given at the launch.
constexpr long long kLaunchStride = -1;

/// `GeneratedArguments::tensors[Slot]`. `Offset` is an integer type that can index all of it.
///
/// @tparam PairedDimension A dimension whose neighbours form aligned Pairs, or -1.
template <int Slot, typename Element, typename Offset, bool IsConjugated, int PairedDimension,
          long long... Strides>
struct GlobalTensor {
  /// Zero unless `exists`, and the indices may then be out of range.
  template <typename... Indices>
  KEEL_INLINE static auto read(Memory memory, bool exists, Indices... indices) {
    const Place<Element> place = locate(memory, indices...);
    if constexpr (PairedDimension >= 0) {
      if (place.is_paired) {
        // The two calls have this load in common.
        const auto pair = load_read_only(reinterpret_cast<Pair<Element>*>(place.address), exists);
        return computable(place.odd == 0 ? pair.even : pair.odd);
      }
    }
    const auto value = computable(load_read_only(place.address, exists));
    if constexpr (IsConjugated) {
      return conjugate(value);
    } else {
      return value;
    }
  }

  template <typename Value, typename... Indices>
  KEEL_INLINE static Write<Element> write(Memory memory, bool happens, Value value,
                                          Indices... indices) {
    return {happens, locate(memory, indices...), Element(value)};
  }

 private:
  template <typename... Indices>
  KEEL_INLINE static Place<Element> locate(Memory memory, Indices... indices) {
    const TensorArgument& tensor = memory.given.tensors[Slot];
    Place<Element> place{static_cast<Element*>(tensor.data)};
    Offset offset = 0;
    int dimension = 0;
    [[maybe_unused]] const auto add = [&](long long stride, auto index) KEEL_LAMBDA {
      const auto step =
          static_cast<Offset>(stride == kLaunchStride ? tensor.strides[dimension] : stride);
      if constexpr (!requires { index.odd; }) {
        offset += step * index;
      } else if (dimension == PairedDimension && memory.in_pairs) {
        offset += index.even;
        place.is_paired = true;
        place.odd = index.odd;
      } else {
        offset += step * (index.even + index.odd);
      }
      ++dimension;
    };
    (add(Strides, indices), ...);
    place.address += offset;
    return place;
  }
};

/// Makes a BlockFft's reads and writes from `Functions`, which has three generated functions:
///
///   Complex<Real> load(Memory, Coordinates);
///   Complex<Real> spectral(Memory, Coordinates, Complex<Real>);
///   void store(Memory, Coordinates, Complex<Real>, const auto& then);
///
/// The last calls `then` with its Writes. Each checks the coordinates against the sizes that it was
/// generated for. A real value is the real part of a complex one.
template <typename Real, typename Functions>
struct GeneratedAccess {
  using Value = Complex<Real>;
  using Given = const GeneratedArguments&;

  KEEL_INLINE static Value load(Given given, Coordinates at) {
    return Functions::load({given, false}, at);
  }
  KEEL_INLINE static Value load_pair(Given given, Coordinates even, Coordinates odd) {
    return {Functions::load({given, true}, even).re, Functions::load({given, true}, odd).re};
  }

  KEEL_INLINE static Value spectral(Given given, Coordinates at, Value bin) {
    return Functions::spectral({given, false}, at, bin);
  }

  KEEL_INLINE static void store(Given given, Coordinates at, Value value) {
    Functions::store({given, false}, at, value,
                     [](auto... writes) KEEL_LAMBDA { (writes.commit(), ...); });
  }
  KEEL_INLINE static void store_pair(Given given, Coordinates even, Coordinates odd, Value pair) {
    Functions::store({given, true}, even, {pair.re, 0}, [&](auto... first) KEEL_LAMBDA {
      Functions::store({given, true}, odd, {pair.im, 0},
                       [&](auto... second) KEEL_LAMBDA { (first.commit_with(second), ...); });
    });
  }
};

}  // namespace keel
