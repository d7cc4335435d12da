#include "ops/generated/kernel_spec.h"

#include "ops/fft/block_kernel.h"
#include "ops/jit/disk_cache.h"
#include "ops/jit/source_text.h"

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

constexpr const char* kEntry = R"(
#include "ops/generated/kernel.cuh"

namespace keel {
template <typename Config>
using GeneratedFft = GeneratedKernel<Config, Access>;
}
)";

std::string aliases(const char* prefix, const std::vector<TensorType>& tensors, std::size_t slot) {
  std::string text;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const TensorType& tensor = tensors[i];
    text += concat("using ", prefix, i, " = GlobalTensor<", slot + i, ", ", tensor.element, ", ",
                   tensor.needs_wide_offsets ? "long long" : "int", ", ", std::boolalpha,
                   tensor.is_conjugated, ", ", tensor.paired_dimension);
    for (const std::int64_t stride : tensor.strides) {
      text += stride < 0 ? ", kLaunchStride" : concat(", ", stride);
    }
    text += ">;\n";
  }
  return text;
}

std::string functions_of(const GeneratedKernelSpec& spec) {
  const FunctionBodies& bodies = spec.bodies;
  return substitute(kFunctionsTemplate,
                    {{"tensors", aliases("Operand", spec.operands, 0) +
                                     aliases("Result", spec.results, spec.operands.size())},
                     {"real", to_string(spec.shape.precision())},
                     {"load", bodies.load},
                     {"spectral", bodies.spectral.empty() ? "    return value;" : bodies.spectral},
                     {"store", bodies.store}});
}

}  // namespace

std::string GeneratedKernelSpec::name() const {
  return concat("generated_", to_string(shape), shape.fusion.spectral ? "_spectral_" : "_",
                digest(concat(batch_rank, mirrors, functions_of(*this))));
}

Kernel GeneratedKernelSpec::build(std::size_t shared_bytes) const {
  const GeneratedSource source{{batch_rank, mirrors}, functions_of(*this)};
  return make_block_kernel<Params>(
      BlockConfig(shape, shared_bytes),
      {.name = name(),
       .definitions = source.functions + kEntry,
       .entry = "GeneratedFft",
       .constants_source = initializer<GeneratedConstants>(
           "GeneratedConstants", field("batch_rank", batch_rank), field("mirrors", mirrors)),
       .constants = source});
}

}  // namespace keel
