#include "ops/generated/planner.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>

#include "ops/fft/addressing.h"
#include "ops/fft/block_kernel.h"
#include "ops/fft/planner.h"
#include "runtime/errors.h"

namespace keel {
namespace {

static_assert(kMaxGeneratedTensors <= Buffers::kMaxOperands);

constexpr std::int64_t kMaxInt = std::numeric_limits<int>::max();
/// A smaller pass does not repay compiling a kernel for it.
constexpr std::int64_t kMinValuesToCompile = 1 << 18;
constexpr const char* kTooLarge = "its batch is too large for Keel's kernels";

/// Real values on both sides of a two-sided spectrum can go in pairs, at half the length.
bool mirrors(const GeneratedPass& pass) {
  const std::int64_t length = pass.lengths.front();
  return pass.transforms.front().kind == Kind::r2c_twosided &&
         pass.transforms.back().kind == Kind::c2r_twosided && length % 2 == 0 && length > 2;
}

PassShape shape_of(const GeneratedPass& pass) {
  const bool is_spectral = pass.transforms.size() == 2;
  const auto access = [&](Innermost innermost) {
    return Access{pass.precision, innermost, innermost != Innermost::batch};
  };
  return {.kind = mirrors(pass) ? Kind::r2c : pass.transforms.front().kind,
          .lengths = {static_cast<int>(pass.lengths[0]),
                      pass.lengths.size() == 2 ? static_cast<int>(pass.lengths[1]) : 0},
          .input = access(pass.input),
          .output = access(pass.output),
          .fusion = {.spectral = is_spectral, .reads_operands = is_spectral, .prefetches = false}};
}

const char* why_no_block(const GeneratedPass& pass, const DeviceProperties& gpu) {
  constexpr const char* kTooLong = "one block cannot hold a whole transform";
  if (const char* reason = why_no_kernels(gpu)) return reason;
  if (pass.batch.size() > kMaxBatchDimensions) return "its batch has too many dimensions";
  for (const std::int64_t length : pass.lengths) {
    if (length > kMaxLineLength || (pass.lengths.size() == 2 && !is_smooth(length)))
      return kTooLong;
  }
  const PassShape shape = shape_of(pass);
  if (const char* reason = shape.why_no_spectral_functor()) return reason;
  const int ffts = shape.max_ffts_per_block(gpu.shared_memory_per_block);
  return ffts < min_ffts_per_block(shape) ? kTooLong : nullptr;
}

/// A pass for each of its two transforms. The spectrum between them lies as the input does.
std::array<GeneratedPass, 2> halves_of(const GeneratedPass& pass) {
  std::array halves{pass, pass};
  halves[0].transforms = {pass.transforms[0]};
  halves[0].output = pass.input;
  halves[1].transforms = {pass.transforms[1]};
  return halves;
}

/// Two transforms may take a launch each. With a static length, they are two passes then.
Planned<int> count_launches(const GeneratedPass& pass, const DeviceProperties& gpu) {
  const char* const why_not_one = why_no_block(pass, gpu);
  if (why_not_one == nullptr) return 1;
  if (!pass.has_dynamic_length || pass.transforms.size() != 2) return Unsupported{why_not_one};
  for (const GeneratedPass& half : halves_of(pass)) {
    if (const char* reason = why_no_block(half, gpu)) return Unsupported{reason};
  }
  return 2;
}

double product_of(const std::vector<std::int64_t>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), 1.0, std::multiplies<double>());
}

const char* why_not_compiled(const GeneratedPass& pass, bool force_kernels) {
  const double values = product_of(pass.batch) * product_of(pass.lengths);
  return force_kernels || values >= kMinValuesToCompile
             ? nullptr
             : "it is too small to repay compiling a kernel";
}

/// A dimension along which all of a real tensor's elements form aligned pairs, or -1.
int paired_dimension(const GeneratedTensor& tensor) {
  if (tensor.is_complex || tensor.address % (2 * tensor.element_size) != 0) return -1;
  int found = -1;
  for (int i = 0; std::cmp_less(i, tensor.sizes.size()); ++i) {
    if (tensor.sizes[i] == 1 || tensor.strides[i] % 2 == 0) continue;
    if (found >= 0 || tensor.strides[i] != 1 || tensor.sizes[i] % 2 != 0) return -1;
    found = i;
  }
  return found;
}

/// Fills in `argument` too.
TensorType describe(const GeneratedTensor& tensor, bool has_static_strides,
                    TensorArgument& argument) {
  TensorType type{.element = tensor.element,
                  .is_conjugated = tensor.is_conjugated,
                  .paired_dimension = paired_dimension(tensor)};
  type.strides.reserve(tensor.sizes.size());
  std::int64_t span = 1;
  for (std::size_t i = 0; i < tensor.sizes.size(); ++i) {
    const std::int64_t stride = tensor.sizes[i] == 1 ? 0 : tensor.strides[i];
    argument.strides[i] = stride;
    type.strides.push_back(has_static_strides || stride <= 1 ? stride : -1);
    span += (tensor.sizes[i] - 1) * stride;
  }
  // Half the range is left for the indices past a tensor's end, which are computed and not used.
  type.needs_wide_offsets = span > kMaxInt / 2;
  return type;
}

/// Whether each of its rows starts a sector.
bool has_aligned_rows(const GeneratedTensor& tensor) {
  for (std::size_t i = 0; i < tensor.sizes.size(); ++i) {
    const std::int64_t stride = tensor.strides[i];
    if (tensor.sizes[i] > 1 && stride > 1 && stride % kAlignedValues != 0) return false;
  }
  return true;
}

/// With `aligns`, the innermost size is rounded up, so that each block writes whole sectors.
std::optional<Batch> batch_of(std::span<const std::int64_t> sizes, bool aligns) {
  Batch batch{};
  std::int64_t ffts = 1;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    std::int64_t size = sizes[i];
    const bool is_outermost = i + 1 == sizes.size();
    if (i == 0 && !is_outermost) {
      batch.innermost_size = static_cast<unsigned>(size);
      if (aligns) size = aligned_row(size);
    }
    if (size > kMaxInt / ffts) return std::nullopt;
    ffts *= size;
    if (!is_outermost) batch.dimensions[i] = Divisor(static_cast<unsigned>(size));
  }
  batch.size = static_cast<unsigned>(ffts);
  return batch;
}

void set_scales(const GeneratedPass& pass, const PassShape& shape, GeneratedParams& params) {
  const Scales first = scales_for(shape, pass.transforms.front().scaling);
  params.fft.scales = first;
  if (!shape.fusion.spectral) return;
  PassShape second_shape = shape;
  second_shape.kind = shape.kind == Kind::r2c ? Kind::c2r : Kind::c2c;
  FftScaling scaling = pass.transforms.back().scaling;
  if (mirrors(pass)) scaling.scale /= 2;
  params.fft.scales = scales_for(second_shape, scaling);
  params.fft.scales.input_imag = first.input_imag;
  params.spectrum = first;
  // BlockFft conjugates what the spectral functor returns, as an inverse transform needs.
  params.spectrum.input_imag = scaling.inverse ? 1 : -1;
}

/// Fills in `arguments` too.
GeneratedFunctions functions_of(const GeneratedProblem& problem, GeneratedArguments& arguments) {
  GeneratedFunctions functions{problem.pass.precision, problem.bodies};
  TensorArgument* argument = arguments.tensors;
  for (const GeneratedTensor& tensor : problem.operands) {
    functions.operands.push_back(describe(tensor, problem.has_static_strides, *argument++));
  }
  for (const GeneratedTensor& tensor : problem.results) {
    functions.results.push_back(describe(tensor, problem.has_static_strides, *argument++));
  }
  std::ranges::copy(problem.sizes, arguments.sizes);
  return functions;
}

/// `last` is the binding of the one pointer that is neither an operand nor a result.
template <typename Spec>
void add_launch(Program& program, const Spec& spec, const typename Spec::Params& params,
                Binding last) {
  [&]<int... Slots>(std::integer_sequence<int, Slots...>) {
    program.add(spec, params,
                {Binding{&params.arguments.tensors[Slots].data, operand_buffer(Slots)}..., last});
  }
  (std::make_integer_sequence<int, kMaxGeneratedTensors>());
}

/// False if the batch is too large.
bool add_fft(Program& program, const GeneratedPass& pass, GeneratedFunctions functions,
             GeneratedParams& params, bool has_aligned_result) {
  const GeneratedKernelSpec kernel{shape_of(pass), static_cast<int>(pass.batch.size()),
                                   mirrors(pass), std::move(functions)};
  const std::optional<Batch> batch =
      batch_of(pass.batch, pass.output == Innermost::batch && has_aligned_result);
  if (!batch) return false;
  params.fft.batch = *batch;
  params.fft.nyquist_bin = nyquist_bin(kernel.shape);
  set_scales(pass, kernel.shape, params);
  add_launch(program, kernel, params,
             {&params.arguments.tensors[kMaxGeneratedTensors].data, Buffer::workspace});
  return true;
}

/// Puts a dense spectrum in the workspace, and returns the indices of a function's bin in it.
std::string place_spectrum(const GeneratedPass& pass, Program& program,
                           GeneratedFunctions& functions, GeneratedArguments& arguments) {
  const std::int64_t length = pass.lengths.front();
  const std::int64_t bins = is_onesided(pass.transforms.front().kind) ? length / 2 + 1 : length;
  const std::size_t axis = pass.input == Innermost::batch ? 1 : 0;
  std::vector<std::int64_t> sizes = pass.batch;
  sizes.insert(sizes.begin() + static_cast<std::ptrdiff_t>(axis), bins);
  std::vector<std::int64_t> strides;
  std::string indices;
  std::int64_t count = 1;
  for (std::size_t i = 0; i < sizes.size(); count *= sizes[i++]) {
    strides.push_back(count);
    indices += i == axis ? ", at.axis[0]" : concat(", at.batch[", i < axis ? i : i - 1, ']');
  }
  const char* const element =
      pass.precision == Precision::float64 ? "Complex<float64>" : "Complex<float32>";
  const std::size_t element_size = complex_size(pass.precision);
  functions.spectrum = describe(
      {element, element_size, /*is_complex=*/true, /*is_conjugated=*/false, 0, sizes, strides},
      /*has_static_strides=*/false, arguments.tensors[kMaxGeneratedTensors]);
  arguments.bins = static_cast<int>(bins);
  program.workspace_size = count * element_size;
  return indices;
}

/// The first launch stores what the spectral function returns, and the second loads that.
bool add_halves(Program& program, const GeneratedPass& pass, GeneratedFunctions functions,
                GeneratedParams& params, bool has_aligned_result) {
  constexpr const char* kIsABin = "is_within(at.axis[0], 0, memory.given.bins)";
  const std::string indices = place_spectrum(pass, program, functions, params.arguments);
  GeneratedFunctions first = functions;
  first.bodies.store = concat("    then(Spectrum::write(memory, at.writes && ", kIsABin,
                              ", spectral(memory, at, value)", indices, "));");
  functions.bodies.load = concat("    return Spectrum::read(memory, ", kIsABin, indices, ");");
  const std::array halves = halves_of(pass);
  return add_fft(program, halves[0], std::move(first), params, /*has_aligned_result=*/false) &&
         add_fft(program, halves[1], std::move(functions), params, has_aligned_result);
}

}  // namespace

const char* why_not_generated(const GeneratedPass& pass, const DeviceProperties& gpu,
                              bool force_kernels) {
  if (2 * product_of(pass.batch) > kMaxInt) return kTooLarge;
  if (pass.has_dynamic_length && pass.lengths.size() > 1) return "a larger plane may fit no block";
  if (const char* reason = why_not_compiled(pass, force_kernels)) return reason;
  const Planned<int> launches = count_launches(pass, gpu);
  return launches ? nullptr : launches.unsupported().reason;
}

Planned<Program> plan_generated(const GeneratedProblem& problem, const DeviceProperties& gpu,
                                bool force_kernels) {
  const GeneratedPass& pass = problem.pass;
  // The powers of two are so few that each repays its kernel.
  if (pass.has_dynamic_length &&
      !std::has_single_bit(static_cast<std::uint64_t>(pass.lengths[0]))) {
    if (const char* reason = why_not_compiled(pass, force_kernels)) return Unsupported{reason};
  }
  const Planned<int> launches = count_launches(pass, gpu);
  if (!launches) return launches.unsupported();

  GeneratedParams params{};
  Program program{.key = {Engine::keel, pass.transforms[0].kind, pass.precision, pass.lengths},
                  .reason = pass.transforms.size() == 2
                                ? "torch.compile fused two transforms and the work around them"
                                : "torch.compile fused a transform and the work around it"};
  const auto add = *launches == 2 ? add_halves : add_fft;
  if (!add(program, pass, functions_of(problem, params.arguments), params,
           has_aligned_rows(problem.results.back()))) {
    return Unsupported{kTooLarge};
  }
  return program;
}

Planned<Program> plan_pointwise(const GeneratedProblem& problem, GeneratedFunction function,
                                GeneratedLines lines) {
  const GeneratedPass& pass = problem.pass;
  std::vector<std::int64_t> sizes = pass.batch;
  sizes.resize(kMaxBatchDimensions, 1);
  const std::optional<Batch> batch = batch_of(sizes, /*aligns=*/false);
  if (!batch) return Unsupported{kTooLarge};
  const auto points = static_cast<unsigned>(lines.points);
  PointwiseParams params{.function = function,
                         .values = nullptr,
                         .is_real = lines.is_real,
                         .is_batch_innermost = lines.is_batch_innermost,
                         .innermost_size = Divisor(lines.is_batch_innermost ? batch->size : points),
                         .count = 1ULL * batch->size * points,
                         .batch = *batch,
                         .arguments = {}};
  Program program{
      .key = {Engine::keel, pass.transforms[0].kind, pass.precision},
      .reason = "torch.compile fused the work beside a transform whose length has no kernel"};
  add_launch(program, PointwiseKernelSpec{functions_of(problem, params.arguments)}, params,
             {&params.values, Buffer::output});
  return program;
}

}  // namespace keel
