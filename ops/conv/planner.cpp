#include "ops/conv/planner.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "ops/fft/addressing.h"
#include "ops/fft/block_kernel.h"
#include "ops/fft/scales.h"
#include "ops/jit/source_text.h"
#include "runtime/units.h"

namespace keel {
namespace {

/// In a row with its filter.
constexpr std::int64_t kMaxSamples = 1 << 30;
/// Segments are powers of two from this, so that few kernels serve every length.
constexpr std::int64_t kMinPoints = 64;

// Costs are in radix-2 stages of one point, forward and inverse. They were fitted on an H100.
constexpr std::int64_t kPointCost = 8;  // For its load, its product and its store.
constexpr double kPartitionCost = 6;    // For each real value that the sum of the partitions moves.
constexpr double kUnfusedCost = 72;     // For each real value that plain FFTs take.

struct Segmentation {
  std::int64_t points = 0;
  std::int64_t taps = 0;     ///< In each partition.
  std::int64_t results = 0;  ///< From each segment.
  std::int64_t discarded = 0;
};

std::int64_t pieces_of(std::int64_t whole, std::int64_t piece) {
  return static_cast<std::int64_t>(divide_up(whole, piece));
}
std::int64_t aligned(std::int64_t count) {
  return static_cast<std::int64_t>(round_up(count, kAlignedValues));
}

ConvKernelSpec kernel_for(const ConvProblem& problem, std::int64_t points) {
  return {problem.is_complex, static_cast<int>(points), problem.input, problem.output};
}

/// Whether one segment of `size` samples gives every result, because only zeros wrap around.
bool fits_whole(const ConvProblem& problem, std::int64_t size, std::int64_t discarded) {
  const auto [samples, taps, start, count] =
      std::tuple(problem.samples, problem.taps, problem.start, problem.count);
  if (taps > size || discarded + count > size) return false;
  if (!problem.correlates) return samples + taps - 1 - start <= size;
  return samples - start <= size && start + count + taps - 1 <= size;
}

std::vector<Segmentation> segmentations(const ConvProblem& problem, std::int64_t points) {
  const std::int64_t size = problem.is_complex ? points : 2 * points;
  const std::int64_t early =
      problem.correlates ? 0 : std::clamp<std::int64_t>(problem.start, 0, problem.taps - 1);
  if (fits_whole(problem, size, early)) {
    return {{points, problem.taps, problem.count, early}};
  }
  // All the taps, or all the results, or half a segment of each.
  std::vector<Segmentation> found;
  for (const std::int64_t max_taps : {problem.taps, size - aligned(problem.count), size / 2}) {
    const std::int64_t taps = std::min(max_taps, problem.taps);
    if (taps < 1 || aligned(taps - 1) >= size) continue;
    const std::int64_t overlap = aligned(taps - 1);
    found.push_back({points, taps, size - overlap, problem.correlates ? 0 : overlap});
  }
  return found;
}

double cost_of(const ConvProblem& problem, const Segmentation& segmentation) {
  const auto partitions = static_cast<double>(pieces_of(problem.taps, segmentation.taps));
  const auto segments = static_cast<double>(pieces_of(problem.count, segmentation.results));
  const std::int64_t each =
      std::countr_zero(static_cast<std::uint64_t>(segmentation.points)) + kPointCost;
  const auto values = static_cast<double>(problem.count * (problem.is_complex ? 2 : 1));
  return static_cast<double>(segmentation.points * each) * partitions * (segments + 0.5) +
         (partitions > 1 ? kPartitionCost * (partitions + 1) * values : 0);
}

std::optional<Segmentation> choose_segmentation(const ConvProblem& problem,
                                                std::size_t shared_bytes) {
  const std::int64_t whole = problem.samples + problem.taps - 1;
  const std::int64_t length = unfused_fft_length(problem.samples, problem.taps);
  // Unfused segments overlap by up to a half.
  const std::int64_t values = std::max(whole <= length ? length : 2 * whole, 2 * kMinPoints);
  double best_cost = kUnfusedCost * static_cast<double>(values * (problem.is_complex ? 2 : 1));
  std::optional<Segmentation> best;
  for (std::int64_t points = kMinPoints;
       kernel_for(problem, points).shape.max_ffts_per_block(shared_bytes) > 0; points *= 2) {
    for (const Segmentation& segmentation : segmentations(problem, points)) {
      const double cost = cost_of(problem, segmentation);
      if (cost < best_cost) std::tie(best_cost, best) = std::pair(cost, segmentation);
    }
  }
  return best;
}

/// The dimensions of the two launches, each starting with the FFT's own.
struct ConvLayout {
  std::vector<Dimension> filters;
  std::vector<Dimension> signal;
  std::int64_t spectrum_values;  ///< In the spectra of all filters.
};

ConvLayout layout_of(const ConvProblem& problem, std::int64_t points, std::int64_t segments,
                     std::int64_t partitions) {
  std::vector<Dimension> filters{{points, problem.taps, 1, 1, 1, 1},
                                 {0, partitions, partitions, 0, 0, points}};
  std::vector<Dimension> signal{{points, problem.samples, problem.count, 1, 1, 1},
                                {0, segments, segments, 0, 0, 0},
                                {0, partitions, partitions, 0, 0, points}};
  std::int64_t spectra = partitions * points;
  std::int64_t results = problem.count;
  for (const Dimension& row : problem.rows) {
    const std::int64_t size = row.input_size;
    const bool is_shared = row.operand_stride == 0;
    signal.push_back({0, size, size, row.input_stride, results, is_shared ? 0 : spectra});
    results *= size;
    if (is_shared) continue;
    filters.push_back({0, size, size, row.operand_stride, 0, spectra});
    spectra *= size;
  }
  signal[2].output_stride = results;
  // Rows that share a filter go together, so that they find it in the cache.
  std::stable_partition(signal.begin() + 3, signal.end(),
                        [](const Dimension& row) { return row.operand_stride == 0; });
  return {std::move(filters), std::move(signal), spectra};
}

/// Parameters with only their sizes and strides set, or nothing if the kernel cannot index them.
std::optional<ConvParams> addressed(const PassShape& shape, std::vector<Dimension>& dimensions) {
  ConvParams params{};
  const std::optional<FftParams> fft =
      make_params(shape, dimensions, BatchOrder::as_given, &params.spectra);
  if (!fft) return std::nullopt;
  params.fft = *fft;
  return params;
}

}  // namespace

ConvKernelSpec::ConvKernelSpec(bool is_complex, int points, Precision input, Precision output)
    : shape{.kind = is_complex ? Kind::c2c : Kind::r2c_twosided,
            .lengths = {points, 0},
            .input = {input},
            .output = {output},
            .fusion = {.spectral = true,
                       .right_angle = !is_complex,
                       .reads_operands = true,
                       .prefetches = false}} {}

Kernel ConvKernelSpec::build(std::size_t shared_bytes) const {
  const ConvConstants constants{.is_complex = shape.kind == Kind::c2c};
  return make_block_kernel<Params>(BlockConfig(shape, shared_bytes),
                                   {.name = name(),
                                    .definitions = R"(#include "ops/conv/kernel.cuh")",
                                    .entry = "ConvKernel",
                                    .constants_source = initializer<ConvConstants>(
                                        "ConvConstants", field("is_complex", constants.is_complex)),
                                    .constants = constants});
}

std::int64_t unfused_fft_length(std::int64_t samples, std::int64_t taps) {
  constexpr std::int64_t kMinLength = 4096;
  const std::int64_t needed = std::min(samples + taps - 1, std::max(2 * taps, kMinLength));
  return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(needed));
}

const char* why_too_long(const ConvProblem& problem) {
  const std::int64_t span =
      std::max(problem.samples, problem.count) + problem.taps + std::abs(problem.start);
  return span > kMaxSamples ? "a row is too long to index" : nullptr;
}

Planned<ConvProgram> plan_conv(const ConvProblem& problem, std::size_t shared_bytes) {
  if (const char* reason = why_too_long(problem)) return Unsupported{reason};
  const std::optional<Segmentation> chosen = choose_segmentation(problem, shared_bytes);
  if (!chosen) return Unsupported{"plain FFTs are faster for a filter this long"};
  const std::int64_t points = chosen->points;
  const std::int64_t partitions = pieces_of(problem.taps, chosen->taps);
  const std::int64_t segments = pieces_of(problem.count, chosen->results);
  const auto taps = static_cast<int>(chosen->taps);

  ConvKernelSpec kernel = kernel_for(problem, points);
  if (partitions > 1) kernel.shape.output.precision = kernel.shape.precision();
  ConvLayout layout = layout_of(problem, points, segments, partitions);
  std::optional<ConvParams> filters = addressed(kernel.shape, layout.filters);
  std::optional<ConvParams> signal = addressed(kernel.shape, layout.signal);
  if (!filters || !signal) return Unsupported{kTooScattered};

  // The spectra take the inverse FFT's scale, and are conjugated for a correlation.
  const double scale = 1.0 / static_cast<double>(points);
  filters->fft.scales = {1, scale, problem.correlates ? -scale : scale, 1};
  filters->partitions = Divisor(static_cast<unsigned>(partitions));
  filters->partition_hop = filters->segment_samples = taps;
  filters->input_is_wide = problem.filter != problem.input;
  filters->transforms_filters = true;

  signal->fft.scales = spectral_scales(kernel.shape, 1);
  signal->segments = Divisor(static_cast<unsigned>(segments));
  signal->partitions = filters->partitions;
  signal->origin = static_cast<int>(problem.start - chosen->discarded);
  signal->hop = static_cast<int>(chosen->results);
  signal->partition_hop = problem.correlates ? taps : -taps;
  signal->segment_samples = static_cast<int>(problem.is_complex ? points : 2 * points);
  signal->discarded = static_cast<int>(chosen->discarded);

  Program program = fused_program(
      kernel.shape, "one pass transforms the filters, and one convolves each segment in a block");
  program.workspace_size = layout.spectrum_values * complex_size(kernel.shape.precision());
  program.reserve(2);
  program.add(kernel, *filters,
              {{&filters->fft.input.data, operand_buffer(0)},
               {&filters->fft.output.data, Buffer::output},
               {&filters->spectra.data, Buffer::workspace}});
  program.add(kernel, *signal,
              {{&signal->fft.input.data, Buffer::input},
               {&signal->fft.output.data, Buffer::output},
               {&signal->spectra.data, Buffer::workspace}});
  return ConvProgram{std::move(program), partitions};
}

}  // namespace keel
