#include "allocator/ipc/block_importer.h"

#include <algorithm>
#include <iterator>

#include "allocator/ipc/imported_pages.h"
#include "runtime/errors.h"

namespace keel {

/// Imported pages that their producer knows of, from before they are mapped until after they are
/// unmapped.
class BlockImporter::Mapping {
 public:
  Mapping(Driver& driver, DeviceId device, const IpcHandle& handle,
          std::shared_ptr<NoticeSender> producer)
      : lease_(std::move(producer), handle.secret), pages_(driver, device, handle) {}

  ImportedPages& pages() { return pages_; }
  void open_tensor() {
    ++tensors_;
    lease_.notify(IpcNotice::tensor_opened);
  }
  /// Says whether it was the last.
  bool close_tensor() {
    lease_.notify(IpcNotice::tensor_closed);
    return --tensors_ == 0;
  }

 private:
  class Lease {
   public:
    Lease(std::shared_ptr<NoticeSender> producer, std::string secret)
        : producer_(std::move(producer)), secret_(std::move(secret)) {
      notify(IpcNotice::mapping);
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { notify(IpcNotice::unmapped); }

    void notify(IpcNotice notice) { producer_->send(static_cast<char>(notice) + secret_); }

   private:
    const std::shared_ptr<NoticeSender> producer_;
    const std::string secret_;
  };

  Lease lease_;
  ImportedPages pages_;
  int tensors_ = 0;
};

BlockImporter::BlockImporter(Driver& driver, CloseOnFork& close_on_fork, Synchronize synchronize)
    : driver_(driver), close_on_fork_(close_on_fork), synchronize_(std::move(synchronize)) {}

BlockImporter::~BlockImporter() = default;

Address BlockImporter::open(DeviceId device, const std::string& handle) {
  const std::lock_guard lock(mutex_);
  auto& open = imports_[device].open;
  auto found = open.find(handle);
  if (found == open.end()) found = open.emplace(handle, map(device, handle)).first;
  found->second->open_tensor();
  return found->second->pages().start();
}

std::unique_ptr<BlockImporter::Mapping> BlockImporter::map(DeviceId device,
                                                           const std::string& handle) {
  const IpcHandle fields = IpcHandle::parse(handle);
  std::shared_ptr<NoticeSender> producer = connection_to(fields.socket);
  try {
    auto mapping = std::make_unique<Mapping>(driver_, device, fields, std::move(producer));
    for (const DeviceId peer : imports_[device].peers) mapping->pages().add_peer(peer);
    return mapping;
  } catch (const Error& error) {
    throw Error("The shared CUDA tensor cannot be opened: ", error.what(), '.');
  }
}

std::shared_ptr<NoticeSender> BlockImporter::connection_to(const std::string& socket) {
  std::erase_if(connections_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<NoticeSender> connection = connections_[socket].lock();
  if (connection && !connection->is_broken()) return connection;
  try {
    connection = std::make_shared<NoticeSender>(socket, close_on_fork_);
  } catch (const Error& error) {
    throw Error("The shared CUDA tensor cannot be opened: ", error.what(), ". Its producer ",
                "must still be running, as the same user and in the same network namespace.");
  }
  connections_[socket] = connection;
  return connection;
}

void BlockImporter::close(DeviceId device, const std::string& handle) {
  {
    const std::lock_guard lock(mutex_);
    Imports& imports = imports_[device];
    if (!imports.open.at(handle)->close_tensor()) return;
    imports.closed.push_back(std::move(imports.open.extract(handle).mapped()));
  }
  unmap_closed(device);
}

void BlockImporter::unmap_closed(DeviceId device) {
  std::unique_lock lock(mutex_);
  auto closed = std::exchange(imports_[device].closed, {});
  const std::set<DeviceId> peers = imports_[device].peers;
  lock.unlock();
  if (closed.empty() || (synchronize_(device) && std::ranges::all_of(peers, synchronize_))) return;
  lock.lock();
  std::ranges::move(closed, std::back_inserter(imports_[device].closed));
}

void BlockImporter::add_peer(DeviceId device, DeviceId peer) {
  const std::lock_guard lock(mutex_);
  if (!imports_[device].peers.insert(peer).second) return;
  for (const auto& [handle, mapping] : imports_[device].open) mapping->pages().add_peer(peer);
}

}  // namespace keel
