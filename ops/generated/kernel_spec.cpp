#include "ops/generated/kernel_spec.h"

#include "ops/fft/block_kernel.h"
#include "ops/jit/disk_cache.h"
#include "ops/jit/plain_kernel.h"
#include "ops/jit/source_text.h"
#include "runtime/units.h"

namespace keel {
namespace {

constexpr const char* kFunctionsTemplate = R"(#include "ops/generated/tensors.cuh"

namespace keel {

$tensors
struct Functions {
  using Value = Complex<$real>;

  KEEL_INLINE static Value load(Memory memory, Coordinates at) {
$load
  }

  KEEL_INLINE static Value spectral(Memory memory, Coordinates at, Value value) {
$spectral
  }

  template <typename Then>
  KEEL_INLINE static void store(Memory memory, Coordinates at, Value value, const Then& then) {
$store
  }
};

using Access = GeneratedAccess<$real, Functions>;

}  // namespace keel
)";

constexpr const char* kFftEntry = R"(
#include "ops/generated/kernel.cuh"

namespace keel {
template <typename Config>
using GeneratedFft = GeneratedKernel<Config, Access>;
}
)";

std::string alias(const std::string& name, const TensorType& tensor, std::size_t slot) {
  std::string text = concat("using ", name, " = GlobalTensor<", slot, ", ", tensor.element, ", ",
                            tensor.needs_wide_offsets ? "long long" : "int", ", ", std::boolalpha,
                            tensor.is_conjugated, ", ", tensor.paired_dimension);
  for (const std::int64_t stride : tensor.strides) {
    text += stride < 0 ? ", kLaunchStride" : concat(", ", stride);
  }
  return text + ">;\n";
}

std::string name_of(const GeneratedKernelSpec& spec, const std::string& shape) {
  return concat("generated_", shape, spec.shape.fusion.spectral ? "_spectral_" : "_",
                digest(concat(spec.batch_rank, spec.mirrors, spec.functions.source())));
}

}  // namespace

std::string GeneratedFunctions::source() const {
  std::string tensors;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    tensors += alias(concat("Operand", i), operands[i], i);
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    tensors += alias(concat("Result", i), results[i], operands.size() + i);
  }
  if (spectrum) tensors += alias("Spectrum", *spectrum, kMaxGeneratedTensors);
  return substitute(kFunctionsTemplate,
                    {{"tensors", tensors},
                     {"real", to_string(precision)},
                     {"load", bodies.load},
                     {"spectral", bodies.spectral.empty() ? "    return value;" : bodies.spectral},
                     {"store", bodies.store}});
}

std::string GeneratedKernelSpec::name() const { return name_of(*this, to_string(shape)); }

Kernel GeneratedKernelSpec::build(Target target) const {
  const GeneratedSource source{{batch_rank, mirrors}, functions.source()};
  Kernel kernel = make_block_kernel<Params>(
      BlockConfig(shape, target),
      {.name = name_of(*this, source_name(shape)),
       .definitions = source.functions + kFftEntry,
       .entry = "GeneratedFft",
       .constants = {source, initializer<GeneratedConstants>("GeneratedConstants",
                                                             field("batch_rank", batch_rank),
                                                             field("mirrors", mirrors))}});
  kernel.source.contracts = true;
  return kernel;
}

std::string PointwiseKernelSpec::name() const {
  return concat("generated_pointwise_", digest(functions.source()));
}

Kernel PointwiseKernelSpec::build(Target /*target*/) const {
  Kernel kernel = make_plain_kernel<Params>(
      {.name = name(),
       .definitions = functions.source() + R"(#include "ops/generated/pointwise.cuh")",
       .entry = concat("PointwiseKernel<", to_string(functions.precision), ", Access>"),
       .config = functions},
      [](const Params& params) {
        return divide_up(params.count, std::size_t{Params::kThreads} * Params::kValuesPerThread);
      });
  kernel.source.contracts = true;
  return kernel;
}

}  // namespace keel
