#include "ops/modes/planner.h"

namespace keel {

Kernel ModesKernelSpec::build(std::size_t shared_bytes) const {
  return make_block_kernel<Params>(BlockConfig(shape, shared_bytes),
                                   {.name = "modes_" + source_name(shape),
                                    .definitions = R"(#include "ops/modes/kernel.cuh")",
                                    .entry = "ModesKernel"});
}

Planned<Program> plan_modes(ModesProblem problem, const DeviceProperties& gpu, bool force_kernels) {
  const Dimension line = problem.dimensions.back();
  const Problem fft{.input = problem.precision,
                    .output = problem.precision,
                    .dimensions = std::move(problem.dimensions),
                    .fusion = {.prefetches = false}};
  const Planned<Schedule> schedule = choose_schedule(fft, gpu, force_kernels);
  if (!schedule) return schedule.unsupported();
  const Pass& pass = schedule->passes.front();

  const auto rotation = [&](bool has_modes, std::int64_t size) {
    return Rotation{has_modes ? static_cast<unsigned>(size / 2) : 0,
                    static_cast<unsigned>(line.length)};
  };
  ModesParams params{pass.params, rotation(problem.scaling.inverse, line.input_size),
                     rotation(!problem.scaling.inverse, line.output_size)};
  params.fft.scales = scales_for(pass.shape, problem.scaling);
  Program program = fused_program(pass.shape, explain_schedule(*schedule));
  program.add(ModesKernelSpec{pass.shape}, params,
              {{&params.fft.input.data, Buffer::input}, {&params.fft.output.data, Buffer::output}});
  return program;
}

}  // namespace keel
