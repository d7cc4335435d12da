#include "ops/stft/planner.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <span>

#include "ops/fft/addressing.h"
#include "ops/fft/block_kernel.h"
#include "ops/fft/schedule.h"
#include "ops/jit/source_text.h"
#include "runtime/units.h"

namespace keel {
namespace {

/// In a row with its padding. The kernel indexes a row with 32 bits.
constexpr std::int64_t kMaxSamples = 1 << 30;

StftConstants constants_of(const StftKernelSpec& spec) {
  return {.mode = spec.mode,
          .power = spec.power,
          .is_complex = spec.shape.kind == Kind::c2c,
          .packed = spec.shape.algorithm(0) == Algorithm::packed,
          .n_fft = static_cast<unsigned>(spec.shape.lengths[0]),
          .hop = static_cast<unsigned>(spec.hop)};
}

std::string source_of(const StftConstants& stft) {
  return initializer<StftConstants>("StftConstants", field("mode", "StftMode", stft.mode),
                                    field("power", "PowerMode", stft.power),
                                    field("is_complex", stft.is_complex),
                                    field("packed", stft.packed), field("n_fft", stft.n_fft),
                                    field("hop", stft.hop), field("carry", stft.carry));
}

/// Divides each row's frames among blocks, which changes no bit of the result.
struct OverlapAddGrid {
  unsigned operator()(StftParams& params, const GpuCapacity& gpu) const {
    const std::size_t rows = params.fft.batch.size / params.frames;
    const std::size_t margin = -params.origin;
    const std::size_t samples = params.fft.output.sizes[0] + margin * (params.margins ? 2 : 1);
    const std::size_t hops = divide_up(samples, params.hop);

    // Short loops repeat more frames, and long ones leave more of the GPU idle at the end.
    constexpr std::size_t kCandidates = 128;
    const std::size_t step = repeated_frames / frames_per_iteration + 1;
    double best_time = std::numeric_limits<double>::infinity();
    for (std::size_t iterations = step; iterations < step * kCandidates; iterations += step) {
      const std::size_t blocks =
          divide_up(hops, iterations * frames_per_iteration - repeated_frames);
      const double waves = static_cast<double>(rows * blocks) / gpu.resident_blocks;
      // A last wave that is not full runs faster, but not in proportion.
      const double rounded = (std::ceil(waves) + std::max(waves, 0.5)) / 2;
      const double time = (rounded + 0.2) * static_cast<double>(iterations);
      if (time >= best_time) continue;
      best_time = time;
      params.blocks_per_row = Divisor(static_cast<unsigned>(blocks));
      params.iterations = static_cast<unsigned>(iterations);
    }
    return static_cast<unsigned>(rows * params.blocks_per_row.value());
  }

  std::size_t frames_per_iteration;
  std::size_t repeated_frames;  ///< That a block shares with the one before it in the row.
};

Padding padding_for(PadMode mode, int size) {
  if (mode == PadMode::reflect) return {-1, 0, size - 2};
  if (mode == PadMode::replicate) return {0, 0, size - 1};
  return mode == PadMode::circular ? Padding{1, size, 0} : Padding{1, 0, size};
}

StftKernelSpec kernel_for(const StftProblem& problem) {
  PassShape frame{.kind = problem.kind,
                  .lengths = {static_cast<int>(problem.dimensions[0].length), 0},
                  .input = {problem.input},
                  .output = {problem.output}};
  if (problem.mode == StftMode::synthesis) {
    frame.input = access_to(std::span(problem.dimensions).first(2), 1, problem.input,
                            /*centered=*/false, input_spacing);
  }
  PowerMode power = PowerMode::square;
  if (problem.power != 2) power = problem.power == 1 ? PowerMode::magnitude : PowerMode::general;
  return {problem.mode, frame, power, static_cast<int>(problem.hop)};
}

bool can_index(const StftProblem& problem, std::int64_t samples) {
  const std::int64_t frames = problem.dimensions[1].input_size;
  return problem.dimensions[0].length <= kMaxLineLength && problem.hop <= kMaxLineLength &&
         samples + 2 * problem.before <= kMaxSamples && frames * problem.hop <= kMaxSamples;
}

Scales scales_of(const StftProblem& problem, const PassShape& shape) {
  if (!shape.fusion.spectral) return scales_for(shape, problem.scaling);
  // An R2C's adjoint counts the interior bins half as much as a C2R does.
  Scales scales = spectral_scales(shape, problem.scaling.scale);
  scales.edge_bins = 2;
  return scales;
}

}  // namespace

StftKernelSpec::StftKernelSpec(StftMode mode, const PassShape& frame, PowerMode power, int hop)
    : mode(mode), power(power), hop(writes_signal(mode) ? hop : 0), shape(frame) {
  shape.fusion = {.spectral = mode == StftMode::spectrogram_gradient,
                  .reads_operands = true,
                  .prefetches = writes_signal(mode),
                  .in_loop = writes_signal(mode),
                  .ends_in_shared = writes_signal(mode)};
  if (!writes_signal(mode)) return;
  const StftConstants stft = constants_of(*this);
  // Each iteration moves the unfinished sums, and so should finish at least as many.
  shape.fusion.preferred_ffts_per_block = std::bit_ceil(stft.overlap());
  const unsigned carried_reals = (stft.overlap() - 1) * stft.hop * stft.reals_per_sample();
  shape.fusion.reserved_shared_values = static_cast<unsigned>(divide_up(carried_reals, 2));
}

std::string StftKernelSpec::name() const {
  constexpr std::array kModes{"analysis_", "spectrogram_", "spectrogram_gradient_", "synthesis_"};
  constexpr std::array kPowers{"", "magnitude_", "any_power_"};
  return concat(kModes.at(static_cast<int>(mode) - static_cast<int>(StftMode::analysis)),
                kPowers.at(static_cast<int>(power)), hop == 0 ? "" : concat("hop_", hop, '_'),
                to_string(shape));
}

Kernel StftKernelSpec::build(Target target) const {
  const BlockConfig block(shape, target);
  StftConstants constants = constants_of(*this);
  constants.carry = block.shared_values;
  Kernel kernel =
      make_block_kernel<Params>(block, {.name = name(),
                                        .definitions = R"(#include "ops/stft/kernel.cuh")",
                                        .entry = "StftKernel",
                                        .constants = {constants, source_of(constants)}});
  if (writes_signal(mode)) {
    kernel.set_grid<Params>(OverlapAddGrid{block.ffts_per_block(), constants.overlap() - 1});
  }
  return kernel;
}

Planned<Program> plan_stft(StftProblem problem, std::size_t shared_bytes) {
  const Dimension& frame = problem.dimensions[0];
  const std::int64_t samples = reads_signal(problem.mode) ? frame.input_size : frame.output_size;
  if (!can_index(problem, samples)) return Unsupported{"a row or a frame is too long to index"};
  if (problem.mode == StftMode::spectrogram_gradient && problem.kind != Kind::r2c) {
    return Unsupported{"only a one-sided spectrogram's gradient is fused"};
  }
  const StftKernelSpec kernel = kernel_for(problem);
  if (kernel.shape.max_ffts_per_block(shared_bytes) == 0) {
    return Unsupported{"one block cannot transform a frame of this length"};
  }

  StftParams params{};
  params.frames = Divisor(static_cast<unsigned>(problem.dimensions[1].input_size));
  params.origin = static_cast<int>(-problem.before);
  params.hop = static_cast<int>(problem.hop);
  params.padding = padding_for(problem.padding, static_cast<int>(samples));
  params.power = problem.power;
  params.eps = problem.eps;
  params.normalizes = problem.normalizes;
  const std::optional<FftParams> fft =
      make_params(kernel.shape, problem.dimensions, BatchOrder::as_given, &params.gradient);
  if (!fft) return Unsupported{kTooScattered};
  params.fft = *fft;
  params.fft.scales = scales_of(problem, kernel.shape);

  Program program = fused_program(kernel.shape, "one block holds whole frames");
  program.add(kernel, params,
              {{&params.fft.input.data, Buffer::input},
               {&params.fft.output.data, Buffer::output},
               {&params.window, operand_buffer(0)},
               {&params.gradient.data, operand_buffer(1)},
               {&params.margins, operand_buffer(2)}});
  return program;
}

}  // namespace keel
