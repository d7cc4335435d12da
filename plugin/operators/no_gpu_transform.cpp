// Stands in for all that the operators need from a GPU, in a build without CUDA.
#include <atomic>

#include "plugin/operators/common/gpu_launch.h"
#include "plugin/operators/fft/gpu_transform.h"
#include "plugin/operators/fft/schemas.h"
#include "plugin/operators/override/override.h"

namespace keel {
namespace {

constexpr const char* kNoCuda =
    "Keel was built without CUDA, so it cannot transform a CUDA tensor.";

std::atomic<bool> override_is_on = false;

}  // namespace

KernelSite gpu_site(c10::Device /*gpu*/) { C10_THROW_ERROR(Error, kNoCuda); }

void launch_on_gpu(const Program& /*program*/, const at::Tensor& /*input*/,
                   const at::Tensor& /*output*/, const Buffers::Operands& /*operands*/,
                   bool /*needs_specialized*/) {
  C10_THROW_ERROR(Error, kNoCuda);
}

bool is_capturing(c10::Device /*gpu*/) { return false; }

at::Tensor transform_on_gpu(const at::Tensor& /*input*/, const Transform& /*transform*/,
                            const OutputLayout& /*layout*/) {
  C10_THROW_ERROR(Error, kNoCuda);
}

void transform_on_gpu_into(const at::Tensor& /*input*/, const Transform& /*transform*/,
                           const at::Tensor& /*output*/) {
  C10_THROW_ERROR(Error, kNoCuda);
}

std::size_t kernel_passes_on_gpu(const at::Tensor& /*input*/, const Transform& /*transform*/) {
  C10_THROW_ERROR(Error, kNoCuda);
}

bool override_torch_fft(bool enabled) { return override_is_on.exchange(enabled); }

bool is_torch_fft_overridden() { return override_is_on; }

void implement_cuda(torch::Library& /*library*/) {}

}  // namespace keel
