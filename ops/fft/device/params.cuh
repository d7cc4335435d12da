// The kernel parameters that every block FFT has. They are given at each launch, so one compiled
// kernel serves every batch size, stride, padding, direction and scale.
#pragma once

#include "ops/common/complex.cuh"
#include "ops/common/divisor.cuh"
#include "ops/common/scalar.cuh"

namespace keel {

constexpr int kMaxBatchDimensions = 4;

/// A tensor in global memory. Sizes and strides count its elements, real or complex.
struct StridedTensor {
  void* data;
  long long batch_strides[kMaxBatchDimensions];  ///< The last is for the outermost dimension.
  int strides[2];                                ///< Along each transformed axis.
  /// Along each transformed axis. Past it an input reads as zero, and an output is not stored.
  unsigned sizes[2];
};

/// The shape of the batch, which maps an FFT's flat index to its place in a StridedTensor.
struct Batch {
  unsigned size;  ///< The number of FFTs.
  /// The sizes of all dimensions but the outermost, innermost first. Unused ones are 1.
  Divisor dimensions[kMaxBatchDimensions - 1];
  /// `dimensions[0]` may be rounded up, to align each block's stores. This is its true size.
  unsigned innermost_size;
};

/// The factors on a block FFT's input and output. Every kernel computes a forward FFT: an inverse
/// is a forward FFT between two conjugations, which are the signs here.
struct Scales {
  Scalar input_imag;  ///< 1 or -1, on the imaginary parts of a complex input.
  Scalar output_real;
  Scalar output_imag;
  Scalar edge_bins;  ///< A further factor on the DC and Nyquist bins of a one-sided spectrum.
};

/// Scales in the working precision.
template <typename Real>
struct RoundedScales {
  constexpr explicit RoundedScales(const Scales& scales)
      : input_imag(scales.input_imag.as<Real>()),
        output_real(scales.output_real.as<Real>()),
        output_imag(scales.output_imag.as<Real>()),
        edge_bins(scales.edge_bins.as<Real>()) {}

  /// Adding zero costs nothing, and makes every zero positive, whichever kernel has computed it.
  Complex<Real> on_output(Complex<Real> value) const {
    return {multiply_add(value.re, output_real, Real{0}),
            multiply_add(value.im, output_imag, Real{0})};
  }
  /// A real signal's DC and Nyquist bins are real, whatever the input or the rounding says.
  constexpr Complex<Real> on_edge_bin(Complex<Real> value) const {
    return {value.re * edge_bins, 0};
  }

  Real input_imag;
  Real output_real;
  Real output_imag;
  Real edge_bins;
};

struct FftParams {
  StridedTensor input;
  StridedTensor output;
  Batch batch;
  unsigned nyquist_bin;  ///< Of the one-sided spectrum, or zero if the length is odd.
  /// The bytes of one FFT's input if the whole input is dense, and otherwise zero.
  unsigned dense_input_bytes;
  unsigned prefetch_distance;  ///< A block prefetches the input of the one this many after it.
  Scales scales;
};

}  // namespace keel
