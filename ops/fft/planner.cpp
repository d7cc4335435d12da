#include "ops/fft/planner.h"

#include <algorithm>

#include "ops/fft/block_kernel.h"
#include "ops/fft/cluster.h"
#include "ops/fft/four_step_kernel.h"

namespace keel {
namespace {

constexpr int kMinArchitecture = 80;

Program program_for(const Problem& problem, const FftScaling& scaling, const Schedule& schedule) {
  Program program{.key = {Engine::keel, problem.kind, working_precision(problem.input)},
                  .workspace_size = schedule.workspace_size,
                  .works_in_place = schedule.works_in_place,
                  .reason = explain_schedule(schedule)};
  for (const Dimension& dimension : problem.dimensions) {
    if (dimension.length > 0) program.key.lengths.push_back(dimension.length);
  }
  const Scales whole = scales_for(problem.kind, schedule.packs_reals, scaling);
  program.reserve(schedule.passes.size());
  for (std::size_t i = 0; i < schedule.passes.size(); ++i) {
    const Pass& pass = schedule.passes[i];
    const bool is_first = i == 0;
    if (pass.cluster) ++i;
    const Scales scales = share_of(whole, is_first, i + 1 == schedule.passes.size());
    if (pass.cluster) {
      add_cluster_launch(program, pass, schedule.passes[i], scales);
      continue;
    }
    if (pass.four_step) {
      add_four_step_launch(program, pass, scales);
      continue;
    }
    FftParams params = pass.params;
    params.scales = scales;
    program.add(FftKernelSpec{pass.shape}, params,
                {{&params.input.data, pass.input.buffer, pass.input.offset},
                 {&params.output.data, pass.output.buffer, pass.output.offset}});
  }
  return program;
}

}  // namespace

Kernel FftKernelSpec::build(Target target) const {
  return make_block_kernel<Params>(BlockConfig(shape, target),
                                   {.name = source_name(shape),
                                    .definitions = R"(#include "ops/fft/device/kernel.cuh")",
                                    .entry = "FftKernel"});
}

const char* why_no_kernels(const DeviceProperties& gpu) {
  return gpu.architecture < kMinArchitecture ? "Keel's kernels need sm_80 or later" : nullptr;
}

Planned<Schedule> choose_schedule(const Problem& problem, const DeviceProperties& gpu) {
  if (const char* reason = why_no_kernels(gpu)) return Unsupported{reason};
  return schedule_passes(problem, target_for(gpu));
}

const char* explain_schedule(const Schedule& schedule) {
  const auto any_pass = [&](const auto& test) {
    return std::ranges::any_of(schedule.passes, test);
  };
  if (schedule.passes.size() == 2 && schedule.passes.front().cluster) {
    return schedule.passes.front().four_step ? "a cluster of blocks holds a whole line"
                                             : "a cluster of blocks holds a whole plane";
  }
  if (schedule.constants_size > 0) {
    return "a long line has a large prime factor, so it takes Bluestein's algorithm in three "
           "passes";
  }
  if (any_pass([](const Pass& pass) { return pass.four_step.has_value(); })) {
    return "a line is too long for one block, so it takes a four-step FFT";
  }
  const PassShape& first = schedule.passes.front().shape;
  if (schedule.passes.size() > 1) return "one block cannot hold all the dimensions at once";
  if (first.axes() == 2) return "one block holds a whole plane";
  if (first.algorithm(0) == Algorithm::bluestein) {
    return "one block holds a whole line, whose large prime factor takes Bluestein's algorithm";
  }
  return "one block holds a whole line";
}

Planned<Program> plan_fft(const Problem& problem, const FftScaling& scaling,
                          const DeviceProperties& gpu) {
  const Planned<Schedule> schedule = choose_schedule(problem, gpu);
  if (!schedule) return schedule.unsupported();
  Program program = program_for(problem, scaling, *schedule);
  program.key.setup = setup_for(*schedule);
  const auto is_merged = [](const Pass& pass) { return pass.shape.axes() == 2 || pass.cluster; };
  if (std::ranges::none_of(schedule->passes, is_merged)) return program;

  const Planned<Schedule> lines =
      schedule_passes(problem, {gpu.shared_memory_per_block, Variant::general});
  if (!lines) return lines.unsupported();
  program.by_passes = std::make_shared<const Program>(program_for(problem, scaling, *lines));
  program.key.general_kernels = program.by_passes->key.kernels;
  return program;
}

}  // namespace keel
