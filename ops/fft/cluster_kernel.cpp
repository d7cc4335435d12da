#include "ops/fft/cluster_kernel.h"

#include <algorithm>
#include <array>
#include <bit>

#include "ops/jit/source_text.h"
#include "runtime/units.h"

namespace keel {
namespace {

/// Blocks wait for each other twice, so an SM needs several to stay busy.
constexpr std::size_t kBlockBytes = 34_KiB;
/// With fewer FFTs in a block, its writes to other blocks are too scattered.
constexpr unsigned kMinFfts = 8;

constexpr const char* kClusterTemplate = R"(#include "ops/fft/device/constant_stages.cuh"
$definitions

namespace keel::$scope {

$configs
struct Config {
$aliases  static constexpr auto constants() { return $constants; }
};

using Entry = $entry<Config>;
static_assert(sizeof(Entry::Params) == $params_size);

extern "C" __global__ void __cluster_dims__($blocks) __launch_bounds__($threads, $blocks_per_sm)
$name(const Entry::Params params, const Entry::Value* __restrict__ tables) {
  Entry::run(params, tables, dynamic_shared_memory<Entry::Value>());
}

}
)";

/// Gives every pass the threads of the largest, and returns the blocks that an SM then holds.
unsigned share_threads(ClusterKernelParts& parts) {
  unsigned threads = 0;
  for (const ClusterPass& pass : parts.passes) threads = std::max(threads, pass.block.threads);
  unsigned blocks = ~0U;
  for (ClusterPass& pass : parts.passes) {
    // Each thread keeps the registers that any pass was to have.
    blocks = std::clamp(pass.block.blocks_per_sm * pass.block.threads / threads, 1U, blocks);
    pass.block.threads = threads;
  }
  // Blocks wait for each other so long that one more is worth a few spills, but not those of
  // float64.
  const bool is_float = parts.passes.front().block.shape.precision() == Precision::float32;
  return is_float && blocks >= 3 && blocks <= 4 ? blocks + 1 : blocks;
}

}  // namespace

Target target_for(const DeviceProperties& gpu) {
  Target target(gpu.shared_memory_per_block);
  // More than 8 is not portable, and only the data-center GPUs allow it.
  if (gpu.architecture >= 90) target.max_cluster_blocks = gpu.architecture < 110 ? 16 : 8;
  return target;
}

unsigned cluster_ffts_per_block(std::int64_t length, std::int64_t values, Precision precision) {
  if (!std::has_single_bit(static_cast<std::uint64_t>(length))) return 0;
  const auto ffts =
      static_cast<unsigned>(std::bit_floor(kBlockBytes / complex_size(precision) / values));
  return ffts < kMinFfts || ffts > 4 * kMinFfts ? 0 : ffts;
}

std::string source_of(const ClusterConstants& cluster) {
  return initializer<ClusterConstants>(
      "ClusterConstants", field("blocks", cluster.blocks), field("first_ffts", cluster.first_ffts),
      field("second_ffts", cluster.second_ffts), field("is_four_step", cluster.is_four_step),
      field("second_tables", cluster.second_tables), field("third_tables", cluster.third_tables));
}

Kernel make_cluster_kernel(ClusterKernelParts parts, std::size_t params_size) {
  constexpr std::array kNames{"First", "Second", "Third"};
  Kernel kernel{.source = {"keel_" + parts.name, ""},
                .threads = 0,
                .blocks_per_sm = share_threads(parts),
                .cluster_blocks = parts.constants.blocks};
  ClusterKernelConfig config{parts.entry, parts.constants, {}};
  std::string configs;
  std::string aliases;
  for (std::size_t i = 0; i < parts.passes.size(); ++i) {
    const auto& [block, own_parts] = parts.passes[i];
    const std::size_t value_size = complex_size(block.shape.precision());
    const Kernel own = detail::make_block_kernel(block, own_parts, params_size);
    kernel.threads = own.threads;
    kernel.shared_bytes = std::max(kernel.shared_bytes, own.shared_bytes);
    if (i > 0) {
      const Stage& first = block.stages.front();
      kernel.shared_bytes =
          std::max(kernel.shared_bytes, value_size * first.ffts_per_block * (first.points + 1));
      (i == 1 ? config.cluster.second_tables : config.cluster.third_tables) =
          static_cast<unsigned>(kernel.tables.size() / value_size);
    }
    kernel.tables.insert(kernel.tables.end(), own.tables.begin(), own.tables.end());
    config.passes.push_back(std::any_cast<BlockKernelConfig>(own.config));
    const std::string name = concat(kNames.at(i), "Pass");
    configs += config_source(name, block, own_parts.constants);
    aliases += concat("  using ", kNames.at(i), " = ", name, ";\n");
  }
  kernel.source.text =
      substitute(kClusterTemplate, {{"definitions", parts.definitions},
                                    {"scope", kernel.source.name + "_scope"},
                                    {"configs", configs},
                                    {"aliases", aliases},
                                    {"constants", source_of(config.cluster)},
                                    {"entry", parts.entry},
                                    {"params_size", concat(params_size)},
                                    {"blocks", concat(kernel.cluster_blocks)},
                                    {"threads", concat(kernel.threads)},
                                    {"blocks_per_sm", concat(kernel.blocks_per_sm)},
                                    {"name", kernel.source.name}});
  kernel.config = std::move(config);
  return kernel;
}

}  // namespace keel
