#include "plugin/compat/persistent_blocks.h"

#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>

#include <shared_mutex>

#include "plugin/compat/torch_versions.h"

namespace keel::compat {
namespace {

void add_cublas_workspaces(std::vector<Address>& blocks) {
  for (auto* workspaces : {&at::cuda::cublas_handle_stream_to_workspace(),
                           &at::cuda::cublaslt_handle_stream_to_workspace()}) {
    const std::shared_lock lock(workspaces->mutex);
    for (const auto& [user, workspace] : workspaces->map) {
#if KEEL_TORCH_SINCE(2, 13)
      blocks.push_back(reinterpret_cast<Address>(workspace.first.get()));
#else
      blocks.push_back(reinterpret_cast<Address>(workspace.get()));
#endif
    }
  }
}

#if KEEL_TORCH_SINCE(2, 12)

/// Each graph has a seed and an offset of its own.
void add_generator_state(DeviceId /*device*/, std::vector<Address>& /*blocks*/) {}

#else

/// A generator has no accessor for its state. An explicit instantiation may name a private member.
const at::CUDAGeneratorState& state_of(const at::CUDAGeneratorImpl& generator);
template <auto kState>
struct GeneratorAccess {
  friend const at::CUDAGeneratorState& state_of(const at::CUDAGeneratorImpl& generator) {
    return *(generator.*kState);
  }
};
template struct GeneratorAccess<&at::CUDAGeneratorImpl::state_>;

void add_generator_state(DeviceId device, std::vector<Address>& blocks) {
  const at::Generator& generator =
      at::cuda::detail::getDefaultCUDAGenerator(static_cast<c10::DeviceIndex>(device));
  const at::CUDAGeneratorState& state = state_of(*generator.get<at::CUDAGeneratorImpl>());
  for (const at::TensorBase* tensor : {&state.seed_extragraph_, &state.offset_extragraph_}) {
    if (tensor->defined()) blocks.push_back(reinterpret_cast<Address>(tensor->const_data_ptr()));
  }
}

#endif

}  // namespace

std::vector<Address> persistent_blocks(DeviceId device) {
  std::vector<Address> blocks;
  add_cublas_workspaces(blocks);
  add_generator_state(device, blocks);
  return blocks;
}

}  // namespace keel::compat
