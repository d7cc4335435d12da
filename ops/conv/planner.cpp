#include "ops/conv/planner.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <tuple>

#include "ops/conv/four_step_kernel.h"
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
constexpr std::int64_t kMaxPoints = 1 << 20;

// Costs are in radix-2 stages of one point, forward and inverse. They were fitted on an H100.
constexpr std::int64_t kPointCost = 8;  // For its load, its product and its store.
constexpr double kPartitionCost = 6;    // For each real value that the sum of the partitions moves.
constexpr double kUnfusedCost = 72;     // For each real value that plain FFTs take.
constexpr double kDelayCost = 8;        // For each point's product with a later partition.
constexpr std::int64_t kLongCost = 34;  // For a point of a segment that no block holds, in all.
/// On an H200 with 16-bit values, it hardly varies from 64 to 1024 points.
constexpr double kNanosecondsPerPoint = 4.3e-3;

/// Of a delay line, which one block takes in turn. Each keeps a spectrum, and needs a kernel of its
/// own.
constexpr std::int64_t kMaxSteps = 3;

/// The signal's windows that a delay line takes, as in ConvParams.
struct Windows {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

struct Segmentation {
  std::int64_t points = 0;
  std::int64_t taps = 0;     ///< In each partition.
  std::int64_t results = 0;  ///< From each segment.
  std::int64_t discarded = 0;
  Windows windows{};     ///< None without a delay line.
  bool is_long = false;  ///< No block holds a segment.
};

std::int64_t pieces_of(std::int64_t whole, std::int64_t piece) {
  return static_cast<std::int64_t>(divide_up(whole, piece));
}
std::int64_t aligned(std::int64_t count) {
  return static_cast<std::int64_t>(round_up(count, kAlignedValues));
}

ConvKernelSpec kernel_for(const ConvProblem& problem, std::int64_t points,
                          std::int64_t delays = 0) {
  return {problem.is_complex, static_cast<int>(points), problem.input, problem.output,
          static_cast<int>(delays)};
}

/// `shape` is that of a block FFT of a whole segment, if there were one.
LongSegment long_segment(const PassShape& shape) {
  return {shape.kind == Kind::c2c, shape.lengths[0], shape.input.precision, shape.output.precision};
}

/// Whether one segment of `size` samples gives every result, because only zeros wrap around.
bool fits_whole(const ConvProblem& problem, std::int64_t size, std::int64_t discarded) {
  const auto [samples, taps, start, count] =
      std::tuple(problem.samples, problem.taps, problem.start, problem.count);
  if (taps > size || discarded + count > size) return false;
  if (!problem.correlates) return samples + taps - 1 - start <= size;
  return samples - start <= size && start + count + taps - 1 <= size;
}

/// Those of the segments, and before them any others in which a later partition meets a sample. A
/// correlation's later partitions meet later samples, so it goes backwards.
Windows windows_of(const ConvProblem& problem, std::int64_t hop) {
  const std::int64_t segments = pieces_of(problem.count, hop);
  const std::int64_t samples_before =
      problem.correlates ? problem.samples - problem.start - segments * hop : problem.start;
  const std::int64_t others = std::min(pieces_of(std::max<std::int64_t>(samples_before, 0), hop),
                                       pieces_of(problem.taps, hop) - 1);
  return {problem.correlates ? segments - 1 + others : -others, segments + others};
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

std::optional<Segmentation> with_delay_line(const ConvProblem& problem, std::int64_t points) {
  const std::int64_t hop = problem.is_complex ? points / 2 : points;
  const Windows windows = windows_of(problem, hop);
  const std::int64_t partitions = pieces_of(problem.taps, hop);
  if (partitions < 2 || partitions > windows.count || windows.count > kMaxSteps) return {};
  return Segmentation{points, hop, hop, problem.correlates ? 0 : hop, windows};
}

double cost_of(const ConvProblem& problem, const Segmentation& segmentation) {
  const auto partitions = static_cast<double>(pieces_of(problem.taps, segmentation.taps));
  const auto segments = static_cast<double>(pieces_of(problem.count, segmentation.results));
  const std::int64_t stages = std::countr_zero(static_cast<std::uint64_t>(segmentation.points));
  const std::int64_t each = segmentation.is_long ? kLongCost : stages + kPointCost;
  if (const auto steps = static_cast<double>(segmentation.windows.count); steps > 0) {
    return static_cast<double>(segmentation.points) *
           (static_cast<double>(each) * (steps + partitions / 2) +
            kDelayCost * steps * (partitions - 1));
  }
  const auto values = static_cast<double>(problem.count * (problem.is_complex ? 2 : 1));
  return static_cast<double>(segmentation.points * each) * partitions * (segments + 0.5) +
         (partitions > 1 ? kPartitionCost * (partitions + 1) * values : 0);
}

/// The batch plays no part, so that it changes no bit of a row's results.
std::optional<Segmentation> choose_segmentation(const ConvProblem& problem,
                                                std::size_t shared_bytes) {
  const std::int64_t whole = problem.samples + problem.taps - 1;
  const std::int64_t length = unfused_fft_length(problem.samples, problem.taps);
  // Unfused segments overlap by up to a half.
  const std::int64_t values = std::max(whole <= length ? length : 2 * whole, 2 * kMinPoints);
  double best_cost = kUnfusedCost * static_cast<double>(values * (problem.is_complex ? 2 : 1));
  std::optional<Segmentation> best;
  const auto consider = [&](const Segmentation& segmentation) {
    const double cost = cost_of(problem, segmentation);
    if (cost < best_cost) std::tie(best_cost, best) = std::pair(cost, segmentation);
  };
  const auto fits = [&](std::int64_t points) {
    return kernel_for(problem, points).shape.max_ffts_per_block(shared_bytes) > 0;
  };
  std::int64_t points = kMinPoints;
  for (; fits(points); points *= 2) {
    std::ranges::for_each(segmentations(problem, points), consider);
    // Only the longest FFT has kernels with a delay line, so that they are few.
    if (fits(2 * points)) continue;
    if (const auto delayed = with_delay_line(problem, points)) consider(*delayed);
  }
  // A long segment may need a workspace the size of the signal, and these need none.
  if (best && best->taps == problem.taps) return best;
  for (; points <= kMaxPoints && long_segment(kernel_for(problem, points).shape).fits(shared_bytes);
       points *= 2) {
    for (Segmentation& segmentation : segmentations(problem, points)) {
      segmentation.is_long = true;
      // Each partition of each segment would have a matrix in the workspace.
      if (segmentation.taps == problem.taps || segmentation.results >= problem.count)
        consider(segmentation);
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

/// `segments` and `outputs` are those that the signal's batch has for each row.
ConvLayout layout_of(const ConvProblem& problem, std::int64_t points, std::int64_t partitions,
                     std::int64_t segments, std::int64_t outputs) {
  std::vector<Dimension> filters{{points, problem.taps, 1, 1, 1, 1},
                                 {0, partitions, partitions, 0, 0, points}};
  std::vector<Dimension> signal{{points, problem.samples, problem.count, 1, 1, 1},
                                {0, segments, segments, 0, 0, 0},
                                {0, outputs, outputs, 0, 0, points}};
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

/// The parameters of the filters' launches and of the signal's.
struct ConvLaunches {
  /// Appends one of each kernel that `for_filters` and `for_signal` list.
  template <typename Spec>
  void add_to(Program& program, std::initializer_list<Spec> for_filters,
              std::initializer_list<Spec> for_signal) const {
    program.reserve(for_filters.size() + for_signal.size());
    for (const Spec& kernel : for_filters) add(program, kernel, filters, operand_buffer(0));
    for (const Spec& kernel : for_signal) add(program, kernel, signal, Buffer::input);
  }

  template <typename Spec>
  void add(Program& program, const Spec& kernel, const ConvParams& params, Buffer input) const {
    program.add(kernel, params,
                {{&params.fft.input.data, input},
                 {&params.fft.output.data, Buffer::output},
                 {&params.spectra.data, Buffer::workspace},
                 {&params.scratch, Buffer::workspace, spectrum_bytes}});
  }

  ConvParams filters;
  ConvParams signal;
  std::size_t spectrum_bytes;  ///< The workspace starts with the filters' spectra.
};

Program program_in_blocks(const ConvKernelSpec& kernel, const ConvLaunches& launches) {
  Program program = fused_program(
      kernel.shape, "one pass transforms the filters, and one convolves each segment in a block");
  const std::size_t delayed = kernel.delays > 0 ? launches.signal.steps - 1 : 0;
  program.workspace_size = launches.spectrum_bytes + delayed * kernel.shape.lengths[0] *
                                                         launches.signal.fft.batch.size *
                                                         complex_size(kernel.shape.precision());
  launches.add_to(program, {kernel}, {kernel});
  return program;
}

Planned<Program> program_in_passes(const PassShape& shape, const ConvLaunches& launches,
                                   Target target) {
  const LongSegment segment = long_segment(shape);
  const std::size_t points =
      std::size_t{1} * segment.points *
      std::max(launches.signal.fft.batch.size, launches.filters.fft.batch.size);
  // The passes count their FFTs, none of which is shorter than this, with 31 bits.
  if (points / kMinPoints > kMaxSamples) return Unsupported{"the batch is too large to index"};
  Program passes = fused_program(shape, "no block holds a segment, so it takes a four-step FFT");
  passes.workspace_size = launches.spectrum_bytes + points * complex_size(shape.precision());
  using enum ConvPass;
  launches.add_to<FourStepConvSpec>(passes, {{segment, forward}, {segment, product}},
                                    {{segment, forward}, {segment, product}, {segment, inverse}});
  const ClusterConvSpec cluster{segment, segment.cluster_blocks(target)};
  if (cluster.blocks == 0) return passes;

  Program program = fused_program(
      shape, "one pass transforms the filters, and one convolves each segment in a cluster");
  program.workspace_size = launches.spectrum_bytes;
  launches.add_to(program, {cluster}, {cluster});
  program.key.general_kernels = passes.key.kernels;
  program.by_passes = std::make_shared<const Program>(std::move(passes));
  return program;
}

}  // namespace

ConvKernelSpec::ConvKernelSpec(bool is_complex, int points, Precision input, Precision output,
                               int delays)
    : shape{.kind = is_complex ? Kind::c2c : Kind::r2c_twosided,
            .lengths = {points, 0},
            .input = {input},
            .output = {output},
            .fusion = {.spectral = true,
                       .right_angle = !is_complex,
                       .reads_operands = true,
                       .prefetches = delays > 0,
                       .in_loop = delays > 0}},
      delays(delays) {}

std::string ConvKernelSpec::name() const {
  return concat("convolution_", delays > 0 ? concat("in_", delays + 1, "_partitions_") : "",
                to_string(shape));
}

Kernel ConvKernelSpec::build(Target target) const {
  return make_block_kernel<Params>(
      BlockConfig(shape, target),
      {.name = name(),
       .definitions = delays > 0 ? R"(#include "ops/conv/delay_line.cuh")"
                                 : R"(#include "ops/conv/kernel.cuh")",
       .entry = delays > 0 ? "DelayLineKernel" : "ConvKernel",
       .constants = kernel_constants({.is_complex = shape.kind == Kind::c2c,
                                      .points = static_cast<unsigned>(shape.lengths[0]),
                                      .delays = delays})});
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

Planned<ConvProgram> plan_conv(const ConvProblem& problem, Target target) {
  if (const char* reason = why_too_long(problem)) return Unsupported{reason};
  const std::optional<Segmentation> chosen = choose_segmentation(problem, target.shared_bytes);
  if (!chosen) return Unsupported{"plain FFTs are faster for a filter this long"};
  const std::int64_t points = chosen->points;
  const std::int64_t partitions = pieces_of(problem.taps, chosen->taps);
  const bool has_delay_line = chosen->windows.count > 0;
  const std::int64_t segments = has_delay_line ? 1 : pieces_of(problem.count, chosen->results);
  const std::int64_t outputs = has_delay_line ? 1 : partitions;
  const auto taps = static_cast<int>(chosen->taps);

  ConvKernelSpec kernel = kernel_for(problem, points, partitions - outputs);
  if (outputs > 1) kernel.shape.output.precision = kernel.shape.precision();
  ConvLayout layout = layout_of(problem, points, partitions, segments, outputs);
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
  filters->steps = 1;

  // A long segment's store has its own conjugation.
  signal->fft.scales = chosen->is_long ? Scales{1, 1, 1, 1} : spectral_scales(kernel.shape, 1);
  signal->segments = Divisor(static_cast<unsigned>(segments));
  signal->partitions = Divisor(static_cast<unsigned>(outputs));
  signal->origin = static_cast<int>(problem.start - chosen->discarded);
  signal->hop = static_cast<int>(chosen->results);
  signal->partition_hop = problem.correlates ? taps : -taps;
  signal->segment_samples = static_cast<int>(problem.is_complex ? points : 2 * points);
  signal->discarded = static_cast<int>(chosen->discarded);
  signal->steps = static_cast<int>(chosen->windows.count);
  signal->first_segment = static_cast<int>(chosen->windows.first);
  signal->segment_step = problem.correlates ? -1 : 1;

  const ConvLaunches launches{
      *filters, *signal,
      std::size_t{1} * layout.spectrum_values * complex_size(kernel.shape.precision())};
  Planned<Program> program = chosen->is_long ? program_in_passes(kernel.shape, launches, target)
                                             : program_in_blocks(kernel, launches);
  if (!program) return program.unsupported();
  const std::int64_t row_points = points * partitions * pieces_of(problem.count, chosen->results);
  return ConvProgram{std::move(*program), outputs,
                     kNanosecondsPerPoint * static_cast<double>(row_points)};
}

}  // namespace keel
