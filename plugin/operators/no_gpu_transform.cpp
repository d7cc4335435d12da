#include <atomic>

#include "plugin/operators/definitions.h"
#include "plugin/operators/gpu_transform.h"
#include "plugin/operators/override.h"

namespace keel {
namespace {

constexpr const char* kNoCuda =
    "Keel was built without CUDA, so it cannot transform a CUDA tensor.";

}  // namespace

KernelSite gpu_site(c10::Device /*GPU*/) { C10_THROW_ERROR(Error, kNoCuda); }

void launch_on_gpu(const PlanKey& /*key*/, const Launch& /*launch*/, const at::Tensor& /*input*/,
                   const at::Tensor& /*output*/) {
  C10_THROW_ERROR(Error, kNoCuda);
}

bool is_capturing(c10::Device /*GPU*/) { return false; }

void transform_on_gpu_into(const at::Tensor& /*input*/, const Transform& /*transform*/,
                           const at::Tensor& /*output*/) {
  C10_THROW_ERROR(Error, kNoCuda);
}

std::size_t kernel_passes_on_gpu(const at::Tensor& /*input*/, const Transform& /*transform*/) {
  C10_THROW_ERROR(Error, kNoCuda);
}

bool override_torch_fft(bool enabled) {
  static std::atomic<bool> is_on = false;
  return is_on.exchange(enabled);
}

void force_kernels(bool /*enabled*/) {}

void implement_cuda(torch::Library& /*library*/) {}

}  // namespace keel
