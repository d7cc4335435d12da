#include "ops/fft/cluster.h"

#include <algorithm>
#include <bit>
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

/// Blocks wait for each other twice, so an SM needs several to stay busy.
constexpr std::size_t kBlockBytes = 34_KiB;
/// With fewer FFTs in a block, its writes to other blocks are too scattered.
constexpr unsigned kMinFfts = 8;

constexpr const char* kClusterTemplate = R"(#include "ops/fft/device/constant_stages.cuh"
#include "ops/fft/device/cluster.cuh"

namespace keel::$scope {

$first
$second
struct Config {
  using First = FirstPass;
  using Second = SecondPass;
  static constexpr auto constants() { return $constants; }
};

using Entry = ClusterKernel<Config>;
static_assert(sizeof(Entry::Params) == $params_size);

extern "C" __global__ void __cluster_dims__($blocks) __launch_bounds__($threads, $blocks_per_sm)
$name(const Entry::Params params, const Entry::Value* __restrict__ tables) {
  Entry::run(params, tables, dynamic_shared_memory<Entry::Value>());
}

}
)";

std::string source_of(const ClusterConstants& cluster) {
  return initializer<ClusterConstants>(
      "ClusterConstants", field("blocks", cluster.blocks), field("first_ffts", cluster.first_ffts),
      field("second_ffts", cluster.second_ffts), field("is_four_step", cluster.is_four_step),
      field("second_tables", cluster.second_tables));
}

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

unsigned max_cluster_blocks(int architecture) {
  if (architecture < 90) return 1;
  // More than 8 is not portable, and only the data-center GPUs allow it.
  return architecture < 110 ? 16 : 8;
}

unsigned cluster_ffts_per_block(std::int64_t length, std::int64_t values, Precision precision) {
  if (!std::has_single_bit(static_cast<std::uint64_t>(length))) return 0;
  const auto ffts =
      static_cast<unsigned>(std::bit_floor(kBlockBytes / complex_size(precision) / values));
  return ffts < kMinFfts || ffts > 4 * kMinFfts ? 0 : ffts;
}

bool schedule_cluster_of_planes(const Problem& planes, Place input, Place output, Target target,
                                Schedule& schedule) {
  // The R2C post-process scatters its bins over the blocks, and two passes are then faster.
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
  std::array blocks{BlockConfig(shapes[0], target), BlockConfig(shapes[1], target)};
  const unsigned threads = std::max(blocks[0].threads, blocks[1].threads);
  const std::size_t value_size = complex_size(shapes[0].precision());
  Kernel kernel{.source = {"keel_" + name(), ""},
                .threads = threads,
                .blocks_per_sm = std::min(blocks[0].blocks_per_sm, blocks[1].blocks_per_sm),
                .shared_bytes = value_size * blocks[1].ffts_per_block() * (cluster.first_ffts | 1),
                .cluster_blocks = cluster.blocks};
  ClusterConstants constants = cluster;
  std::vector<BlockKernelConfig> configs;
  std::vector<std::string> sources;
  for (std::size_t i = 0; i < 2; ++i) {
    BlockConfig& block = blocks.at(i);
    // Each thread keeps the registers that either pass was to have.
    kernel.blocks_per_sm =
        std::clamp(block.blocks_per_sm * block.threads / threads, 1U, kernel.blocks_per_sm);
    block.threads = threads;
    const BlockKernel parts = FourStepKernelSpec{shapes.at(i), passes.at(i)}.parts(block);
    const Kernel own = make_block_kernel<FourStepParams>(block, parts);
    constants.second_tables = static_cast<unsigned>(kernel.tables.size() / value_size);
    kernel.tables.insert(kernel.tables.end(), own.tables.begin(), own.tables.end());
    kernel.shared_bytes = std::max(kernel.shared_bytes, own.shared_bytes);
    configs.push_back(std::any_cast<BlockKernelConfig>(own.config));
    sources.push_back(config_source(i == 0 ? "FirstPass" : "SecondPass", block, parts.constants));
  }
  // A real transform waits longer between its loads and its stores, and gains from a fifth block.
  const bool is_real =
      std::ranges::any_of(shapes, [](const PassShape& shape) { return is_onesided(shape.kind); }) ||
      std::ranges::any_of(passes, &FourStepConstants::is_pairwise);
  if (is_real && threads == 256 && kernel.blocks_per_sm == 4 &&
      value_size == sizeof(Complex<float>))
    kernel.blocks_per_sm = 5;
  kernel.source.text =
      substitute(kClusterTemplate, {{"scope", kernel.source.name + "_scope"},
                                    {"first", sources[0]},
                                    {"second", sources[1]},
                                    {"constants", source_of(constants)},
                                    {"params_size", concat(sizeof(Params))},
                                    {"blocks", concat(cluster.blocks)},
                                    {"threads", concat(threads)},
                                    {"blocks_per_sm", concat(kernel.blocks_per_sm)},
                                    {"name", kernel.source.name}});
  kernel.config = ClusterKernelConfig{constants, {configs[0], configs[1]}};
  kernel.set_grid<Params>([grid = detail::BatchGrid(blocks[0]), size = cluster.blocks](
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
