#include "ops/dct/planner.h"

#include <array>

#include "ops/jit/source_text.h"

namespace keel {
namespace {

/// The FFT inside a DCT.
Problem inner_fft(DctProblem dct) {
  constexpr std::array kKinds{Kind::r2c, Kind::r2c, Kind::c2r, Kind::c2c};
  const DctMatrix& matrix = dct.matrix;
  dct.dimensions.back().length = matrix.type == 1 ? 2 * matrix.half_period() : matrix.length;
  return {.kind = kKinds.at(matrix.type - 1),
          .input = dct.input,
          .output = dct.output,
          .dimensions = std::move(dct.dimensions),
          .fusion = {.gathers = matrix.type == 3, .real_input = true}};
}

/// Types 2 and 3 have one for each bin. Type 4 has one for each sample, with that sample's sign,
/// and then one for each result.
std::vector<Complex<double>> phase_factors(int type, long long n) {
  std::vector<Complex<double>> phases;
  if (type == 2 || type == 3) {
    for (long long k = 0; k <= n / 2; ++k) phases.push_back(root_of_unity<double>(k, 4 * n));
  } else if (type == 4) {
    for (long long k = 0; k < n; ++k) {
      phases.push_back(root_of_unity<double>(2 * k < n ? k : k + n, 2 * n));
    }
    for (long long k = 0; k < n; ++k) phases.push_back(root_of_unity<double>(2 * k + 1, 8 * n));
  }
  return phases;
}

std::string source_of(const DctConstants& dct) {
  return initializer<DctConstants>("DctConstants", field("type", dct.type),
                                   field("fft_length", dct.fft_length), field("packed", dct.packed),
                                   field("phases", dct.phases));
}

}  // namespace

std::string DctKernelSpec::name() const { return concat("dct", type, '_', to_string(shape)); }

BlockKernel DctKernelSpec::parts(const BlockConfig& block) const {
  const DctConstants constants{.type = type,
                               .fft_length = static_cast<unsigned>(shape.lengths[0]),
                               .packed = shape.algorithm(0) == Algorithm::packed,
                               .phases = block.table_values};
  return {.name = name(),
          .definitions = R"(#include "ops/dct/kernel.cuh")",
          .entry = "DctKernel",
          .constants = {constants, source_of(constants)},
          .tables = phase_factors(type, shape.lengths[0])};
}

Kernel DctKernelSpec::build(Target target) const {
  const BlockConfig block(shape, target);
  return make_block_kernel<Params>(block, parts(block));
}

Planned<DctLaunch> choose_dct_launch(DctProblem problem, const DeviceProperties& gpu) {
  const DctMatrix matrix = problem.matrix;
  const Planned<Schedule> schedule = choose_schedule(inner_fft(std::move(problem)), gpu);
  if (!schedule) return schedule.unsupported();
  const Pass& pass = schedule->passes.front();

  // The FFTs of types 1 and 3 take each value twice, except those at the edges.
  const bool doubles = matrix.type % 2 == 1;
  DctParams params{.fft = pass.params,
                   .input_edge = doubles ? 2 * matrix.input_edge : matrix.input_edge,
                   .output_edge = matrix.output_edge};
  params.fft.scales = scales_for(pass.shape, {.inverse = matrix.type == 3,
                                              .scale = doubles ? matrix.scale : 2 * matrix.scale});
  return DctLaunch{{matrix.type, pass.shape}, params, explain_schedule(*schedule)};
}

Planned<Program> plan_dct(DctProblem problem, const DeviceProperties& gpu) {
  const Planned<DctLaunch> launch = choose_dct_launch(std::move(problem), gpu);
  if (!launch) return launch.unsupported();
  const DctParams& params = launch->params;
  Program program = fused_program(launch->kernel.shape, launch->reason);
  program.add(launch->kernel, params,
              {{&params.fft.input.data, Buffer::input}, {&params.fft.output.data, Buffer::output}});
  return program;
}

}  // namespace keel
