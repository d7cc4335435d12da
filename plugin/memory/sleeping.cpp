// KeelAllocator's sleep and wake, on every device that it has served.
#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>

#include <shared_mutex>

#include "plugin/memory/keel_allocator.h"

namespace keel {
namespace {

/// A generator has no accessor for its state. An explicit instantiation may name a private member.
const at::CUDAGeneratorState& state_of(const at::CUDAGeneratorImpl& generator);
template <auto kState>
struct GeneratorAccess {
  friend const at::CUDAGeneratorState& state_of(const at::CUDAGeneratorImpl& generator) {
    return *(generator.*kState);
  }
};
template struct GeneratorAccess<&at::CUDAGeneratorImpl::state_>;

/// What PyTorch allocates at a stream's first matmul or a device's first capture, under whichever
/// tag is then set, and uses for every later one. Graphs hold these addresses, so they cannot be
/// replaced.
std::vector<Address> kept_by_torch(DeviceId device) {
  std::vector<Address> blocks;
  for (auto* workspaces : {&at::cuda::cublas_handle_stream_to_workspace(),
                           &at::cuda::cublaslt_handle_stream_to_workspace()}) {
    const std::shared_lock lock(workspaces->mutex);
    for (const auto& [user, workspace] : workspaces->map) {
      blocks.push_back(reinterpret_cast<Address>(torch_versions::block_of(workspace).get()));
    }
  }
  const at::Generator& generator =
      at::cuda::detail::getDefaultCUDAGenerator(static_cast<c10::DeviceIndex>(device));
  const at::CUDAGeneratorState& random = state_of(*generator.get<at::CUDAGeneratorImpl>());
  for (const at::TensorBase* tensor : torch_versions::shared_by_graphs(random)) {
    if (tensor->defined()) blocks.push_back(reinterpret_cast<Address>(tensor->const_data_ptr()));
  }
  return blocks;
}

}  // namespace

std::string KeelAllocator::why_tag_stays(Tag tag) {
  // PyTorch keeps an exported tensor's block until it hears that the receivers have dropped it.
  DeviceAllocators::run_free_memory_callbacks();
  for (const DeviceId device : allocators_.used()) {
    sharing_.withdraw_closed(device, tag);
    std::string reason = allocators_.on(device).why_tag_stays(tag);
    if (!reason.empty()) return reason;
  }
  return "";
}

void KeelAllocator::sleep(const Tags& tags, bool keep) {
  const Recording::Call call(recording_, Recording::Level::ALL);
  std::vector<DeviceId> devices = allocators_.used();
  // A device's statistics may have been read, or its limit set, with no context on it.
  std::erase_if(devices, [this](DeviceId device) { return !allocators_.on(device).is_in_use(); });
  // One GPU's kernels may be using another's memory.
  for (const DeviceId device : devices) static_cast<void>(allocators_.on(device).synchronize());
  ProcessState::instance().services().wait_for_releases();
  for (const DeviceId device : devices) {
    if (devices.size() > 1)
      allocators_.on(device).prepare_to_save(tags, keep, kept_by_torch(device));
  }
  for (const DeviceId device : devices)
    allocators_.on(device).sleep(tags, keep, kept_by_torch(device));
}

void KeelAllocator::wake(const Tags& tags, bool release_host) {
  const Recording::Call call(recording_, Recording::Level::ALL);
  for (const DeviceId device : allocators_.used()) allocators_.on(device).wake(tags, release_host);
}

}  // namespace keel
