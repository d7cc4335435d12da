// What a fused operator calls to run its kernel, on a GPU or in the tests' emulator.
#pragma once

#include "ops/plan/program.h"
#include "plugin/operators/common/kernel_site.h"

namespace keel {

KernelSite kernel_site(const at::Tensor& tensor);

/// Runs a fused operator's program, and records it for `fft.explain`. This is below the dispatcher:
/// the tensors are plain ones, at one site.
void run_program(const Program& program, const at::Tensor& input, const at::Tensor& output,
                 const Buffers::Operands& operands = {});

/// For tests: signal operators on CPU tensors call `emulator`, as if on an H100. Null ends that.
using Emulator = void (*)(const Launch* launch, std::size_t shared_bytes);
void emulate_kernels(Emulator emulator);
bool is_emulated(const at::Tensor& tensor);

}  // namespace keel
