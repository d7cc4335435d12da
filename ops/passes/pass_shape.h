#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "ops/kernels/fusion.cuh"
#include "ops/kind.h"

namespace keel {

/// The dimension whose elements are closest in memory.
enum class Innermost { first_axis, second_axis, batch };

/// How a pass finds its input or its output.
struct Access {
  Precision precision = Precision::float32;
  Innermost innermost = Innermost::first_axis;
  bool contiguous = true;  ///< The innermost dimension is an axis, and has a stride of one.
  bool centered = false;

  bool operator==(const Access&) const = default;
};

/// How the transform along one axis is done.
struct Method {
  enum class Name {
    direct,     ///< Real values, if any, count as complex ones.
    packed,     ///< Real values go in pairs through a transform of half the length.
    bluestein,  ///< A convolution, by two transforms of at least twice the length.
  };

  static Method of(Kind kind, int length);

  Name name;
  int points;  ///< Of the complex transform.

  /// The most values that a line has at any time.
  int extent() const { return name == Name::packed ? points + 1 : points; }
};

/// A pass's part in the transform of a row that is too long for a block. Each lane is then a column
/// of that row, taken as a matrix.
struct Split {
  int other_length = 0;  ///< That of the other pass, or zero if the row is not split.
  bool is_first = false;
  bool one_sided = false;  ///< The whole transform is.

  bool operator==(const Split&) const = default;
};

/// All that one pass's kernel and tables depend on. The batch, the strides, padding, cropping,
/// direction and scale are not among it.
struct PassShape {
  Kind kind = Kind::complex_to_complex;
  /// In the order in which they are transformed, so real values are read along the first and
  /// written along the last. The second is zero unless it takes whole planes.
  std::array<int, 2> lengths{};
  Access input;
  Access output;
  Split split{};
  /// One that goes there and back has the kind of the way there. A convolution's length is in
  /// points.
  Role role = Role::transform;
  Law law = Law::square;
  int hop = 0;  ///< Only where frames are added.

  int axes() const { return lengths[1] == 0 ? 1 : 2; }
  Precision precision() const { return working_precision(input.precision); }
  int real_axis() const { return writes_real(kind) ? axes() - 1 : 0; }
  Kind kind_of(int axis) const { return axis == real_axis() ? kind : Kind::complex_to_complex; }
  Method method(int axis) const { return Method::of(kind_of(axis), lengths.at(axis)); }
  /// The lines along `axis` in each lane.
  int lines(int axis) const;
  /// The values that a lane has in shared memory, without gaps.
  int lane_values() const;
  bool is_across_lanes() const {
    return input.innermost == Innermost::batch || output.innermost == Innermost::batch;
  }

  bool is_split() const { return split.other_length > 0; }
  /// Whether the long row that it reads or writes is a half spectrum. Half of the columns then
  /// stand for all.
  bool is_mirrored() const { return split.one_sided && !is_one_sided(kind); }
  /// The lanes that it takes from each long row.
  int row_lanes() const;

  Fusion fusion() const;
  /// The values that a block keeps in shared memory from one round to the next.
  std::size_t carried_values() const;
  std::size_t carried_bytes() const { return carried_values() * complex_size(precision()); }

  /// The most lanes that a block with this much shared memory can take. It may be none.
  int most_lanes(std::size_t shared_bytes) const;

  bool operator==(const PassShape&) const = default;
};

/// Such as "real_to_half_64x64". It is a valid name for a kernel. Two shapes differ in it.
std::string to_string(const PassShape& shape);

/// The least that the caches move. A write to part of a sector makes them read the rest.
constexpr int kSectorBytes = 32;
constexpr int kAlignedValues = 8;

/// Rounds a row of values up to whole sectors, unless it is so short that much would be wasted.
constexpr std::int64_t aligned_row(std::int64_t values) {
  return values < 4 * kAlignedValues ? values : values + (-values & (kAlignedValues - 1));
}

/// Whether each prime factor is a radix of Keel's kernels.
bool is_smooth(long long length);

}  // namespace keel
