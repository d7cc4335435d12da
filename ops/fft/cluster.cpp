#include "ops/fft/cluster.h"

#include <algorithm>
#include <span>
#include <utility>

#include "ops/fft/addressing.h"
#include "ops/fft/cost_model.h"
#include "ops/fft/four_step_kernel.h"
#include "ops/fft/scales.h"
#include "ops/jit/disk_cache.h"
#include "ops/jit/source_text.h"
#include "runtime/units.h"

namespace keel {
namespace {

/// The pass along axis `own` of the planes. Its other side is in shared memory.
std::optional<Pass> pass_over(const Problem& planes, int own, unsigned ffts, unsigned blocks,
                              std::size_t shared_bytes) {
  const bool is_first = own == 0;
  std::vector<Dimension> seen = planes.dimensions;
  const Precision working = working_precision(planes.input);
  const auto access = [&](Precision precision, auto spacing) {
    return access_to(seen, 1, precision, planes.centered, spacing);
  };
  std::ranges::stable_sort(std::span(seen).subspan(2), {}, output_spacing);
  const bool second_stores_lines =
      access_to(seen, 2, working, false, output_spacing).innermost == Innermost::second_axis;
  const bool has_lines = is_first != second_stores_lines;
  const Access between{working, has_lines ? Innermost::first_axis : Innermost::batch, has_lines,
                       planes.centered};
  std::swap(seen[0], seen[own]);

  const bool is_real = is_first != writes_real(planes.kind);
  PassShape shape{
      .kind = is_real ? planes.kind : Kind::c2c,
      .lengths = {static_cast<int>(seen[0].length), 0},
      .input = is_first ? access(planes.input, input_spacing) : between,
      .output = is_first ? between : access(planes.output, output_spacing),
      .fusion = {.prefetches = false, .ffts_per_block = ffts, .loads_shared = !is_first}};
  if (std::cmp_less(shape.max_ffts_per_block(shared_bytes), ffts)) return std::nullopt;
  shape.radices[0] = row_radices(shape, 0, shared_bytes);

  // A plane's FFTs are rounded up to whole blocks, and the operand's stride keeps them a dimension.
  const auto lines = static_cast<unsigned>(is_first ? seen[1].input_size : seen[1].output_size);
  seen[1].input_size = std::int64_t{ffts} * blocks;
  seen[1].operand_stride = 1;
  std::optional<FftParams> params = make_params(shape, seen, BatchOrder::as_given);
  if (!params) return std::nullopt;
  (params->batch.dimensions[0].value() == 1 ? params->batch.size : params->batch.innermost_size) =
      lines;
  return Pass{shape, *params, {}, {}};
}

}  // namespace

unsigned dense_input_bytes(const Problem& problem, int axes) {
  std::vector<Dimension> sorted = problem.dimensions;
  std::ranges::stable_sort(sorted, {}, input_spacing);
  std::int64_t span = 1;
  std::int64_t values = 1;
  for (int i = 0; i < std::ssize(sorted); span *= sorted[i++].input_size) {
    if (sorted[i].input_size == 1) continue;
    if (sorted[i].input_stride != span || (i < axes) != (sorted[i].length > 0)) return 0;
    if (i < axes) values *= sorted[i].input_size;
  }
  return static_cast<unsigned>(
      values * (reads_real(problem.kind) ? real_size : complex_size)(problem.input));
}

bool schedule_cluster_of_planes(const Problem& planes, Place input, Place output, Target target,
                                Schedule& schedule) {
  // Each block would write parts of sectors, in rows of an odd length, and two passes are faster.
  if (planes.kind == Kind::r2c) return false;
  const std::vector<Dimension>& seen = planes.dimensions;
  for (const auto spacing : {input_spacing, output_spacing}) {
    if (access_to(seen, 2, planes.input, false, spacing).innermost == Innermost::batch)
      return false;
  }
  const std::int64_t lines = planes.kind == Kind::c2r ? seen[1].length / 2 + 1 : seen[1].length;
  ClusterConstants cluster{.first_ffts = static_cast<unsigned>(lines),
                           .second_ffts = static_cast<unsigned>(seen[0].length)};
  const Precision working = working_precision(planes.input);
  const unsigned first_ffts = cluster_ffts_per_block(seen[0].length, cluster.second_ffts, working);
  const unsigned second_ffts = cluster_ffts_per_block(seen[1].length, cluster.first_ffts, working);
  if (first_ffts == 0 || second_ffts == 0) return false;
  cluster.blocks = static_cast<unsigned>(std::max(divide_up(cluster.first_ffts, first_ffts),
                                                  divide_up(cluster.second_ffts, second_ffts)));
  if (cluster.blocks < 2 || cluster.blocks > target.max_cluster_blocks) return false;
  std::optional<Pass> first = pass_over(planes, 0, first_ffts, cluster.blocks, target.shared_bytes);
  std::optional<Pass> second =
      pass_over(planes, 1, second_ffts, cluster.blocks, target.shared_bytes);
  if (!first || !second) return false;
  first->input = input;
  first->params.dense_input_bytes = dense_input_bytes(planes, 2);
  first->cluster = cluster;
  second->output = output;
  for (const Pass& pass : {*first, *second}) {
    schedule.packs_reals |= pass.shape.algorithm(0) == Algorithm::packed;
    schedule.passes.push_back(pass);
  }
  return true;
}

std::string ClusterKernelSpec::name() const {
  const std::string details =
      concat(source_of(cluster), FourStepKernelSpec{shapes[0], passes[0]}.name(),
             FourStepKernelSpec{shapes[1], passes[1]}.name());
  return concat("cluster_", to_string(shapes[0].kind), '_', shapes[0].lengths[0], '_',
                to_string(shapes[1].kind), '_', shapes[1].lengths[0], '_',
                digest(details).substr(0, 8));
}

Kernel ClusterKernelSpec::build(Target target) const {
  ClusterKernelParts parts{
      name(), R"(#include "ops/fft/device/cluster.cuh")", "ClusterKernel", cluster, {}};
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const BlockConfig block(shapes.at(i), target);
    parts.passes.push_back({block, FourStepKernelSpec{shapes.at(i), passes.at(i)}.parts(block)});
  }
  Kernel kernel = make_cluster_kernel(parts, sizeof(Params));
  kernel.set_grid<Params>([grid = detail::BatchGrid(parts.passes[0].block), size = cluster.blocks](
                              Params& params, const GpuCapacity& gpu) {
    params.matrices = static_cast<unsigned>(divide_up(grid(params.first.fft, gpu), size));
    // A cluster prefetches halfway through its work, and so has to look further ahead.
    params.first.fft.prefetch_distance *= 2;
    return params.matrices * size;
  });
  return kernel;
}

void add_cluster_launch(Program& program, const Pass& first, const Pass& second,
                        const Scales& scales) {
  const auto constants_of = [](const Pass& pass) {
    return pass.four_step ? pass.four_step->constants : FourStepConstants{};
  };
  const ClusterParams params{
      four_step_params(first, share_of(scales, /*is_first=*/true, /*is_last=*/false)),
      four_step_params(second, share_of(scales, /*is_first=*/false, /*is_last=*/true)), 0,
      first.params.dense_input_bytes};
  program.add(
      ClusterKernelSpec{
          *first.cluster, {first.shape, second.shape}, {constants_of(first), constants_of(second)}},
      params,
      {{&params.first.fft.input.data, first.input.buffer, first.input.offset},
       {&params.second.fft.output.data, second.output.buffer, second.output.offset}});
}

}  // namespace keel
