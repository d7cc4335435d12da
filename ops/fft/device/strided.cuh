// The load and the store of strided tensors. Strides, zero padding, cropping, fftshift and dtype
// conversion all happen here, between global memory and registers.
#pragma once

#include "ops/fft/device/params.cuh"
#include "ops/fft/device/prefetch.cuh"
#include "ops/fft/device/stage.cuh"

namespace keel {

/// The elements of a row that belong to one line: all of them, or one column of a four-step matrix.
struct Column {
  unsigned first = 0;
  unsigned stride = 1;
  unsigned hermitian_length = 0;  ///< Of the whole spectrum, if the row holds one side of it.

  KEEL_INLINE unsigned element(unsigned index) const { return first + index * stride; }
  /// Whether the point is on the side that is not stored.
  KEEL_INLINE bool is_mirrored(unsigned point) const {
    return hermitian_length > 0 && 2 * element(point) > hermitian_length;
  }
  KEEL_INLINE unsigned stored_element(unsigned point) const {
    return is_mirrored(point) ? hermitian_length - element(point) : element(point);
  }
  /// Such a column has both points of each conjugate pair, and must store only one of them.
  KEEL_INLINE bool mirrors_itself() const { return first == 0 || 2 * first == stride; }
};

/// One line of a strided tensor. Past `size`, reads give zero and writes do nothing.
template <typename Stored, typename Real>
struct StridedLine {
  Format format;
  bool centered;
  Stored* data;
  int stride;
  unsigned size;
  Column column;

  KEEL_INLINE Complex<Real> read(unsigned point) const {
    if (format == Format::real) return {read_real(point), 0};
    if (format == Format::real_pairs) return {read_real(2 * point), read_real(2 * point + 1)};
    const unsigned at = column.stored_element(point);
    Complex<Stored> stored{};
    if (at < size) stored = reinterpret_cast<const Complex<Stored>*>(data)[offset(at)];
    const Complex<Real> value = widened<Real>(stored);
    return column.is_mirrored(point) ? conjugate(value) : value;
  }

  KEEL_INLINE void write(unsigned point, Complex<Real> value) const {
    if (format == Format::real) {
      write_real(point, value.re);
    } else if (format == Format::real_pairs) {
      write_real(2 * point, value.re);
      write_real(2 * point + 1, value.im);
    } else {
      const bool is_mirrored = column.is_mirrored(point);
      const unsigned at = column.stored_element(point);
      if (at >= size || (is_mirrored && column.mirrors_itself())) return;
      reinterpret_cast<Complex<Stored>*>(data)[offset(at)] = {
          Stored(value.re), Stored(is_mirrored ? -value.im : value.im)};
    }
  }

  /// Where `index` lies along an axis of `size` elements, after an fftshift if `centered`.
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

/// The element of `tensor` at which FFT number `fft` of the batch starts.
KEEL_INLINE long long batch_offset(const Batch& batch, const StridedTensor& tensor, unsigned fft) {
  long long offset = 0;
  KEEL_UNROLL
  for (int i = 0; i < kMaxBatchDimensions - 1; ++i) {
    const Divisor& size = batch.dimensions[i];
    if (size.value() == 1) break;
    offset += fft % size * tensor.batch_strides[i];
    fft = fft / size;
  }
  return offset + fft * tensor.batch_strides[kMaxBatchDimensions - 1];
}

KEEL_INLINE bool is_in_batch(const Batch& batch, unsigned fft) {
  const Divisor& rounded = batch.dimensions[0];
  return fft < batch.size && (rounded.value() == 1 || fft % rounded < batch.innermost_size);
}

/// A thread's FFT in the whole batch, where each block takes the next few.
template <typename Config>
KEEL_INLINE unsigned batch_index(Position at) {
  KEEL_CONSTEXPR unsigned ffts_per_block = Config::first_stage.ffts_per_block;
  return blockIdx.x * ffts_per_block + at.fft;
}

/// Calls `body` with a StridedLine, which is empty if `fft` or `line` is past the last.
template <typename Stored, typename Real, typename Body>
KEEL_INLINE void with_strided_line(const Batch& batch, const StridedTensor& tensor,
                                   const Stage& stage, const StageIo& io, unsigned fft,
                                   unsigned line, const Body& body) {
  using Line = StridedLine<Stored, Real>;
  const int axis = stage.axis;
  Column column;
  if (io.column_stride > 0) {
    column = {fft % stage.four_step_columns, io.column_stride,
              io.hermitian ? io.column_stride * stage.points : 0};
  }
  const unsigned lines = tensor.sizes[1 - axis];
  const bool exists = is_in_batch(batch, fft) && line < lines &&
                      (!io.hermitian || 2 * column.first <= io.column_stride);
  const unsigned size = exists ? tensor.sizes[axis] : 0;
  const long long start =
      batch_offset(batch, tensor, fft) - column.first +
      static_cast<long long>(Line::shifted(line, lines, io.centered && line < lines)) *
          tensor.strides[1 - axis];
  Stored* data = static_cast<Stored*>(tensor.data) + start * (io.format == Format::complex ? 2 : 1);
  if (!io.contiguous) {
    // Otherwise each point's address is rebuilt from the kernel's parameters, and reading those
    // waits for the loads that are already in flight.
    KEEL_OPAQUE_POINTER(data);
  }
  if (io.format == Format::real_pairs && io.contiguous && io.column_stride == 0 && size % 2 == 0 &&
      is_aligned_for_pairs(data)) {
    // Each pair is one vector access.
    body(Line{Format::complex, false, data, 1, size / 2, {}});
  } else {
    body(
        Line{io.format, io.centered, data, io.contiguous ? 1 : tensor.strides[axis], size, column});
  }
}

/// Loads from `params.input`. With `AsReals`, each point is one real element, whatever the FFT
/// takes, so that another load can build its points from those.
template <typename Config, bool AsReals = false>
struct StridedLoad {
  const FftParams& params;

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    KEEL_CONSTEXPR Stage stage = Config::first_stage;
    StageIo io = stage.in;
    if (AsReals) io.format = Format::real;
    with_strided_line<typename Config::Input, typename Config::Real>(
        params.batch, params.input, stage, io, batch_index<Config>(at), at.line, body);
  }

  /// Prefetches the input of a later block, if that block is full and the input is dense.
  KEEL_INLINE void prefetch(unsigned thread) const {
    KEEL_CONSTEXPR Stage stage = Config::first_stage;
    const unsigned later = blockIdx.x + params.prefetch_distance;
    if (later >= params.batch.size / stage.ffts_per_block) return;
    const unsigned bytes = params.dense_input_bytes * stage.ffts_per_block;
    prefetch_bytes(static_cast<const char*>(params.input.data) + 1ULL * later * bytes, bytes,
                   thread, stage.threads());
  }
};

/// Stores to `params.output`. With `AsReals`, a write stores only the value's real part.
template <typename Config, bool AsReals = false>
struct StridedStore {
  const FftParams& params;

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    KEEL_CONSTEXPR Stage stage = Config::last_stage;
    StageIo io = stage.out;
    if (AsReals) io.format = Format::real;
    with_strided_line<typename Config::Output, typename Config::Real>(
        params.batch, params.output, stage, io, batch_index<Config>(at), at.line, body);
  }
};

}  // namespace keel
