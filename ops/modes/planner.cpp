#include "ops/modes/planner.h"

#include <algorithm>
#include <utility>

namespace keel {
namespace {

/// Makes the output contiguous, and returns its number of values.
std::size_t make_output_contiguous(std::vector<Dimension>& dimensions) {
  std::int64_t stride = 1;
  for (auto each = dimensions.rbegin(); each != dimensions.rend(); ++each) {
    each->output_stride = stride;
    stride *= each->output_size;
  }
  return stride;
}

template <typename Spec>
void add_launch(Program& program, const Spec& spec, const typename Spec::Params& params,
                const FftParams& fft, Place from, Place to) {
  program.add(
      spec, params,
      {{&fft.input.data, from.buffer, from.offset}, {&fft.output.data, to.buffer, to.offset}});
}

void add_pass(Program& program, Pass pass, const Dimension& line, bool inverse, Place from,
              Place to) {
  if (pass.shape.kind != Kind::c2c) {
    return add_launch(program, FftKernelSpec{pass.shape}, pass.params, pass.params, from, to);
  }
  const auto rotation = [&](bool has_modes, std::int64_t size) {
    return Rotation{has_modes ? static_cast<unsigned>(size / 2) : 0,
                    static_cast<unsigned>(line.length)};
  };
  const ModesParams params{pass.params, rotation(inverse, line.input_size),
                           rotation(!inverse, line.output_size)};
  add_launch(program, ModesKernelSpec{pass.shape}, params, params.fft, from, to);
}

}  // namespace

Kernel ModesKernelSpec::build(Target target) const {
  BlockConfig block(shape, target);
  block.allow_more_registers();
  return make_block_kernel<Params>(block, {.name = "modes_" + source_name(shape),
                                           .definitions = R"(#include "ops/modes/kernel.cuh")",
                                           .entry = "ModesKernel"});
}

Planned<Program> plan_modes(const ModesProblem& problem, const DeviceProperties& gpu) {
  const std::vector<Dimension>& whole = problem.dimensions;
  const bool inverse = problem.scaling.inverse;
  const Precision working = working_precision(problem.input);
  const Kind real_kind = inverse ? Kind::c2r : Kind::r2c;
  const std::size_t axes = whole.size() - std::ranges::count(whole, 0, &Dimension::length);

  Program program{.key = {Engine::keel, real_kind, working},
                  .reason = "each dimension takes a pass, over only the lines of the kept modes"};
  program.reserve(axes);
  Problem fft{.output = problem.input, .dimensions = whole};
  Place from{Buffer::input};
  for (std::size_t step = 0; step < axes; ++step) {
    const std::size_t axis = inverse ? whole.size() - axes + step : whole.size() - 1 - step;
    const bool is_real = axis + 1 == whole.size();
    const bool is_last = step + 1 == axes;
    fft.kind = is_real ? real_kind : Kind::c2c;
    fft.input = std::exchange(fft.output, is_last ? problem.output : working);
    fft.fusion.prefetches = is_real;
    for (std::size_t i = 0; i < whole.size(); ++i) {
      Dimension& each = fft.dimensions[i];
      if (step > 0) each = {0, each.output_size, 0, each.output_stride};
      each.length = i == axis ? whole[i].length : 0;
      each.output_size = i == axis ? whole[i].output_size : each.input_size;
      each.output_stride = whole[i].output_stride;
    }
    Place to{Buffer::output};
    if (!is_last) {
      to = {Buffer::workspace, program.workspace_size};
      program.workspace_size += make_output_contiguous(fft.dimensions) * complex_size(working);
    }

    Planned<Schedule> schedule = choose_schedule(fft, gpu);
    if (!schedule) return schedule.unsupported();
    if (schedule->passes.size() > 1) return Unsupported{"a line is too long for one block"};
    Pass& pass = schedule->passes.front();
    FftScaling scaling = problem.scaling;
    if (!is_last) scaling.scale = 1;
    pass.params.scales = scales_for(pass.shape, scaling);
    add_pass(program, pass, fft.dimensions[axis], inverse, std::exchange(from, to), to);
    program.key.lengths.push_back(whole[axis].length);
  }
  return program;
}

}  // namespace keel
