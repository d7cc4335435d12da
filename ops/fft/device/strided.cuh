// The load and the store of strided tensors. Strides, zero padding, cropping, fftshift and dtype
// conversion all happen here, between global memory and registers.
#pragma once

#include "ops/fft/device/affine_line.cuh"
#include "ops/fft/device/params.cuh"
#include "ops/fft/device/prefetch.cuh"
#include "ops/fft/device/stage.cuh"
#include "ops/fft/device/stored.cuh"

namespace keel {

/// Where `index` lies along an axis of `size` elements, after an fftshift if `centered`.
KEEL_INLINE unsigned shifted(unsigned index, unsigned size, bool centered) {
  if (!centered) return index;
  const unsigned moved = index + size / 2;
  return moved < size ? moved : moved - size;
}

/// One line of a strided tensor. Past `size`, reads give zero and writes do nothing.
template <typename Stored, typename Real>
struct StridedLine {
  Format format;
  bool centered;
  Stored* data;
  int stride;
  unsigned size;
  bool is_whole = false;  ///< No access is past `size`, so none is checked.

  KEEL_INLINE Complex<Real> read(unsigned point) const {
    if (format == Format::real) return {read_real(point), 0};
    if (format == Format::real_pairs) return {read_real(2 * point), read_real(2 * point + 1)};
    Complex<Stored> stored{};
    if (has(point)) stored = reinterpret_cast<const Complex<Stored>*>(data)[offset(point)];
    return widened<Real>(stored);
  }

  KEEL_INLINE void write(unsigned point, Complex<Real> value) const {
    if (format == Format::real) {
      write_real(point, value.re);
    } else if (format == Format::real_pairs) {
      write_real(2 * point, value.re);
      write_real(2 * point + 1, value.im);
    } else if (has(point)) {
      reinterpret_cast<Complex<Stored>*>(data)[offset(point)] = {Stored(value.re),
                                                                 Stored(value.im)};
    }
  }

  KEEL_INLINE void prefetch(unsigned point) const {
    const unsigned element = format == Format::real_pairs ? 2 * point : point;
    if (element < size)
      KEEL_PREFETCH(reinterpret_cast<const char*>(data + offset(element) *
                                                             (format == Format::complex ? 2 : 1)));
  }

  KEEL_INLINE bool is_affine() const { return !centered; }
  KEEL_INLINE AffineLine<Stored> affine() const {
    if (format == Format::complex) return {data, 2LL * stride, 1, true, size, size};
    if (format == Format::real) return {data, stride, 0, false, size, 0};
    return {data, 2LL * stride, stride, false, (size + 1) / 2, size / 2};
  }

 private:
  KEEL_INLINE bool has(unsigned element) const { return is_whole || element < size; }

  KEEL_INLINE long long offset(unsigned element) const {
    return static_cast<long long>(static_cast<int>(shifted(element, size, centered))) * stride;
  }
  KEEL_INLINE Real read_real(unsigned index) const {
    Stored value{};
    if (has(index)) value = data[offset(index)];
    return static_cast<Real>(value);
  }
  KEEL_INLINE void write_real(unsigned index, Real value) const {
    if (has(index)) data[offset(index)] = Stored(value);
  }
};

/// Complex values in the working precision that all exist, such as a spectrum that a plan has made.
template <typename Value>
struct DenseLine {
  Value* values;

  KEEL_INLINE Value read(unsigned point) const { return values[point]; }
  KEEL_INLINE void write(unsigned point, Value value) const { values[point] = value; }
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
  KEEL_CONSTEXPR unsigned ffts_per_block = Config::first_stage().ffts_per_block;
  return blockIdx.x * ffts_per_block + at.fft;
}

/// What a functor gives `with_strided_line` as its `reach`, if it accesses only the first `points`.
/// A general kernel would only grow by the further code.
template <typename Config>
KEEL_INLINE unsigned reach_of(unsigned points) {
  constexpr bool is_general = requires { Config::layout(); };
  return is_general ? 0 : points;
}

/// Calls `body` with a StridedLine, which is empty if `fft` or `line` is past the last. Unless
/// `reach` is zero, `body` accesses no point from there on, and a line that long is not checked.
template <typename Given, typename Real, typename Body>
KEEL_INLINE void with_strided_line(const Batch& batch, const StridedTensor& tensor, int axis,
                                   const StageIo& io, unsigned fft, unsigned line, unsigned reach,
                                   const Body& body) {
  // Indexing the kernel's parameters by a variable would copy them to the stack.
  const auto along = [axis](const auto& both) KEEL_LAMBDA { return axis == 0 ? both[0] : both[1]; };
  const auto across = [axis](const auto& both)
                          KEEL_LAMBDA { return axis == 0 ? both[1] : both[0]; };
  const unsigned lines = across(tensor.sizes);
  const unsigned size = is_in_batch(batch, fft) && line < lines ? along(tensor.sizes) : 0;
  const long long start =
      batch_offset(batch, tensor, fft) +
      static_cast<long long>(shifted(line, lines, io.centered && line < lines)) *
          across(tensor.strides);
  with_stored_type<Given>([&]<typename Stored>(Stored* /*type*/) KEEL_LAMBDA {
    using Line = StridedLine<Stored, Real>;
    Stored* data =
        static_cast<Stored*>(tensor.data) + start * (io.format == Format::complex ? 2 : 1);
    if (!io.contiguous) {
      // Otherwise each point's address is rebuilt from the kernel's parameters, and reading those
      // waits for the loads that are already in flight.
      KEEL_OPAQUE_POINTER(data);
    }
    const int stride = io.contiguous ? 1 : along(tensor.strides);
    // Then each pair is one vector access.
    const bool has_aligned_pairs = io.format == Format::real_pairs && io.contiguous &&
                                   size % 2 == 0 && is_aligned_for_pairs(data);
    const bool is_vector = has_aligned_pairs || (io.format == Format::complex && !io.centered);
    const unsigned points = has_aligned_pairs ? size / 2 : size;
    if (reach != 0 && points >= reach && (is_vector || io.format == Format::real)) {
      const Format format = io.format == Format::real ? Format::real : Format::complex;
      body(Line{format, io.centered, data, stride, points, true});
    } else if (is_vector) {
      body(Line{Format::complex, false, data, stride, points});
    } else {
      body(Line{io.format, io.centered, data, stride, size});
    }
  });
}

/// Prefetches a cache line at each point of the FFT that is `later` after the block's first. That
/// has the points of its neighbours too.
template <typename Config, typename Load>
KEEL_INLINE void prefetch_side_by_side(const Load& load, unsigned later, unsigned thread) {
  load.with_line({later, 0, 0}, [&](const auto& line) KEEL_LAMBDA {
    KEEL_CONSTEXPR Stage stage = Config::first_stage();
    KEEL_UNROLL
    for (unsigned first = 0; first < stage.points; first += stage.threads()) {
      if (first + thread < stage.points) line.prefetch(first + thread);
    }
  });
}

/// Loads from `params.input`. With `AsReals`, each point is one real element, whatever the FFT
/// takes, so that another load can build its points from those.
template <typename Config, bool AsReals = false>
struct StridedLoad {
  const FftParams& params;

  template <typename Body>
  KEEL_INLINE void with_line(Position at, const Body& body) const {
    KEEL_CONSTEXPR Stage stage = Config::first_stage();
    StageIo io = stage.in;
    if (AsReals) io.format = Format::real;
    with_strided_line<typename Config::Input, typename Config::Real>(
        params.batch, params.input, stage.axis, io, batch_index<Config>(at), at.line,
        AsReals ? 0 : reach_of<Config>(stage.reach(stage.in, StageOp::c2r_pre)), body);
  }

  /// Prefetches the input of a later block, if its FFTs lie side by side or are dense.
  KEEL_INLINE void prefetch(unsigned thread) const {
    KEEL_CONSTEXPR Stage stage = Config::first_stage();
    const unsigned later = blockIdx.x + params.prefetch_distance;
    if KEEL_CONSTEXPR (stage.mapping == ThreadMapping::ffts) {
      return prefetch_side_by_side<Config>(*this, params.prefetch_distance * stage.ffts_per_block,
                                           thread);
    }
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
    KEEL_CONSTEXPR Stage stage = Config::last_stage();
    StageIo io = stage.out;
    if (AsReals) io.format = Format::real;
    with_strided_line<typename Config::Output, typename Config::Real>(
        params.batch, params.output, stage.axis, io, batch_index<Config>(at), at.line,
        AsReals ? 0 : reach_of<Config>(stage.reach(stage.out, StageOp::r2c_post)), body);
  }
};

}  // namespace keel
