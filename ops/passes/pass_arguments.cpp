#include "ops/passes/pass_arguments.h"

#include <algorithm>
#include <limits>

#include "runtime/units.h"

namespace keel {
namespace {

/// A filter's spectrum takes the scale of the way back, and is conjugated for a correlation. That
/// way ends conjugated, which for a real block is how it was folded.
Gains<double> convolution_gains(const Launch& launch, const PassShape& shape, bool makes_filter) {
  Gains<double> gains{};
  gains.input_sign = 1;
  gains.real_scale = makes_filter ? 1.0 / shape.lengths[0] : 1;
  const bool conjugates = makes_filter ? launch.inverse : !reads_real(shape.kind);
  gains.imaginary_scale = conjugates ? -gains.real_scale : gains.real_scale;
  return gains;
}

Gains<double> exact_gains(const Launch& launch, std::size_t pass) {
  const PassShape& shape = launch.schedule->shapes.at(pass);
  const bool is_last = pass + 1 == launch.schedule->shapes.size();
  if (shape.role == Role::convolution) return convolution_gains(launch, shape, !is_last);
  const Extras& extras = launch.extras;
  if (shape.role == Role::spectrogram_gradient) {
    // Those of a real transform's adjoint, which counts the interior bins half as much as an
    // inverse.
    return {1, launch.scale / 2, -launch.scale / 2, 2, extras.power, extras.eps, 1, 1};
  }
  const bool packed = shape.method(shape.real_axis()).name == Method::Name::packed;
  const double sign = launch.inverse ? -1 : 1;
  const double output_sign = packed && writes_real(shape.kind) ? -1 : sign;

  const bool has_bins = shape.is_split() ? shape.is_mirrored() : is_one_sided(shape.kind);
  // Scaling every bin and then mending the real ones keeps the gain off the common path.
  double interior_gain = has_bins ? launch.interior_gain : 1;
  if (shape.kind == Kind::half_to_real && !packed) interior_gain *= 2;  // For its mirror image.
  double scale = interior_gain * (is_last ? launch.scale : 1);
  if (shape.kind == Kind::real_to_half && packed) scale /= 2;
  return {sign,         scale,      scale * output_sign, 1 / interior_gain,
          extras.power, extras.eps, extras.input_edge,   extras.output_edge};
}

}  // namespace

Addressing addressing_of(const Launch& launch, std::size_t pass) {
  const Route& route = launch.schedule->routes.at(pass);
  Addressing addressing = route.addressing;
  const void* input = pass == 0 ? launch.input : launch.output;
  const void* factors = launch.extras.factors;
  if (launch.schedule->shapes.at(pass).role == Role::convolution) {
    input = addressing.cutting.makes_filter ? factors : launch.input;
    factors = launch.work;
  }
  addressing.input.data = route.reads_work ? launch.work : const_cast<void*>(input);
  addressing.output.data = route.writes_work ? launch.work : launch.output;
  addressing.factors.data = const_cast<void*>(factors);
  addressing.cutting.window = launch.extras.window;
  addressing.cutting.margins = launch.extras.margins;
  return addressing;
}

template <typename Real>
Gains<Real> gains_of(const Launch& launch, std::size_t pass) {
  const auto rounded = [](auto... gains) { return Gains<Real>{static_cast<Real>(gains)...}; };
  const Gains<double> exact = exact_gains(launch, pass);
  return rounded(exact.input_sign, exact.real_scale, exact.imaginary_scale, exact.end_gain,
                 exact.power, exact.eps, exact.input_edge, exact.output_edge);
}

template Gains<float> gains_of(const Launch& launch, std::size_t pass);
template Gains<double> gains_of(const Launch& launch, std::size_t pass);

unsigned share_among_blocks(Addressing& addressing, const Pass& pass, unsigned running_blocks) {
  const std::size_t lanes = pass.lanes();
  if (!adds_frames(pass.shape.role))
    return static_cast<unsigned>(divide_up(addressing.lanes, lanes));

  Cutting& cutting = addressing.cutting;
  const std::size_t rows = addressing.lanes / cutting.pieces;
  const std::size_t margin = -cutting.origin;
  const std::size_t samples = addressing.output.sizes[0] + margin * (cutting.margins ? 2 : 1);
  const std::size_t hops = divide_up(samples, cutting.hop);
  const std::size_t early = pass.shape.fusion().overlap() - 1;

  // Short runs repeat more frames, and long ones leave more of the GPU idle at the end.
  constexpr std::size_t kLongestRun = 128;
  const std::size_t fewest = early / lanes + 1;
  double least = std::numeric_limits<double>::infinity();
  for (std::size_t rounds = fewest; rounds < fewest * kLongestRun; rounds += fewest) {
    const std::size_t runs = divide_up(hops, rounds * lanes - early);
    const double waves = static_cast<double>(rows * runs) / running_blocks;
    const double time = (std::max(waves, 0.5) + 0.5) * static_cast<double>(rounds);
    if (time >= least) continue;
    least = time;
    cutting.runs = Divisor(static_cast<unsigned>(runs));
    cutting.rounds = static_cast<unsigned>(rounds);
  }
  return static_cast<unsigned>(rows * cutting.runs.value());
}

}  // namespace keel
