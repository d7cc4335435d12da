#include "ops/passes/pass_shape.h"

#include <algorithm>
#include <bit>

#include "ops/kernels/step.cuh"
#include "runtime/errors.h"
#include "runtime/units.h"

namespace keel {
namespace {

/// A block holds all its values in registers at once, and they may fill about half of those.
constexpr std::size_t kMostRegisterBytes = 136_KiB;
/// Each line needs a thread at least.
constexpr int kMostLines = 512;

/// There are four sizes to an octave, so that many lengths share one kernel.
int convolution_points(int length) {
  const unsigned least = 2 * length - 1;
  const unsigned eighth = std::bit_floor(least) / 8;
  for (const unsigned eighths : {9, 10, 12}) {
    if (eighths * eighth >= least) return static_cast<int>(eighths * eighth);
  }
  return static_cast<int>(16 * eighth);
}

std::string describe(const char* side, const Access& access, Innermost usual) {
  std::string text = access.centered ? "_centered" : "";
  if (access.precision != Precision::float32) text += concat('_', to_string(access.precision));
  if (access.innermost == Innermost::batch) return concat('_', side, text, "_across");
  if (access.innermost != usual) text += "_transposed";
  if (!access.contiguous) text += "_strided";
  return text.empty() ? text : concat('_', side, text);
}

std::string describe(const Split& split) {
  if (split.other_length == 0) return "";
  return concat(split.is_first ? "_before_" : "_after_", split.other_length,
                split.one_sided ? "_one_sided" : "");
}

std::string describe(Role role, Law law, int hop) {
  constexpr std::array kRoles{"",           "analysis_",    "spectrogram_", "spectrogram_gradient_",
                              "synthesis_", "convolution_", "cosine_1_",    "cosine_2_",
                              "cosine_3_",  "cosine_4_"};
  constexpr std::array kLaws{"", "magnitude_", "any_power_"};
  return concat(kRoles.at(static_cast<int>(role)), kLaws.at(static_cast<int>(law)),
                hop == 0 ? "" : concat("hop_", hop, '_'));
}

}  // namespace

bool is_smooth(long long length) {
  length >>= std::countr_zero(static_cast<unsigned long long>(length));
  for (int factor = 3; factor <= kLargestRadix && length > 1; factor += 2) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

Method Method::of(Kind kind, int length) {
  if (!is_smooth(length)) return {Name::bluestein, convolution_points(length)};
  if (is_one_sided(kind) && length % 2 == 0 && length > 2) return {Name::packed, length / 2};
  return {Name::direct, length};
}

int PassShape::lines(int axis) const {
  if (axes() == 1) return 1;
  const int other = 1 - axis;
  return is_one_sided(kind_of(other)) ? lengths.at(other) / 2 + 1 : lengths.at(other);
}

int PassShape::lane_values() const {
  return method(0).extent() * (axes() == 1 ? 1 : method(1).extent());
}

int PassShape::row_lanes() const {
  const int columns = split.other_length;
  return is_mirrored() ? static_cast<int>(aligned_row(columns / 2 + 1)) : columns;
}

Fusion PassShape::fusion() const {
  if (role == Role::transform) return {};
  return {.role = role,
          .complex = cuts_rows(role) && kind == Kind::complex_to_complex,
          .packed = method(0).name == Method::Name::packed,
          .law = law,
          .length = static_cast<unsigned>(lengths[0]),
          .hop = static_cast<unsigned>(hop)};
}

std::size_t PassShape::carried_values() const {
  if (!adds_frames(role)) return 0;
  const Fusion own = fusion();
  return divide_up(std::size_t{own.overlap() - 1} * own.hop * own.width(), 2);
}

int PassShape::most_lanes(std::size_t shared_bytes) const {
  const int most_lines = std::max(lines(0), lines(axes() - 1));
  if (most_lines > kMostLines || carried_bytes() > shared_bytes) return 0;
  // A sixteenth is kept for gaps.
  const std::size_t bytes =
      std::min((shared_bytes - carried_bytes()) / 17 * 16, kMostRegisterBytes);
  const auto lanes = static_cast<int>(bytes / complex_size(precision()) / lane_values());
  return std::min(lanes, kMostLines / most_lines);
}

std::string to_string(const PassShape& shape) {
  const auto usual = static_cast<Innermost>(shape.real_axis());
  return concat(describe(shape.role, shape.law, shape.hop), to_string(shape.kind), '_',
                shape.lengths[0], shape.axes() == 2 ? concat('x', shape.lengths[1]) : "",
                describe(shape.split), describe("in", shape.input, usual),
                describe("out", shape.output, usual));
}

}  // namespace keel
