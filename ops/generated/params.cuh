// What the planner of a generated FFT, its kernel and its generated functions share.
#pragma once

#include "ops/fft/device/params.cuh"

namespace keel {

constexpr int kMaxGeneratedTensors = 10;
constexpr int kMaxGeneratedRank = 6;
constexpr int kMaxGeneratedSizes = 16;

/// An operand or a result. Its strides count its elements.
struct TensorArgument {
  void* data;
  long long strides[kMaxGeneratedRank];
};

/// What generated functions are given at each launch.
struct GeneratedArguments {
  /// The operands, and then the results. The last place is for the spectrum between two launches.
  TensorArgument tensors[kMaxGeneratedTensors + 1];
  int sizes[kMaxGeneratedSizes];  ///< Those that are dynamic.
  int bins;                       ///< Of that spectrum.
};

/// One value of a transform's input, spectrum or output. It may be past the end of an axis.
struct Coordinates {
  int batch[kMaxBatchDimensions];  ///< From the innermost.
  int axis[2];
  /// Where real values go in pairs, `axis` is that of the first, and this is 1 for the second.
  int odd;
  /// False past the end of the batch. `batch` is then that of the first FFT, so it can be read.
  bool writes;
};

/// What a generated kernel is compiled for, besides its functions.
struct GeneratedConstants {
  int batch_rank = 0;
  /// The spectrum is two-sided, though an R2C computes it and a C2R takes it.
  bool mirrors = false;
};

struct GeneratedParams {
  FftParams fft;  ///< Only its batch, its Nyquist bin and its scales are used.
  /// With two transforms: on the first one's output, and on the second one's input.
  Scales spectrum;
  GeneratedArguments arguments;
};

enum class GeneratedFunction { load, spectral, store };

/// A launch that applies one function to a dense matrix of lines, and transforms nothing.
struct PointwiseParams {
  static constexpr unsigned kThreads = 256;
  static constexpr unsigned kValuesPerThread = 4;

  GeneratedFunction function;
  void* values;
  bool is_real;
  bool is_batch_innermost;
  Divisor innermost_size;
  unsigned long long count;
  Batch batch;  ///< With all of its dimensions.
  GeneratedArguments arguments;
};

}  // namespace keel
