#include "ops/generated/planner.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "ops/fft/addressing.h"
#include "ops/fft/block_kernel.h"
#include "ops/fft/planner.h"

namespace keel {
namespace {

static_assert(kMaxGeneratedTensors <= Buffers::kMaxOperands);

constexpr std::int64_t kMaxInt = std::numeric_limits<int>::max();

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

std::optional<Batch> batch_of(const GeneratedPass& pass, const GeneratedTensor& result) {
  Batch batch{};
  std::int64_t ffts = 1;
  for (std::size_t i = 0; i < pass.batch.size(); ++i) {
    std::int64_t size = pass.batch[i];
    const bool is_outermost = i + 1 == pass.batch.size();
    if (i == 0 && !is_outermost) {
      batch.innermost_size = static_cast<unsigned>(size);
      if (pass.output == Innermost::batch && has_aligned_rows(result)) size = aligned_row(size);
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

}  // namespace

const char* why_not_generated(const GeneratedPass& pass, const DeviceProperties& gpu,
                              bool force_kernels) {
  double values = 1;
  for (const std::int64_t size : pass.batch) values *= static_cast<double>(size);
  if (2 * values > kMaxInt) return "its batch is too large for Keel's kernels";
  for (const std::int64_t length : pass.lengths) values *= static_cast<double>(length);
  if (!force_kernels && values < kMinValuesToCompile) {
    return "it is too small to repay compiling a kernel";
  }
  return why_no_block(pass, gpu);
}

Planned<Program> plan_generated(GeneratedProblem problem, const DeviceProperties& gpu) {
  const GeneratedPass& pass = problem.pass;
  if (const char* reason = why_no_block(pass, gpu)) return Unsupported{reason};
  GeneratedKernelSpec kernel{shape_of(pass), static_cast<int>(pass.batch.size()), mirrors(pass),
                             std::move(problem.bodies)};

  GeneratedParams params{};
  const std::optional<Batch> batch = batch_of(pass, problem.results.back());
  if (!batch) return Unsupported{"its batch is too large for Keel's kernels"};
  params.fft.batch = *batch;
  params.fft.nyquist_bin = nyquist_bin(kernel.shape);
  set_scales(pass, kernel.shape, params);
  TensorArgument* argument = params.tensors;
  for (const GeneratedTensor& tensor : problem.operands) {
    kernel.operands.push_back(describe(tensor, problem.has_static_strides, *argument++));
  }
  for (const GeneratedTensor& tensor : problem.results) {
    kernel.results.push_back(describe(tensor, problem.has_static_strides, *argument++));
  }

  Program program{.key = {Engine::keel, kernel.shape.kind, pass.precision, pass.lengths},
                  .reason = kernel.shape.fusion.spectral
                                ? "torch.compile fused two transforms and the work around them"
                                : "torch.compile fused a transform and the work around it"};
  [&]<int... Slots>(std::integer_sequence<int, Slots...>) {
    program.add(kernel, params, {Binding{&params.tensors[Slots].data, operand_buffer(Slots)}...});
  }
  (std::make_integer_sequence<int, kMaxGeneratedTensors>());
  return program;
}

}  // namespace keel
