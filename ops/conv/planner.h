// Plans a convolution as two launches of one kernel: for the filters' spectra, and for the signal.
// Where neither a block nor a cluster holds a segment, each is a launch for each pass.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ops/conv/params.cuh"
#include "ops/fft/pass_shape.h"
#include "ops/fft/problem.h"
#include "ops/jit/target.h"
#include "ops/plan/planned.h"
#include "ops/plan/program.h"

namespace keel {

/// Result t is the sum over j of taps[j] * signal[start + t - j], or for a correlation of
/// conj(taps[j]) * signal[start + t + j]. The signal is zero beyond its ends. No size is zero.
struct ConvProblem {
  bool is_complex = false;
  bool correlates = false;
  Precision input = Precision::float32;
  Precision filter = Precision::float32;  ///< The input's precision, or the working one.
  Precision output = Precision::float32;

  std::int64_t samples = 0;
  std::int64_t taps = 0;
  std::int64_t start = 0;
  std::int64_t count = 0;

  /// From the innermost. The operand strides are the filters'. The elements of a row are neighbours
  /// in memory, and the output is dense.
  std::vector<Dimension> rows{};
};

/// Identifies a convolution's kernel. See KernelSpec.
struct ConvKernelSpec {
  using Params = ConvParams;
  static constexpr bool kHasGeneralVariant = true;

  /// `points` is a power of two. With `delays`, the kernel has a delay line of that length.
  ConvKernelSpec(bool is_complex, int points, Precision input, Precision output, int delays = 0);

  std::string name() const;
  Kernel build(Target target) const;
  bool operator==(const ConvKernelSpec&) const = default;

  PassShape shape;
  int delays;
};

struct ConvProgram {
  Program program;  ///< Its input is the signal, and its one operand the filters.
  /// A long filter may be partitioned. Unless a delay line sums the partitions,
  /// the output has one more dimension of this size, outermost and in the working precision, which
  /// the caller sums.
  std::int64_t partitions = 1;
  double nanoseconds_per_row = 0;  ///< An estimate, for a short filter that many rows share.
};

/// Null if a kernel can index the rows with 32 bits.
const char* why_too_long(const ConvProblem& problem);

/// Unsupported also where plain FFTs would be faster.
Planned<ConvProgram> plan_conv(const ConvProblem& problem, Target target);

/// The length of the plain FFTs that compute an unsupported convolution. Each length brings its own
/// kernels, so once the signal is longer than the filter it depends on the filter alone.
std::int64_t unfused_fft_length(std::int64_t samples, std::int64_t taps);

}  // namespace keel
