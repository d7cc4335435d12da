#include "plugin/memory/received_storage.h"

#include <c10/cuda/CUDAFunctions.h>

#include "plugin/memory/process_sharing.h"

namespace keel {
namespace {

struct Received {
  DeviceId device = 0;
  std::shared_ptr<void> pages;
  IpcCounter counter;
};

/// The producer reuses the bytes once the counter is released, so the work on them must be over.
void close_storage(void* context) noexcept {
  const std::unique_ptr<Received> received(static_cast<Received*>(context));
  ProcessState& runtime = ProcessState::instance();
  if (!runtime.cuda_is_usable()) return;
  try {
    received->pages = nullptr;
    runtime.driver().wait_for_stream(
        runtime.services().torch_cuda().current_stream(received->device));
    received->counter.release();
  } catch (const std::exception& error) {
    runtime.log().warning("a shared tensor could not be released: ", error.what());
  }
}

/// The installed allocator does not say when a device is given peer access to this one, so all that
/// could be get it now. That creates no context.
void open_to_peers(c10::DeviceIndex device) {
  for (c10::DeviceIndex peer = 0; peer < c10::cuda::device_count(); ++peer) {
    if (peer == device) continue;
    int can_access = 0;
    C10_CUDA_CHECK(cudaDeviceCanAccessPeer(&can_access, peer, device));
    if (can_access != 0) ProcessSharing::add_peer(device, peer);
  }
}

}  // namespace

void open_shared_storage(c10::StorageImpl& storage, const std::string& handle, Range bytes,
                         IpcCounter counter) {
  const c10::Device device = storage.device();
  open_to_peers(device.index());
  auto received = std::make_unique<Received>(
      Received{device.index(), ProcessSharing::open(device.index(), handle), std::move(counter)});
  void* const data = static_cast<std::byte*>(received->pages.get()) + bytes.start;
  storage.set_data_ptr_noswap({data, received.release(), close_storage, device});
  storage.set_nbytes(bytes.size);
  storage.set_resizable(false);
  storage.set_received_cuda(true);
}

}  // namespace keel
