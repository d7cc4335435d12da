#include "ops/jit/jit.h"

namespace keel {

std::optional<CompiledKernel> Jit::find(DeviceId device, int architecture, Kernel kernel) {
  if (CUfunction function = prebuilt.find(device, kernel.source))
    return CompiledKernel{std::move(kernel), function};
  std::optional<std::string> cubin = compiler.find(kernel.source, architecture);
  if (!cubin) return std::nullopt;
  return CompiledKernel{std::move(kernel), nullptr, std::move(*cubin)};
}

CompiledKernel Jit::compile(DeviceId device, int architecture, Kernel kernel) {
  CUfunction function = compiler.inspects() ? nullptr : prebuilt.find(device, kernel.source);
  if (function != nullptr) return {std::move(kernel), function};
  std::string cubin = compiler.compile(kernel.source, architecture);
  return {std::move(kernel), nullptr, std::move(cubin)};
}

}  // namespace keel
