// What an operator calls to run its kernel.
#pragma once

#include "ops/plan/planned.h"
#include "ops/plan/program.h"
#include "plugin/operators/common/kernel_site.h"

namespace keel {

KernelSite kernel_site(c10::Device device);
inline KernelSite kernel_site(const at::Tensor& tensor) { return kernel_site(tensor.device()); }

/// Runs a program, and records it for `fft.explain`. This is below the dispatcher:
/// the tensors are plain ones, at one site.
void run_program(const Program& program, const at::Tensor& input, const at::Tensor& output,
                 const Buffers::Operands& operands = {});

/// Fills `output` by the program that `plan(site)` returns, or from `unfused()` if there is none.
/// The operator must be linear, since an empty input gives zeros.
template <typename Plan, typename Unfused>
at::Tensor run_fused_or_unfused(const at::Tensor& input, const at::Tensor& output, const Plan& plan,
                                const Unfused& unfused, const Buffers::Operands& operands = {}) {
  if (input.numel() == 0 || output.numel() == 0) return output.zero_();
  const KernelSite site = kernel_site(input);
  const Planned<Program> program =
      site.unsupported_reason != nullptr ? Unsupported{site.unsupported_reason} : plan(site);
  if (!program) return output.copy_(unfused());
  run_program(*program, input, output, operands);
  return output;
}

}  // namespace keel
