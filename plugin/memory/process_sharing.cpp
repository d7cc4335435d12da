#include "plugin/memory/process_sharing.h"

#include <pthread.h>

#include "allocator/sharing/block_exporter.h"
#include "allocator/sharing/block_importer.h"
#include "plugin/torch_versions.h"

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
    Runtime& runtime = Runtime::instance();
    auto* made = new BlockExporter(runtime.driver(), close_on_fork(),
                                   torch_versions::kIpcHandleVersion, runtime.log());
    runtime.at_exit([made] { made->stop(); });
    return made;
  }();
  return *instance;
}

BlockImporter& importer(DeviceAllocators& allocators) {
  static auto* const instance = new BlockImporter(
      Runtime::instance().driver(), close_on_fork(),
      [&allocators](DeviceId device) { return allocators.on(device).synchronize(); });
  return *instance;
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
  allocators_.on(device);
  const Address start = importer(allocators_).open(device, handle);
  return {reinterpret_cast<void*>(start), [this, device, handle](void*) { drop(device, handle); }};
}

void ProcessSharing::add_peer(DeviceId device, DeviceId peer) {
  importer(allocators_).add_peer(device, peer);
}

void ProcessSharing::close_dropped(DeviceId device) { importer(allocators_).unmap_closed(device); }

void ProcessSharing::drop(DeviceId device, const std::string& handle) noexcept {
  if (!allocators_.cuda_is_usable()) return;
  try {
    importer(allocators_).close(device, handle);
  } catch (const std::exception& error) {
    Runtime::instance().log().warning("a shared tensor could not be closed: ", error.what());
  }
}

}  // namespace keel
