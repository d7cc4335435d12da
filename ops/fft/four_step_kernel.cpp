#include "ops/fft/four_step_kernel.h"

#include "ops/fft/addressing.h"
#include "ops/fft/scales.h"
#include "ops/jit/disk_cache.h"
#include "ops/jit/plain_kernel.h"
#include "ops/jit/source_text.h"
#include "runtime/units.h"

namespace keel {
namespace {

constexpr Scales kNoScales{1, 1, 1, 1};

std::string source_of(const RowIo& io) {
  return initializer<RowIo>("RowIo", field("group", io.group), field("format", "Format", io.format),
                            field("contiguous", io.contiguous), field("centered", io.centered),
                            field("onesided", io.onesided), field("chirp", io.chirp));
}

std::string source_of(const FourStepConstants& pass) {
  return initializer<FourStepConstants>(
      "FourStepConstants", field("length", pass.length), field("columns", pass.columns),
      field("in", source_of(pass.in)), field("out", source_of(pass.out)),
      field("op", "StageOp", pass.op), field("pair_twiddles", pass.pair_twiddles),
      field("coarse_pair_twiddles", pass.coarse_pair_twiddles));
}

void add_launch(Program& program, const Pass& pass, const FourStepParams& params) {
  const FourStepPass& four_step = *pass.four_step;
  const std::size_t spectrum = four_step.constants_offset;
  const std::size_t points = four_step.chirp ? four_step.chirp->points : 0;
  program.add(FourStepKernelSpec{pass.shape, four_step.constants}, params,
              {{&params.fft.input.data, pass.input.buffer, pass.input.offset},
               {&params.fft.output.data, pass.output.buffer, pass.output.offset},
               {&params.spectrum, Buffer::constants, spectrum},
               {&params.chirp, Buffer::constants,
                spectrum + points * complex_size(pass.shape.precision())}});
}

/// The same pass in place on the one row that becomes the chirp's spectrum.
Pass on_the_spectrum(Pass pass) {
  FourStepPass& four_step = *pass.four_step;
  FourStepConstants& constants = four_step.constants;
  constants.in = constants.out = {.group = constants.out.group, .contiguous = true};
  four_step.inner = {};
  const Innermost innermost = constants.in.group == 1 ? Innermost::first_axis : Innermost::batch;
  pass.shape.input = pass.shape.output = {pass.shape.precision(), innermost};
  const std::int64_t points = constants.row_points();
  std::array<Dimension, 2> row{
      {{points, points, points, 1, 1}, {0, constants.columns, constants.columns}}};
  pass.params = make_params(pass.shape, row).value();
  pass.input = pass.output = {Buffer::constants, four_step.constants_offset};
  return pass;
}

/// `first` and `middle` are the passes that have the forward FFT.
void add_setup(Program& program, const Pass& first, const Pass& middle) {
  const Precision precision = first.shape.precision();
  const std::size_t spectrum = first.four_step->constants_offset;
  const ChirpParams chirp{nullptr, nullptr, *first.four_step->chirp};
  const std::size_t points = chirp.shape.points;
  program.add(ChirpKernelSpec{precision}, chirp,
              {{&chirp.taps, Buffer::constants, spectrum},
               {&chirp.chirp, Buffer::constants, spectrum + points * complex_size(precision)}});
  for (const Pass& pass : {on_the_spectrum(first), on_the_spectrum(middle)}) {
    FourStepParams params = four_step_params(pass, kNoScales);
    params.makes_spectrum = pass.shape.fusion.spectral;
    if (params.makes_spectrum) {
      // It takes the inverse FFT's scale.
      params.fft.scales.output_real = params.fft.scales.output_imag =
          1 / static_cast<double>(points);
    }
    add_launch(program, pass, params);
  }
}

}  // namespace

std::string FourStepKernelSpec::name() const {
  std::string details =
      concat(source_of(pass), shape.earlier.length, shape.earlier.factors_twiddles);
  for (const int radix : shape.radices[0]) details += concat(' ', radix);
  return concat("four_step_", to_string(shape), "_of_", pass.row_points(), '_',
                digest(details).substr(0, 8));
}

BlockKernel FourStepKernelSpec::parts(const BlockConfig& block) const {
  FourStepConstants constants = pass;
  std::vector<Complex<double>> twiddles;
  const auto add_twiddles = [&](unsigned end, unsigned step) {
    const auto start = static_cast<unsigned>(block.table_values + twiddles.size());
    for (unsigned k = 0; k < end; k += step)
      twiddles.push_back(root_of_unity<double>(k, 2LL * pass.row_points()));
    return start;
  };
  const unsigned pairs = pass.row_points() / 2 + 1;
  if (pass.is_pairwise() && shape.earlier.factors_twiddles) {
    constants.pair_twiddles = add_twiddles(FourStepConstants::kFineTwiddles, 1);
    constants.coarse_pair_twiddles = add_twiddles(pairs, FourStepConstants::kFineTwiddles);
  } else if (pass.is_pairwise()) {
    constants.pair_twiddles = add_twiddles(pairs, 1);
  }
  return {.name = name(),
          .definitions = R"(#include "ops/fft/device/four_step.cuh")",
          .entry = "FourStepKernel",
          .constants = {constants, source_of(constants)},
          .tables = std::move(twiddles)};
}

Kernel FourStepKernelSpec::build(Target target) const {
  const BlockConfig block(shape, target);
  return make_block_kernel<Params>(block, parts(block));
}

std::string ChirpKernelSpec::name() const { return concat("chirp_", to_string(precision)); }

Kernel ChirpKernelSpec::build(Target /*target*/) const {
  return make_plain_kernel<Params>(
      {.name = name(),
       .definitions = R"(#include "ops/fft/device/chirp_kernel.cuh")",
       .entry = concat("ChirpKernel<", to_string(precision), '>'),
       .config = *this},
      [](const Params& params) { return divide_up(params.shape.points, Params::kThreads); });
}

FourStepParams four_step_params(const Pass& pass, const Scales& scales) {
  FourStepParams params{};
  params.fft = pass.params;
  params.fft.scales = scales;
  if (!pass.four_step) return params;
  const FourStepConstants& constants = pass.four_step->constants;
  const bool scales_input = constants.in.format == Format::complex && !constants.in.has_factors() &&
                            constants.op != StageOp::c2r_pre;
  params.fft.scales = share_of(scales, scales_input, !constants.out.has_factors());
  params.scales = scales;
  params.inner = pass.four_step->inner;
  params.chirp_length = pass.four_step->chirp ? pass.four_step->chirp->length : 0;
  return params;
}

void add_four_step_launch(Program& program, const Pass& pass, const Scales& scales) {
  add_launch(program, pass, four_step_params(pass, scales));
}

Setup setup_for(const Schedule& schedule) {
  if (schedule.constants_size == 0) return {};
  Program program;
  std::vector<std::int64_t> lengths;
  for (std::size_t i = 1; i < schedule.passes.size(); ++i) {
    const Pass& pass = schedule.passes[i];
    if (!pass.shape.fusion.spectral) continue;
    add_setup(program, schedule.passes[i - 1], pass);
    lengths.push_back(pass.four_step->chirp->length);
  }
  return {std::make_shared<const Program>(std::move(program)), schedule.constants_size,
          std::move(lengths)};
}

}  // namespace keel
