#include "ops/jit/plain_kernel.h"

#include "ops/jit/source_text.h"

namespace keel {
namespace {

/// The static_assert catches parameters that the host and NVRTC lay out differently.
constexpr const char* kPlainKernelTemplate = R"($definitions

namespace keel::$scope {

using Entry = $entry;
static_assert(sizeof(Entry::Params) == $params_size);

extern "C" __global__ void __launch_bounds__(Entry::Params::kThreads)
$name(const Entry::Params params, const void* /*tables*/) {
  Entry::run(params);
}

}
)";

}  // namespace

KernelSource detail::plain_kernel_source(const PlainKernel& parts, std::size_t params_size) {
  const std::string name = "keel_" + parts.name;
  return {name, substitute(kPlainKernelTemplate, {{"definitions", parts.definitions},
                                                  {"entry", parts.entry},
                                                  {"params_size", concat(params_size)},
                                                  {"scope", name + "_scope"},
                                                  {"name", name}})};
}

}  // namespace keel
