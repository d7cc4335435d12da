// How a line gets from memory to registers and back. Strides, padding, cropping, centring and the
// conversion of types all happen here, on the way.
#pragma once

#include "arguments.cuh"
#include "complex.cuh"
#include "step.cuh"

namespace keel {

/// The elements of a row that a line has: all, or one column's.
struct Column {
  unsigned first = 0;
  unsigned spacing = 1;
  unsigned mirror_length = 0;  ///< Of the whole spectrum, if the row holds half of it.

  KEEL_INLINE unsigned element(unsigned index) const { return first + index * spacing; }
  KEEL_INLINE bool is_image(unsigned point) const {
    return mirror_length > 0 && 2 * element(point) > mirror_length;
  }
  KEEL_INLINE unsigned folded(unsigned point) const {
    return is_image(point) ? mirror_length - element(point) : element(point);
  }
  /// Such a column has both halves, so only one of them is to be written.
  KEEL_INLINE bool is_own_image() const { return first == 0 || 2 * first == spacing; }
};

/// One line of the input or the output. Past `size` its row reads as zero and ignores writes.
template <typename Stored, typename Real>
struct MemoryLine {
  Place place;
  bool centered;
  Stored* data;
  int stride;
  unsigned size;
  Column column;

  KEEL_INLINE Complex<Real> read(unsigned point) const {
    if (place == Place::real) return {read_real(point), 0};
    if (place == Place::pairs) return {read_real(2 * point), read_real(2 * point + 1)};
    const unsigned at = column.folded(point);
    Complex<Stored> stored{};
    if (at < size) stored = reinterpret_cast<const Complex<Stored>*>(data)[offset(at)];
    const Complex<Real> value = widened<Real>(stored);
    return column.is_image(point) ? conjugate(value) : value;
  }

  KEEL_INLINE void write(unsigned point, Complex<Real> value) const {
    if (place == Place::real) {
      write_real(point, value.re);
    } else if (place == Place::pairs) {
      write_real(2 * point, value.re);
      write_real(2 * point + 1, value.im);
    } else {
      const bool is_image = column.is_image(point);
      const unsigned at = column.folded(point);
      if (at >= size || (is_image && column.is_own_image())) return;
      reinterpret_cast<Complex<Stored>*>(data)[offset(at)] = {
          Stored(value.re), Stored(is_image ? -value.im : value.im)};
    }
  }

  /// Where `index` is along an axis of `size` elements.
  KEEL_INLINE static unsigned shifted(unsigned index, unsigned size, bool centered) {
    if (!centered) return index;
    const unsigned moved = index + size / 2;
    return moved < size ? moved : moved - size;
  }

 private:
  KEEL_INLINE long long offset(unsigned element) const {
    return static_cast<long long>(static_cast<int>(shifted(element, size, centered))) * stride;
  }
  KEEL_INLINE Real read_real(unsigned index) const {
    Stored value{};
    if (column.element(index) < size) value = data[offset(column.element(index))];
    return static_cast<Real>(value);
  }
  KEEL_INLINE void write_real(unsigned index, Real value) const {
    if (column.element(index) < size) data[offset(column.element(index))] = Stored(value);
  }
};

template <typename Stored>
KEEL_INLINE bool is_aligned_for_pairs(const Stored* data) {
  return reinterpret_cast<unsigned long long>(data) % sizeof(Complex<Stored>) == 0;
}

KEEL_INLINE long long lane_offset(const Addressing& addressing, const Side& side, unsigned lane) {
  long long offset = 0;
  KEEL_UNROLL
  for (int i = 0; i < kMostBatchDimensions - 1; ++i) {
    const Divisor& size = addressing.batch_sizes[i];
    if (size.value() == 1) break;
    offset += lane % size * side.batch_strides[i];
    lane = lane / size;
  }
  return offset + lane * side.batch_strides[kMostBatchDimensions - 1];
}

KEEL_INLINE bool lane_exists(const Addressing& addressing, unsigned lane) {
  const Divisor& rounded = addressing.batch_sizes[0];
  return lane < addressing.lanes &&
         (rounded.value() == 1 || lane % rounded < addressing.innermost_lanes);
}

/// Calls `body` with the line at `line` in `lane`, which is empty if either is past the last.
template <typename Stored, typename Real, typename Body>
KEEL_INLINE void with_memory_line(const Addressing& addressing, const Side& side, const Step& step,
                                  const End& end, unsigned lane, unsigned line, const Body& body) {
  using Line = MemoryLine<Stored, Real>;
  const int axis = step.axis;
  Column column;
  if (end.spacing > 0) {
    column = {lane % step.row_lanes, end.spacing, end.mirrored ? end.spacing * step.points : 0};
  }
  const unsigned lines = side.sizes[1 - axis];
  const bool exists = lane_exists(addressing, lane) && line < lines &&
                      (!end.mirrored || 2 * column.first <= end.spacing);
  const unsigned size = exists ? side.sizes[axis] : 0;
  const long long start =
      lane_offset(addressing, side, lane) - column.first +
      static_cast<long long>(Line::shifted(line, lines, end.centered && line < lines)) *
          side.strides[1 - axis];
  Stored* const data =
      static_cast<Stored*>(side.data) + start * (end.place == Place::complex ? 2 : 1);
  if (end.place == Place::pairs && end.contiguous && end.spacing == 0 && size % 2 == 0 &&
      is_aligned_for_pairs(data)) {
    body(Line{Place::complex, false, data, 1, size / 2, {}});
  } else {
    body(
        Line{end.place, end.centered, data, end.contiguous ? 1 : side.strides[axis], size, column});
  }
}

}  // namespace keel
