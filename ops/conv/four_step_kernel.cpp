#include "ops/conv/four_step_kernel.h"

#include <algorithm>
#include <array>
#include <bit>

#include "ops/fft/cluster_kernel.h"
#include "ops/fft/cost_model.h"
#include "ops/jit/source_text.h"
#include "runtime/units.h"

namespace keel {
namespace {

constexpr std::array kPasses{ConvPass::forward, ConvPass::product, ConvPass::inverse};
/// So that a block takes enough neighbouring columns to read whole cache lines.
constexpr int kMaxRows = 256;

int rows_of(const LongSegment& segment) {
  return std::min(1 << std::countr_zero(static_cast<unsigned>(segment.points)) / 2, kMaxRows);
}
int columns_of(const LongSegment& segment) { return segment.points / rows_of(segment); }

std::string name_of(const LongSegment& segment) {
  return concat(segment.is_complex ? "complex_" : "real_", segment.points, '_',
                to_string(segment.input), "_to_", to_string(segment.output));
}

BlockKernel parts_of(const FourStepConvSpec& spec, const BlockConfig& block) {
  const LongSegment& segment = spec.segment;
  std::vector<Complex<double>> weights;
  const auto add_weights = [&](int count, int step) {
    for (long long i = 0; i < count; ++i)
      weights.push_back(root_of_unity<double>(i * step, 4LL * segment.points));
  };
  if (!segment.is_complex && spec.pass != ConvPass::product) {
    add_weights(rows_of(segment), columns_of(segment));
    add_weights(columns_of(segment), 1);
  }
  return {.name = spec.name(),
          .definitions = R"(#include "ops/conv/four_step.cuh")",
          .entry = "FourStepConvKernel",
          .constants = kernel_constants({.is_complex = segment.is_complex,
                                         .points = static_cast<unsigned>(segment.points),
                                         .pass = spec.pass,
                                         .weights = block.table_values}),
          .tables = std::move(weights)};
}

/// Launches the blocks of `block`'s pass for each segment of the batch.
auto grid_of(const LongSegment& segment, const BlockConfig& block) {
  return [lines = static_cast<std::size_t>(segment.points / block.shape.lengths[0]),
          ffts = block.ffts_per_block()](ConvParams& params, const GpuCapacity& gpu) {
    params.fft.prefetch_distance = gpu.resident_blocks * 4 / 5;
    return static_cast<unsigned>(divide_up(params.fft.batch.size * lines, ffts));
  };
}

}  // namespace

bool LongSegment::fits(std::size_t shared_bytes) const {
  const Access dense{working_precision(input)};
  const PassShape row{.lengths = {columns_of(*this), 0}, .input = dense, .output = dense};
  return row.max_ffts_per_block(shared_bytes) > 0;
}

unsigned LongSegment::cluster_blocks(Target target) const {
  const int length = columns_of(*this);
  const unsigned ffts = cluster_ffts_per_block(length, length, working_precision(input));
  const unsigned blocks = ffts == 0 ? 0 : rows_of(*this) / ffts;
  return blocks >= 2 && blocks <= target.max_cluster_blocks ? blocks : 0;
}

PassShape LongSegment::shape_of(ConvPass pass, std::size_t shared_bytes,
                                unsigned cluster_blocks) const {
  const bool is_row = pass == ConvPass::product;
  const int length = is_row ? columns_of(*this) : rows_of(*this);
  const Access between{working_precision(input), is_row ? Innermost::first_axis : Innermost::batch,
                       is_row};
  PassShape shape{.lengths = {length, 0},
                  .input = between,
                  .output = between,
                  .fusion = {.spectral = is_row, .reads_operands = is_row, .prefetches = false}};
  shape.radices[0] = row_radices(shape, 0, shared_bytes);
  if (pass == ConvPass::forward) {
    shape.input.precision = input;
    if (!is_complex) shape.kind = Kind::r2c_twosided;
  } else {
    shape.earlier = {points / length, /*factors_twiddles=*/true};
  }
  if (pass == ConvPass::inverse) {
    shape.output.precision = output;
    if (!is_complex) shape.kind = Kind::c2r_twosided;
  }
  if (cluster_blocks > 0) {
    shape.fusion.ffts_per_block = points / length / cluster_blocks;
    shape.fusion.loads_shared = pass != ConvPass::forward;
  }
  return shape;
}

std::string FourStepConvSpec::name() const {
  constexpr std::array kNames{"forward_", "product_", "inverse_"};
  return concat("convolution_", kNames.at(static_cast<int>(pass)), name_of(segment));
}

Kernel FourStepConvSpec::build(Target target) const {
  const BlockConfig block(segment.shape_of(pass, target.shared_bytes), target);
  Kernel kernel = make_block_kernel<Params>(block, parts_of(*this, block));
  kernel.set_grid<Params>(grid_of(segment, block));
  return kernel;
}

std::string ClusterConvSpec::name() const { return "convolution_cluster_" + name_of(segment); }

Kernel ClusterConvSpec::build(Target target) const {
  ClusterKernelParts parts{
      name(), R"(#include "ops/conv/cluster.cuh")", "ClusterConvKernel", {.blocks = blocks}, {}};
  for (const ConvPass pass : kPasses) {
    const BlockConfig block(segment.shape_of(pass, target.shared_bytes, blocks), target);
    parts.passes.push_back({block, parts_of({segment, pass}, block)});
  }
  Kernel kernel = make_cluster_kernel(parts, sizeof(Params));
  kernel.set_grid<Params>(grid_of(segment, parts.passes.front().block));
  return kernel;
}

KernelConstants kernel_constants(const ConvConstants& constants) {
  return {constants,
          initializer<ConvConstants>(
              "ConvConstants", field("is_complex", constants.is_complex),
              field("points", constants.points), field("delays", constants.delays),
              field("pass", "ConvPass", constants.pass), field("weights", constants.weights))};
}

}  // namespace keel
