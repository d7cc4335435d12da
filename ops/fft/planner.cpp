#include "ops/fft/planner.h"

#include <algorithm>
#include <bit>

#include "ops/fft/block_kernel.h"

namespace keel {
namespace {

constexpr int kMinArchitecture = 80;
constexpr std::int64_t kMinCommonLength = 16;

/// Rows whose length is a power of two are so common, and so few, that their kernels always do.
bool repays_compiling(const Problem& problem) {
  double values = 1;
  int axes = 0;
  bool is_common = true;
  for (const Dimension& dimension : problem.dimensions) {
    values *= static_cast<double>(std::max(dimension.length, dimension.input_size));
    if (dimension.length == 0) continue;
    is_common = ++axes == 1 && dimension.length >= kMinCommonLength &&
                std::has_single_bit(static_cast<std::uint64_t>(dimension.length));
  }
  return is_common || values >= kMinValuesToCompile;
}

/// On an unpadded R2C of a power of two, cuFFT takes two passes as well, and the second pass of
/// Keel's four-step FFT cannot write whole sectors.
bool cufft_is_as_fast(const Problem& problem, const Schedule& schedule) {
  const auto is_plain = [](const Dimension& dimension) {
    return dimension.length == 0 ||
           (dimension.input_size == dimension.length && dimension.length <= 1 << 16 &&
            std::has_single_bit(static_cast<std::uint64_t>(dimension.length)));
  };
  return problem.kind == Kind::r2c && schedule.passes.front().shape.is_four_step() &&
         problem.input == working_precision(problem.input) &&
         std::ranges::all_of(problem.dimensions, is_plain);
}

}  // namespace

Kernel FftKernelSpec::build(std::size_t shared_bytes) const {
  return make_block_kernel<Params>(BlockConfig(shape, shared_bytes),
                                   {.name = source_name(shape),
                                    .definitions = R"(#include "ops/fft/device/kernel.cuh")",
                                    .entry = "FftKernel"});
}

const char* why_no_kernels(const DeviceProperties& gpu) {
  return gpu.architecture < kMinArchitecture ? "Keel's kernels need sm_80 or later" : nullptr;
}

Planned<Schedule> choose_schedule(const Problem& problem, const DeviceProperties& gpu,
                                  bool force_kernels) {
  if (const char* reason = why_no_kernels(gpu)) return Unsupported{reason};
  if (!force_kernels && !repays_compiling(problem)) {
    return Unsupported{"it is too small to repay compiling a kernel for its lengths"};
  }
  Planned<Schedule> schedule = schedule_passes(problem, gpu.shared_memory_per_block);
  if (schedule && !force_kernels && cufft_is_as_fast(problem, *schedule)) {
    return Unsupported{"cuFFT is as fast on a whole real row of this length"};
  }
  return schedule;
}

const char* explain_schedule(const Schedule& schedule) {
  const PassShape& first = schedule.passes.front().shape;
  if (first.is_four_step()) return "a row is too long for one block, so it takes a four-step FFT";
  if (schedule.passes.size() > 1) return "one block cannot hold all the dimensions at once";
  if (first.axes() == 2) return "one block holds a whole plane";
  if (first.algorithm(0) == Algorithm::bluestein) {
    return "one block holds a whole line, whose large prime factor takes Bluestein's algorithm";
  }
  return "one block holds a whole line";
}

Planned<Program> plan_fft(const Problem& problem, const FftScaling& scaling,
                          const DeviceProperties& gpu, bool force_kernels) {
  Planned<Schedule> schedule = choose_schedule(problem, gpu, force_kernels);
  if (!schedule) return schedule.unsupported();
  Program program{.key = {Engine::keel, problem.kind, working_precision(problem.input)},
                  .workspace_size = schedule->workspace_size,
                  .works_in_place = schedule->works_in_place,
                  .reason = explain_schedule(*schedule)};
  for (const Dimension& dimension : problem.dimensions) {
    if (dimension.length > 0) program.key.lengths.push_back(dimension.length);
  }
  program.reserve(schedule->passes.size());
  for (Pass& pass : schedule->passes) {
    FftParams& params = pass.params;
    params.scales = scales_for(pass.shape, scaling, &pass == &schedule->passes.back());
    program.add(FftKernelSpec{pass.shape}, params,
                {{&params.input.data, pass.input}, {&params.output.data, pass.output}});
  }
  return program;
}

}  // namespace keel
