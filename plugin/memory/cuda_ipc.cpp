#include "plugin/memory/cuda_ipc.h"

#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGuard.h>
#include <pthread.h>

#include "allocator/ipc/block_exporter.h"
#include "allocator/ipc/block_importer.h"
#include "allocator/ipc/ipc_handle.h"
#include "plugin/compat/cuda_allocator.h"
#include "plugin/compat/torch_versions.h"
#include "runtime/device_wide.h"

namespace keel {
namespace {

CloseOnFork& close_on_fork() {
  static auto* const descriptors = new CloseOnFork();
  [[maybe_unused]] static const int registered = pthread_atfork(
      [] { descriptors->before_fork(); }, [] { descriptors->after_fork_in_parent(); },
      [] { descriptors->after_fork_in_child(); });
  return *descriptors;
}

BlockExporter& exporter() {
  static auto* const instance = [] {
    ProcessState& process = ProcessState::instance();
    auto* made = new BlockExporter(process.driver(), close_on_fork(),
                                   torch_versions::kIpcHandleVersion, process.log());
    process.at_exit([made] { made->stop(); });
    return made;
  }();
  return *instance;
}

bool synchronize(DeviceId device) {
  // A peer that the program never used has no work, and must not get a context.
  if (!compat::has_primary_context(static_cast<c10::DeviceIndex>(device))) return true;
  ProcessState& process = ProcessState::instance();
  return process.services().torch_cuda().unless_capturing(
      device, [&] { wait_for_all_streams(process.driver(), device); });
}

BlockImporter& importer() {
  static auto* const instance =
      new BlockImporter(ProcessState::instance().driver(), close_on_fork(), synchronize);
  return *instance;
}

void close_pages(DeviceId device, const std::string& handle) noexcept {
  if (!ProcessState::instance().cuda_is_usable()) return;
  try {
    importer().close(device, handle);
  } catch (const std::exception& error) {
    ProcessState::instance().log().warning("a shared tensor could not be closed: ", error.what());
  }
}

struct ImportedStorage {
  DeviceId device = 0;
  std::shared_ptr<void> pages;
  IpcCounter counter;
};

/// The producer reuses the bytes once the counter is released, so the work on them must be over.
void close_storage(void* context) noexcept {
  const std::unique_ptr<ImportedStorage> imported(static_cast<ImportedStorage*>(context));
  ProcessState& process = ProcessState::instance();
  if (!process.cuda_is_usable()) return;
  try {
    imported->pages = nullptr;
    process.driver().wait_for_stream(
        process.services().torch_cuda().current_stream(imported->device));
    imported->counter.release();
  } catch (const std::exception& error) {
    process.log().warning("a shared tensor could not be released: ", error.what());
  }
}

/// The installed allocator does not say when a device is given peer access to this one, so all that
/// could be get it now. That creates no context.
void open_to_peers(c10::DeviceIndex device) {
  for (c10::DeviceIndex peer = 0; peer < c10::cuda::device_count(); ++peer) {
    if (peer == device) continue;
    int can_access = 0;
    C10_CUDA_CHECK(cudaDeviceCanAccessPeer(&can_access, peer, device));
    if (can_access != 0) CudaIpc::add_peer(device, peer);
  }
}

}  // namespace

caching::ShareableHandle CudaIpc::export_block(void* pointer) {
  const auto [block, backing] = allocators_.locate(pointer);
  const auto offset = static_cast<std::ptrdiff_t>(block.address - backing.addresses.start);
  if (!backing.pages.empty())
    return {offset, exporter().share(allocators_.on(block.device), block)};
  const c10::cuda::CUDAGuard on_device(static_cast<c10::DeviceIndex>(block.device));
  cudaIpcMemHandle_t handle{};
  C10_CUDA_CHECK(cudaIpcGetMemHandle(&handle, reinterpret_cast<void*>(backing.addresses.start)));
  return {offset, cuda_malloc_ipc_handle({handle.reserved, sizeof handle.reserved})};
}

void CudaIpc::add_counter(Address block, IpcCounter counter) {
  // Under PyTorch's own allocator, Keel has no devices and has shared nothing.
  if (allocators_.bound() > 0) exporter().add_counter(block, std::move(counter));
}

void CudaIpc::withdraw_closed(DeviceId device, Tag tag) {
  exporter().withdraw_closed(allocators_.on(device), tag);
}

std::shared_ptr<void> CudaIpc::import_pages(DeviceId device, const std::string& handle) {
  ProcessState::instance().device(device);  // Keel watches for a fork and the exit from then on.
  const Address start = importer().open(device, handle);
  return {reinterpret_cast<void*>(start), [device, handle](void*) { close_pages(device, handle); }};
}

void CudaIpc::import_into(c10::StorageImpl& storage, const std::string& handle, Range bytes,
                          IpcCounter counter) {
  const c10::Device device = storage.device();
  open_to_peers(device.index());
  auto imported = std::make_unique<ImportedStorage>(
      ImportedStorage{device.index(), import_pages(device.index(), handle), std::move(counter)});
  void* const data = static_cast<std::byte*>(imported->pages.get()) + bytes.start;
  compat::set_received_data(storage, {data, imported.release(), close_storage, device}, bytes.size);
}

void CudaIpc::add_peer(DeviceId device, DeviceId peer) { importer().add_peer(device, peer); }

void CudaIpc::unmap_closed(DeviceId device) { importer().unmap_closed(device); }

}  // namespace keel
