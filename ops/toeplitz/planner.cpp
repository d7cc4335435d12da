#include "ops/toeplitz/planner.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "ops/fft/addressing.h"
#include "ops/fft/block_kernel.h"
#include "ops/jit/source_text.h"
#include "runtime/units.h"

namespace keel {
namespace {

constexpr int kVector = ToeplitzParams::kVector;
constexpr int kChunk = ToeplitzParams::kChunk;
constexpr int kTile = ToeplitzParams::kTile;

constexpr int kMinArchitecture = 80;  // The first with `mma.m16n8k16`.
constexpr std::int64_t kMinCapacity = 256;
/// A result's work grows with the taps, and an FFT's only with their logarithm.
constexpr std::int64_t kMaxCapacity = 1024;

constexpr const char* kKernelTemplate = R"(#include "ops/toeplitz/kernel.cuh"

namespace keel {

static_assert(sizeof(ToeplitzParams) == $params_size);

extern "C" __global__ void __launch_bounds__(ToeplitzParams::kThreads, $blocks_per_sm)
$name(const ToeplitzParams params, const void* /*tables*/) {
  ToeplitzKernel<$element, $tap>(params, dynamic_shared_memory<Pairs<4>>()).run();
}

}  // namespace keel
)";

/// Towards minus infinity, to a multiple of a power of two.
std::int64_t round_down(std::int64_t value, std::int64_t unit) { return value & -unit; }

/// Squares at either end of the filter reach past it, by up to a tile and a chunk.
int tap_groups(std::int64_t taps) {
  return static_cast<int>(divide_up(taps + 2 * (kTile + kChunk), kVector));
}

std::size_t shared_bytes_of(const ToeplitzKernelSpec& spec) {
  constexpr std::size_t kEntryTaps = 4;
  return std::size_t{ToeplitzParams::kSegmentsPerBlock} * spec.capacity * real_size(spec.element) +
         kEntryTaps * kVector * tap_groups(spec.capacity) * real_size(spec.tap);
}

/// The second term of float32 taps needs the registers and the shared memory of a third block.
unsigned blocks_per_sm_of(const ToeplitzKernelSpec& spec) {
  return spec.tap == Precision::float32 ? 2 : 3;
}

std::string source_name(const ToeplitzKernelSpec& spec) {
  return concat("toeplitz_", to_string(spec.element), "_by_", to_string(spec.tap));
}

/// As in ToeplitzParams.
struct Segmentation {
  std::int64_t origin;
  std::int64_t hop;
  std::int64_t shift;
  std::int64_t window;
  std::int64_t capacity;
};

std::int64_t capacity_for(std::int64_t size) {
  return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::max(size, kMinCapacity)));
}

std::optional<Segmentation> choose_segmentation(const ConvProblem& problem) {
  // A correlation is a later part of the convolution with the reversed taps.
  const std::int64_t start = problem.start + (problem.correlates ? problem.taps - 1 : 0);
  const std::int64_t earliest = round_down(start - (problem.taps - 1), kVector);

  const std::int64_t origin = std::max<std::int64_t>(earliest, 0);
  const std::int64_t window =
      std::max(std::min(problem.samples, start + problem.count), origin) - origin;
  if (const std::int64_t size = std::max(window, problem.taps); size <= kMaxCapacity) {
    return Segmentation{origin, problem.count, start - origin, window, capacity_for(size)};
  }
  // Neighbouring windows overlap by the taps, so a window should be several times as long.
  if (2 * problem.taps > kMaxCapacity) return std::nullopt;
  const std::int64_t capacity = std::min(capacity_for(4 * problem.taps), kMaxCapacity);
  const std::int64_t shift = start - earliest;
  const std::int64_t hop = round_down(capacity - shift, kTile);
  return Segmentation{earliest, hop, shift, shift + hop, capacity};
}

/// Parameters with only their sizes and strides set, or nothing if the kernel cannot index them.
std::optional<ToeplitzParams> addressed(const ConvProblem& problem, std::int64_t segments) {
  std::vector<Dimension> dimensions{{problem.taps, problem.samples, problem.count, 1, 1, 1},
                                    {0, segments, segments, 0, 0, 0}};
  ToeplitzParams params{};
  params.input_has_whole_vectors = problem.samples % kVector == 0;
  params.output_has_whole_vectors = problem.count % kVector == 0;
  std::int64_t results = problem.count;
  std::int64_t per_filter = segments;
  for (Dimension row : problem.rows) {
    row.output_stride = results;
    dimensions.push_back(row);
    results *= row.input_size;
    if (row.operand_stride == 0) per_filter *= row.input_size;
    if (row.input_stride % kVector != 0) params.input_has_whole_vectors = false;
  }
  std::stable_partition(dimensions.begin() + 2, dimensions.end(),
                        [](const Dimension& row) { return row.operand_stride == 0; });
  const std::optional<FftParams> strides =
      make_params({.lengths = {1, 0}}, dimensions, BatchOrder::as_given, &params.taps);
  if (!strides) return std::nullopt;
  params.input = strides->input;
  params.output = strides->output;
  params.batch = strides->batch;
  params.segments = Divisor(static_cast<unsigned>(segments));
  params.segments_per_filter = static_cast<unsigned>(per_filter);
  params.blocks_per_filter =
      Divisor(static_cast<unsigned>(divide_up(per_filter, ToeplitzParams::kSegmentsPerBlock)));
  params.blocks = params.batch.size / params.segments_per_filter * params.blocks_per_filter.value();
  return params;
}

const char* why_not_on_tensor_cores(const ConvProblem& problem, const DeviceProperties& gpu) {
  if (gpu.architecture < kMinArchitecture) return "the GPU's tensor cores are too old";
  if (problem.is_complex || real_size(problem.input) != 2 || problem.output != problem.input) {
    return "the signal and the results are not real values in 16 bits";
  }
  if (problem.input == Precision::float16 && problem.filter != problem.input) {
    return "float16 does not have the range of float32 taps";
  }
  return why_too_long(problem);
}

/// Other GPUs have another ratio of tensor cores to the rest, and single values are slow to move.
bool has_fitted_cost(const ToeplitzParams& params, const DeviceProperties& gpu) {
  return gpu.architecture == 90 && params.input_has_whole_vectors &&
         params.output_has_whole_vectors;
}

/// Fitted on an H200. A block takes as long for one segment as for all that it could have.
double nanoseconds_of(const ToeplitzKernelSpec& spec, const ToeplitzParams& params) {
  constexpr double kBlockCost = 8;
  constexpr double kProductCost = 0.205;  // For a tile and a chunk.
  constexpr double kValueCost = 0.012;    // For each sample or result of one segment.
  constexpr unsigned kMultiprocessors = 132;
  int products = 0;
  for (int own = 0; own * kChunk < params.hop; own += kTile / kChunk) {
    products += std::max(std::min(own + params.chunks_after + 1, params.chunks) -
                             std::max(own - params.chunks_before, 0),
                         0);
  }
  const int terms = spec.tap == Precision::float32 ? 2 : 1;
  return std::max(params.blocks, kMultiprocessors) *
         (kBlockCost + kProductCost * terms * products +
          kValueCost * (params.chunks * kChunk + params.hop));
}

}  // namespace

std::string ToeplitzKernelSpec::name() const { return concat(source_name(*this), '_', capacity); }

Kernel ToeplitzKernelSpec::build(Target /*target*/) const {
  const std::string symbol = "keel_" + source_name(*this);
  const unsigned blocks = blocks_per_sm_of(*this);
  Kernel kernel{
      .source = {symbol, substitute(kKernelTemplate, {{"params_size", concat(sizeof(Params))},
                                                      {"blocks_per_sm", concat(blocks)},
                                                      {"name", symbol},
                                                      {"element", to_string(element)},
                                                      {"tap", to_string(tap)}})},
      .threads = Params::kThreads,
      .blocks_per_sm = blocks,
      .shared_bytes = shared_bytes_of(*this),
      .config = *this};
  // With shorter windows, or twice the products, finding the addresses costs more than it saves.
  const bool prefetches = capacity == kMaxCapacity && tap == element;
  kernel.set_grid<Params>([prefetches](Params& params, const GpuCapacity& gpu) {
    params.prefetch_distance = prefetches ? gpu.resident_blocks * 2 / 5 : 0;
    return params.blocks;
  });
  return kernel;
}

Planned<Program> plan_toeplitz(const ConvProblem& problem, const DeviceProperties& gpu,
                               std::optional<double> ffts_nanoseconds_per_row) {
  if (const char* reason = why_not_on_tensor_cores(problem, gpu)) return Unsupported{reason};
  const std::optional<Segmentation> chosen = choose_segmentation(problem);
  if (!chosen) return Unsupported{"the filter is too long for a matrix product"};
  const ToeplitzKernelSpec kernel{problem.input, problem.filter,
                                  static_cast<int>(chosen->capacity)};
  if (shared_bytes_of(kernel) > gpu.shared_memory_per_block) {
    return Unsupported{"the windows do not fit in shared memory"};
  }
  std::optional<ToeplitzParams> params =
      addressed(problem, static_cast<std::int64_t>(divide_up(problem.count, chosen->hop)));
  if (!params) return Unsupported{kTooScattered};

  const auto whole_chunks = [](std::int64_t size) {
    return static_cast<int>(round_down(size, kChunk) / kChunk);
  };
  params->origin = static_cast<int>(chosen->origin);
  params->hop = static_cast<int>(chosen->hop);
  params->shift = static_cast<int>(chosen->shift);
  params->chunks = whole_chunks(chosen->window + kChunk - 1);
  params->chunks_before = whole_chunks(problem.taps - 1 - chosen->shift + kChunk - 1);
  params->chunks_after = whole_chunks(chosen->shift + kTile - 1);
  params->tap_groups = tap_groups(problem.taps);
  params->reverses_taps = problem.correlates;
  if (ffts_nanoseconds_per_row) {
    const unsigned rows = params->batch.size / params->segments.value();
    if (!has_fitted_cost(*params, gpu) ||
        nanoseconds_of(kernel, *params) > *ffts_nanoseconds_per_row * rows) {
      return Unsupported{"FFTs are faster"};
    }
  }

  Program program = fused_program({.kind = Kind::r2c, .lengths = {kernel.capacity, 0}},
                                  "one pass multiplies by each filter's matrix on tensor cores");
  program.add(kernel, *params,
              {{&params->input.data, Buffer::input},
               {&params->output.data, Buffer::output},
               {&params->taps.data, operand_buffer(0)}});
  return program;
}

}  // namespace keel
