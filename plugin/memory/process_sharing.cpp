#include "plugin/memory/process_sharing.h"

#include <algorithm>
#include <iterator>

namespace keel {

std::string ProcessSharing::handle_for(Location block, const Backing& backing) {
  static auto* const exporter = [] {
    auto* made = new BlockExporter(Runtime::instance().driver());
    Runtime::instance().at_exit([made] { made->stop(); });
    return made;
  }();
  return exporter->handle_for(allocators_.on(block.device), block, backing);
}

std::shared_ptr<void> ProcessSharing::open(DeviceId device, const std::string& handle) {
  allocators_.on(device);
  auto pages = std::make_unique<ImportedPages>(Runtime::instance().driver(), device, handle);
  const Address start = pages->start();
  {
    const std::lock_guard lock(mutex_);
    for (const DeviceId peer : imports_[device].peers) pages->add_peer(peer);
    imports_[device].open.emplace(start, std::move(pages));
  }
  return {reinterpret_cast<void*>(start), [this, device, start](void*) { drop(device, start); }};
}

void ProcessSharing::add_peer(DeviceId device, DeviceId peer) {
  const std::lock_guard lock(mutex_);
  imports_[device].peers.insert(peer);
  for (const auto& [start, pages] : imports_[device].open) pages->add_peer(peer);
}

void ProcessSharing::drop(DeviceId device, Address start) noexcept {
  if (!allocators_.cuda_is_usable()) return;
  try {
    {
      const std::lock_guard lock(mutex_);
      Imports& imports = imports_[device];
      imports.dropped.push_back(std::move(imports.open.extract(start).mapped()));
    }
    close_dropped(device);
  } catch (const std::exception& error) {
    Runtime::instance().log().warning("a shared tensor could not be closed: ", error.what());
  }
}

void ProcessSharing::close_dropped(DeviceId device) {
  std::unique_lock lock(mutex_);
  auto dropped = std::exchange(imports_[device].dropped, {});
  const std::set<DeviceId> peers = imports_[device].peers;
  lock.unlock();
  const auto has_finished = [this](DeviceId user) { return allocators_.on(user).synchronize(); };
  if (dropped.empty() || (has_finished(device) && std::ranges::all_of(peers, has_finished))) return;
  lock.lock();
  std::ranges::move(dropped, std::back_inserter(imports_[device].dropped));
}

}  // namespace keel
