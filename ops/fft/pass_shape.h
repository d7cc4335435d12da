#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "ops/common/kind.h"
#include "ops/fft/device/radix.cuh"
#include "ops/fft/device/stage.cuh"
#include "ops/fft/fusion.h"

namespace keel {

/// The dimension whose elements are closest in memory.
enum class Innermost { first_axis, second_axis, batch };

/// How a pass finds its input or its output.
struct Access {
  Precision precision = Precision::float32;
  Innermost innermost = Innermost::first_axis;
  bool contiguous = true;  ///< The innermost dimension is an axis, and has a stride of one.
  bool centered = false;
  /// The FFTs whose elements alternate along that axis, as the channels of a pixel do.
  int interleaved = 1;

  bool operator==(const Access&) const = default;
};

/// How the transform along one axis is computed.
enum class Algorithm {
  direct,     ///< A Stockham FFT, in which real values count as complex ones.
  packed,     ///< Real values go in pairs through a complex FFT of half the length.
  bluestein,  ///< A convolution with a chirp, by two longer FFTs.
};

/// The radices of an FFT in order, followed by zeros. They decide every rounding in its result.
using Radices = std::array<std::uint8_t, kMaxRadices>;

/// What the passes before this one have done of a four-step FFT.
struct EarlierPasses {
  int length = 1;  ///< As `Twiddles::columns`.
  /// The twiddles are products of two factors, since a table of them all would be too large.
  bool factors_twiddles = false;

  bool operator==(const EarlierPasses&) const = default;
};

/// All that the block FFT of one pass over memory depends on. The batch, the strides, padding,
/// cropping, direction and scale are not among it.
struct PassShape {
  Kind kind = Kind::c2c;  ///< With a spectral functor, that of the forward FFT.
  /// In the order in which they are transformed, so real values are read along the first and
  /// written along the last. The second is zero unless the pass takes whole planes.
  std::array<int, 2> lengths{};
  Access input{};
  Access output{};
  Fusion fusion{};
  /// For each axis. Where there are none, the cost model chooses them with the threads.
  std::array<Radices, 2> radices{};
  EarlierPasses earlier{};

  int axes() const { return lengths[1] == 0 ? 1 : 2; }
  Precision precision() const { return working_precision(input.precision); }
  int real_axis() const { return writes_real(kind) ? axes() - 1 : 0; }
  Kind kind_of(int axis) const { return axis == real_axis() ? kind : Kind::c2c; }
  Algorithm algorithm(int axis) const;
  /// The length of the complex FFT that the algorithm runs along `axis`.
  int points(int axis) const;
  /// The lines along `axis` in each FFT.
  int lines(int axis) const;
  /// The values that one FFT has in shared memory, without padding.
  int values_per_fft() const;
  bool is_batch_innermost() const {
    return input.innermost == Innermost::batch || output.innermost == Innermost::batch;
  }

  /// A block's FFTs are a multiple of this many.
  int fft_multiple() const;

  std::size_t reserved_bytes() const {
    return std::size_t{fusion.reserved_shared_values} * complex_size(precision());
  }
  /// Why the algorithm has no place for the spectral functor that `fusion` asks for, or null.
  const char* why_no_spectral_functor() const;
  /// The most FFTs that a block with this much shared memory can take. It is zero if none fits, or
  /// if `why_no_spectral_functor` has a reason.
  int max_ffts_per_block(std::size_t shared_bytes) const;

  bool operator==(const PassShape&) const = default;
};

/// Such as "r2c_64x64". It is valid in a kernel's name. Shapes that differ in more than their
/// fusion differ in it.
std::string to_string(const PassShape& shape);
/// The same for a kernel's source. Lengths that Bluestein's algorithm pads alike differ only in
/// their tables. With one name they have one source, and so one compilation.
std::string source_name(PassShape shape);

/// The least that the caches move. A write to part of a sector makes them read the rest.
constexpr int kSectorBytes = 32;
constexpr int kAlignedValues = 8;
/// Enough for complex values in the working precision, which is what lies between two passes.
constexpr int kAlignedWideValues = 4;

/// Rounds a row of values up to whole sectors, unless it is so short that much would be wasted.
constexpr std::int64_t aligned_row(std::int64_t values, int unit = kAlignedValues) {
  return values < 4 * kAlignedValues ? values : values + (-values & (unit - 1));
}

/// The product of a length's prime factors that exceed `max_prime`.
std::int64_t rough_part(std::int64_t length, int max_prime = kMaxRadix);
/// Whether each prime factor is a radix of Keel's kernels.
inline bool is_smooth(std::int64_t length) { return rough_part(length) == 1; }

/// The fewest points for Bluestein's algorithm: the chirp must reach from each input to each
/// output.
constexpr std::int64_t bluestein_span(Kind kind, std::int64_t length) {
  return length + (is_onesided(kind) ? length / 2 : length - 1);
}

}  // namespace keel
