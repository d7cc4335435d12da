#include "ops/fft/pass_shape.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "ops/fft/device/stage.cuh"
#include "runtime/errors.h"
#include "runtime/units.h"

namespace keel {
namespace {

/// A block holds all its values in registers at once, and they may fill about half of those.
constexpr std::size_t kMaxRegisterBytes = 136_KiB;
/// Each line needs a thread at least.
constexpr int kMaxLines = 512;

/// There are four sizes to an octave, so that many lengths share one kernel.
int bluestein_points(Kind kind, int length) {
  const auto minimum = static_cast<unsigned>(bluestein_span(kind, length));
  const unsigned eighth = std::bit_floor(minimum) / 8;
  for (const unsigned eighths : {8, 9, 10, 12}) {
    if (eighths * eighth >= minimum) return static_cast<int>(eighths * eighth);
  }
  return static_cast<int>(16 * eighth);
}

std::string describe(const char* side, const Access& access, Innermost usual) {
  std::string text = access.centered ? "_centered" : "";
  if (access.precision != Precision::float32) text += concat('_', to_string(access.precision));
  if (access.innermost == Innermost::batch) return concat('_', side, text, "_across");
  if (access.innermost != usual) text += "_transposed";
  if (access.interleaved > 1) {
    text += concat("_interleaved_", access.interleaved);
  } else if (!access.contiguous) {
    text += "_strided";
  }
  return text.empty() ? text : concat('_', side, text);
}

}  // namespace

std::int64_t rough_part(std::int64_t length, int max_prime) {
  length >>= std::countr_zero(static_cast<unsigned long long>(length));
  for (int factor = 3; factor <= max_prime && length > 1; factor += 2) {
    while (length % factor == 0) length /= factor;
  }
  return length;
}

Algorithm PassShape::algorithm(int axis) const {
  const int length = lengths.at(axis);
  if (!is_smooth(length)) return Algorithm::bluestein;
  const bool packs = is_onesided(kind_of(axis)) && length % 2 == 0 && length > 2;
  return packs ? Algorithm::packed : Algorithm::direct;
}

int PassShape::points(int axis) const {
  const Algorithm chosen = algorithm(axis);
  if (chosen == Algorithm::bluestein) return bluestein_points(kind_of(axis), lengths.at(axis));
  return chosen == Algorithm::packed ? lengths.at(axis) / 2 : lengths.at(axis);
}

int PassShape::lines(int axis) const {
  if (axes() == 1) return 1;
  const int other = 1 - axis;
  return is_onesided(kind_of(other)) ? lengths.at(other) / 2 + 1 : lengths.at(other);
}

int PassShape::values_per_fft() const {
  int values = 1;
  for (int axis = 0; axis < axes(); ++axis) {
    // A packed line grows by its Nyquist bin.
    values *= points(axis) + (algorithm(axis) == Algorithm::packed ? 1 : 0);
  }
  return values;
}

int PassShape::fft_multiple() const {
  return std::lcm(input.interleaved, output.interleaved) * (fusion.has_two_halves ? 2 : 1);
}

/// A spectral functor needs each bin once, between two FFTs of its own.
const char* PassShape::why_no_spectral_functor() const {
  if (!fusion.spectral) return nullptr;
  if (axes() != 1) return "a fused forward and inverse FFT has only one dimension";
  if (writes_real(kind)) return "a fused forward and inverse FFT cannot start with a C2R";
  if (!is_smooth(lengths[0])) return "its length has a large prime factor";
  if (kind == Kind::r2c && algorithm(0) != Algorithm::packed) {
    return "a fused R2C and C2R need an even length from 4";
  }
  return nullptr;
}

int PassShape::max_ffts_per_block(std::size_t shared_bytes) const {
  if (why_no_spectral_functor() != nullptr) return 0;
  const int max_lines = std::max(lines(0), lines(axes() - 1));
  if (max_lines > kMaxLines || reserved_bytes() > shared_bytes) return 0;
  // A sixteenth is kept for padding.
  const std::size_t bytes =
      std::min((shared_bytes - reserved_bytes()) / 17 * 16, kMaxRegisterBytes);
  const auto ffts = static_cast<int>(bytes / complex_size(precision()) / values_per_fft());
  return std::min(ffts, kMaxLines / max_lines) / fft_multiple() * fft_multiple();
}

std::string to_string(const PassShape& shape) {
  const auto usual = static_cast<Innermost>(shape.real_axis());
  return concat(to_string(shape.kind), '_', shape.lengths[0],
                shape.axes() == 2 ? concat('x', shape.lengths[1]) : "",
                describe("in", shape.input, usual), describe("out", shape.output, usual));
}

std::string source_name(PassShape shape) {
  if (shape.algorithm(0) != Algorithm::bluestein) return to_string(shape);
  shape.lengths[0] = shape.points(0);
  return "bluestein_" + to_string(shape);
}

}  // namespace keel
