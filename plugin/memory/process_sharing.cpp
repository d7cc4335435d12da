#include "plugin/memory/process_sharing.h"

#include <c10/cuda/CUDAFunctions.h>
#include <pthread.h>

#include "allocator/ipc/block_exporter.h"
#include "allocator/ipc/block_importer.h"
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
    ProcessState& runtime = ProcessState::instance();
    auto* made = new BlockExporter(runtime.driver(), close_on_fork(),
                                   torch_versions::kIpcHandleVersion, runtime.log());
    runtime.at_exit([made] { made->stop(); });
    return made;
  }();
  return *instance;
}

bool synchronize(DeviceId device) {
  // A peer that the program never used has no work, and must not get a context.
  if (!c10::cuda::hasPrimaryContext(static_cast<c10::DeviceIndex>(device))) return true;
  ProcessState& runtime = ProcessState::instance();
  return runtime.services().torch_cuda().unless_capturing(
      device, [&] { wait_for_all_streams(runtime.driver(), device); });
}

BlockImporter& importer() {
  static auto* const instance =
      new BlockImporter(ProcessState::instance().driver(), close_on_fork(), synchronize);
  return *instance;
}

void drop(DeviceId device, const std::string& handle) noexcept {
  if (!ProcessState::instance().cuda_is_usable()) return;
  try {
    importer().close(device, handle);
  } catch (const std::exception& error) {
    ProcessState::instance().log().warning("a shared tensor could not be closed: ", error.what());
  }
}

}  // namespace

std::string ProcessSharing::share(Location block) {
  return exporter().share(allocators_.on(block.device), block);
}

void ProcessSharing::add_counter(Address block, IpcCounter counter) {
  // Under PyTorch's own allocator, Keel has no devices and has shared nothing.
  if (allocators_.bound() > 0) exporter().add_counter(block, std::move(counter));
}

void ProcessSharing::withdraw_closed(DeviceId device, Tag tag) {
  exporter().withdraw_closed(allocators_.on(device), tag);
}

std::shared_ptr<void> ProcessSharing::open(DeviceId device, const std::string& handle) {
  ProcessState::instance().device(device);  // Keel watches for a fork and the exit from then on.
  const Address start = importer().open(device, handle);
  return {reinterpret_cast<void*>(start), [device, handle](void*) { drop(device, handle); }};
}

void ProcessSharing::add_peer(DeviceId device, DeviceId peer) { importer().add_peer(device, peer); }

void ProcessSharing::close_dropped(DeviceId device) { importer().unmap_closed(device); }

}  // namespace keel
