#include "ops/fft/block_kernel.h"

#include <algorithm>
#include <span>

#include "ops/fft/general_block.h"
#include "ops/fft/tables.h"
#include "ops/jit/disk_cache.h"
#include "ops/jit/source_text.h"
#include "runtime/errors.h"
#include "runtime/units.h"

namespace keel {
namespace {

std::string source_of(const StageIo& io) {
  return initializer<StageIo>(
      "StageIo", field("format", "Format", io.format), field("contiguous", io.contiguous),
      field("centered", io.centered), field("onesided", io.onesided), field("chirp", io.chirp),
      field("last_point", io.last_point), field("right_angle", io.right_angle),
      field("pad_period", io.pad_period), field("pad", io.pad));
}

std::string source_of(const Twiddles& twiddles) {
  return initializer<Twiddles>("Twiddles", field("start", twiddles.start),
                               field("columns", twiddles.columns),
                               field("column_factors", twiddles.column_factors));
}

std::string source_of(const Stage& stage) {
  return initializer<Stage>(
      "Stage", field("op", "StageOp", stage.op), field("axis", stage.axis),
      field("points", stage.points), field("radix", stage.radix),
      field("sub_length", stage.sub_length), field("mirrored", stage.mirrored),
      field("ffts_per_block", stage.ffts_per_block), field("lines_per_fft", stage.lines_per_fft),
      field("threads_per_line", stage.threads_per_line),
      field("mapping", "ThreadMapping", stage.mapping), field("interleaved", stage.interleaved),
      field("in", source_of(stage.in)), field("out", source_of(stage.out)),
      field("fft_pitch", stage.fft_pitch), field("line_pitch", stage.line_pitch),
      field("point_pitch", stage.point_pitch), field("twiddles", source_of(stage.twiddles)),
      field("factors", stage.factors), field("prefetches", stage.prefetches),
      field("preloads_twiddles", stage.preloads_twiddles), field("in_loop", stage.in_loop),
      field("loads_shared", stage.loads_shared));
}

/// The static_asserts catch structs that the host and NVRTC lay out differently.
constexpr const char* kSpecializedTemplate = R"(#include "ops/fft/device/constant_stages.cuh"
$definitions

namespace keel::$scope {

$config
using Entry = $entry<Config>;
static_assert(sizeof(Entry::Params) == $params_size);

extern "C" __global__ void __launch_bounds__($threads, $blocks_per_sm)
$name(const Entry::Params params, const Complex<Config::Real>* __restrict__ tables) {
  Entry::run(params, tables, dynamic_shared_memory<Complex<Config::Real>>());
}

}
)";

constexpr const char* kConfigTemplate = R"(struct $list {
  static constexpr Stage stages[] = {
$stages  };
};

struct $config : ConstantStages<$list> {
  using Input = $input;
  using Output = $output;
  using Real = $real;
  static constexpr unsigned threads() { return $threads; }
  static constexpr auto constants() { return $constants; }
};
)";

constexpr const char* kGeneralEntryTemplate = R"(#include "ops/fft/device/general_kernel.cuh"
$definitions

namespace keel {

template <>
struct GeneralEntry<$id> : $entry<GeneralConfig<$real, $constants>> {
  static_assert(sizeof(Params) == $params_size && sizeof(GeneralLayout) == $layout_size);
};

}
)";

constexpr const char* kGeneralKernelTemplate = R"(
extern "C" __global__ void __launch_bounds__($threads, 1)
$name(const __grid_constant__ keel::GeneralParams params, const keel::GeneralLayout* __restrict__ layout) {
  keel::run_general_kernel<keel::$real$ids>(params, layout);
}
)";

unsigned id_of(const std::string& entry) {
  return static_cast<unsigned>(std::stoul(digest(entry).substr(0, 7), nullptr, 16));
}

KernelSource specialized_source(const BlockConfig& block, const BlockKernel& parts,
                                std::size_t params_size) {
  const std::string name = "keel_" + parts.name;
  return {name, substitute(kSpecializedTemplate,
                           {{"definitions", parts.definitions},
                            {"config", config_source("Config", block, parts.constants)},
                            {"threads", concat(block.threads)},
                            {"entry", parts.entry},
                            {"params_size", concat(params_size)},
                            {"blocks_per_sm", concat(block.blocks_per_sm)},
                            {"scope", name + "_scope"},
                            {"name", name}})};
}

/// The entry's part of a general kernel. It depends only on the entry and the working precision.
KernelSource general_source(const BlockConfig& block, const BlockKernel& parts,
                            std::size_t params_size) {
  const std::string real = to_string(block.shape.precision());
  const std::string& constants = parts.constants.source;
  return {"keel_general_" + real,
          substitute(kGeneralEntryTemplate,
                     {{"definitions", parts.definitions},
                      {"id", concat(id_of(parts.entry))},
                      {"entry", parts.entry},
                      {"real", real},
                      {"constants", parts.constants.value.has_value()
                                        ? constants.substr(0, constants.find('{'))
                                        : "int"},
                      {"params_size", concat(params_size)},
                      {"layout_size", concat(sizeof(GeneralLayout))}}),
          Variant::general};
}

template <typename Real>
std::vector<std::byte> table_bytes(const BlockConfig& block, const BlockKernel& parts) {
  std::vector<Complex<Real>> values(block.table_values);
  fill_tables(values.data(), block.shape, block.stages);
  for (const Complex<double> value : parts.tables) {
    values.push_back({static_cast<Real>(value.re), static_cast<Real>(value.im)});
  }
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

}  // namespace

std::string config_source(const std::string& name, const BlockConfig& block,
                          const KernelConstants& constants) {
  std::string stages;
  for (const Stage& stage : block.stages) stages += concat("    ", source_of(stage), ",\n");
  return substitute(kConfigTemplate, {{"list", name + "Stages"},
                                      {"config", name},
                                      {"stages", stages},
                                      {"input", to_string(block.shape.input.precision)},
                                      {"output", to_string(block.shape.output.precision)},
                                      {"real", to_string(block.shape.precision())},
                                      {"threads", concat(block.threads)},
                                      {"constants", constants.source}});
}

Kernel detail::make_block_kernel(const BlockConfig& block, const BlockKernel& parts,
                                 std::size_t params_size) {
  const bool is_double = block.shape.precision() == Precision::float64;
  Kernel kernel{
      .source = (block.general ? general_source : specialized_source)(block, parts, params_size),
      .threads = block.threads,
      .blocks_per_sm = block.blocks_per_sm,
      .shared_bytes = block.shared_bytes(),
      .tables = is_double ? table_bytes<double>(block, parts) : table_bytes<float>(block, parts),
      .config = BlockKernelConfig{block, parts.entry, parts.constants.value}};
  if (std::optional<GeneralLayout> layout = block.general) {
    layout->entry = id_of(parts.entry);
    std::memcpy(layout->constants, parts.constants.bytes.data(), sizeof(layout->constants));
    const auto bytes = std::as_bytes(std::span(&*layout, 1));
    kernel.tables.insert(kernel.tables.begin(), bytes.begin(), bytes.end());
  }
  return kernel;
}

detail::BatchGrid::BatchGrid(const BlockConfig& block)
    : ffts_per_block(block.ffts_per_block() / (block.shape.fusion.has_two_halves ? 2 : 1)),
      block_bytes(std::size_t{ffts_per_block} * block.shape.values_per_fft() *
                  complex_size(block.shape.precision())) {}

unsigned detail::BatchGrid::operator()(FftParams& params, const GpuCapacity& gpu) const {
  // Two fifths of the blocks that run at once, unless L2 would evict so much before it is used.
  params.prefetch_distance = static_cast<unsigned>(
      std::min(std::size_t{gpu.resident_blocks} * 2 / 5, gpu.l2_cache / 5 / block_bytes));
  return static_cast<unsigned>(divide_up(params.batch.size, ffts_per_block));
}

std::string general_kernel_function(std::span<const Kernel> entries) {
  std::string ids;
  for (const Kernel& each : entries) {
    ids += concat(", ", id_of(std::any_cast<const BlockKernelConfig&>(each.config).entry));
  }
  const auto& first = std::any_cast<const BlockKernelConfig&>(entries.front().config);
  return substitute(kGeneralKernelTemplate, {{"threads", concat(kMaxGeneralThreads)},
                                             {"name", entries.front().source.name},
                                             {"real", to_string(first.block.shape.precision())},
                                             {"ids", ids}});
}

Program fused_program(const PassShape& shape, const char* reason) {
  return {.key = {Engine::keel, shape.kind, shape.precision(), {shape.lengths[0]}},
          .reason = reason};
}

}  // namespace keel
