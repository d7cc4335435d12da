#include "allocator/ipc/block_exporter.h"

#include <fcntl.h>

#include <algorithm>
#include <random>

#include "allocator/ipc/ipc_handle.h"
#include "runtime/errors.h"

namespace keel {
namespace {

std::string unguessable_name(std::string prefix) {
  std::random_device random("/dev/urandom");
  while (prefix.size() < IpcHandle::kNameSize) prefix += concat(std::hex, random());
  prefix.resize(IpcHandle::kNameSize);
  return prefix;
}

}  // namespace

BlockExporter::BlockExporter(Driver& driver, CloseOnFork& close_on_fork, int handle_version,
                             Log log)
    : driver_(driver),
      close_on_fork_(close_on_fork),
      handle_version_(handle_version),
      log_(log),
      socket_name_(unguessable_name("keel-")) {}

std::string BlockExporter::share(DeviceAllocator& allocator, Location block) {
  const std::lock_guard one_at_a_time(sharing_mutex_);
  if (!server_) {
    server_ = std::make_unique<DescriptorServer>(
        socket_name_, close_on_fork_,
        DescriptorServer::Handlers{std::bind_front(&BlockExporter::serve_page, this),
                                   std::bind_front(&BlockExporter::take_notice, this),
                                   std::bind_front(&BlockExporter::drop_consumer, this)});
  }
  allocator.share(block.address, [&] {
    return std::shared_ptr<void>(this, [this, block](void*) { forget(block.address); });
  });
  // Only now is it certain that no sleep will replace the pages.
  const std::optional<Backing> backing = allocator.backing(block.address);
  if (!backing) throw InvalidArgument("Only a live block can be shared.");
  const Pages pages{block.device, backing->pages};

  std::unique_lock lock(mutex_);
  auto found = exports_.find(pages);
  if (found == exports_.end()) {
    // Exporting takes about a millisecond a page, and frees must not wait for that.
    lock.unlock();
    Export made = make_export(pages, backing->addresses.size / backing->pages.size());
    lock.lock();
    found = exports_.emplace(pages, std::move(made)).first;
    by_secret_.emplace(found->second.secret, &found->second);
  }
  Export& exported = found->second;
  SharedBlock& shared = blocks_[block.address];
  if (std::exchange(shared.exported, &exported) == nullptr) ++exported.blocks;
  ++shared.unreleased;
  ++exported.unreleased;
  return exported.handle;
}

BlockExporter::Export BlockExporter::make_export(Pages pages, std::size_t page_size) {
  Export made;
  made.secret = unguessable_name("");
  IpcHandle handle{handle_version_, getpid(), page_size, {}, socket_name_, made.secret};
  for (const PageHandle page : pages.second) {
    CloseOnFork::Kept descriptor = descriptor_of(pages.first, page);
    if (!descriptor) break;
    handle.descriptors.push_back(descriptor->number());
    made.descriptors.push_back(std::move(descriptor));
  }
  if (made.descriptors.size() < pages.second.size()) {
    made.descriptors.clear();
    handle.descriptors.assign(pages.second.size(), -1);
    if (!std::exchange(warned_of_numbers_, true)) {
      log_.warning("the hard limit on open files is too low to keep one for each shared page, so ",
                   "some tensors can be opened only by processes that have Keel installed. For ",
                   "others, raise `ulimit -Hn`.");
    }
  }
  made.handle = handle.to_bytes();
  made.pages = std::move(pages);
  return made;
}

/// Null if no number is left. Runs that overlap share the descriptors of their common pages.
CloseOnFork::Kept BlockExporter::descriptor_of(DeviceId device, PageHandle page) {
  std::unique_lock lock(mutex_);
  if (const auto found = descriptors_.find({device, page}); found != descriptors_.end()) {
    if (CloseOnFork::Kept known = found->second.lock()) return known;
  }
  lock.unlock();
  Descriptor numbered = numbers_.duplicate(driver_.export_page(device, page));
  if (!numbered) return nullptr;
  CloseOnFork::Kept kept = close_on_fork_.keep(std::move(numbered));
  lock.lock();
  descriptors_[{device, page}] = kept;
  return kept;
}

void BlockExporter::add_counter(Address block, IpcCounter counter) {
  const std::lock_guard lock(mutex_);
  const auto found = blocks_.find(block);
  if (found != blocks_.end()) found->second.counters.push_back(std::move(counter));
}

/// A descriptor keeps its page's memory, so it closes with the last block that needs it.
void BlockExporter::forget(Address block) {
  const std::lock_guard lock(mutex_);
  const auto shared = blocks_.extract(block);
  if (!shared) return;
  Export& exported = *shared.mapped().exported;
  exported.unreleased -= shared.mapped().unreleased;
  exported.abandoned = std::min(exported.abandoned, exported.unreleased);
  if (--exported.blocks > 0) return;
  by_secret_.erase(exported.secret);
  const Pages pages = std::move(exported.pages);
  exports_.erase(pages);
  for (const PageHandle page : pages.second) {
    const auto found = descriptors_.find({pages.first, page});
    if (found != descriptors_.end() && found->second.expired()) descriptors_.erase(found);
  }
}

void BlockExporter::withdraw_closed(DeviceAllocator& allocator, Tag tag) {
  const std::lock_guard one_at_a_time(sharing_mutex_);
  if (!server_) return;
  // A consumer reports a mapping before it asks for the pages. So it has either been heard by now,
  // or will find the handle withdrawn.
  server_->while_caught_up([&] {
    {
      const std::lock_guard lock(mutex_);
      for (auto& [address, block] : blocks_) read_counters(block);
    }
    allocator.unshare(tag, std::bind_front(&BlockExporter::is_closed, this));
  });
}

void BlockExporter::read_counters(SharedBlock& block) {
  const auto released =
      static_cast<int>(std::erase_if(block.counters, std::mem_fn(&IpcCounter::is_released)));
  block.unreleased -= released;
  block.exported->unreleased -= released;
}

bool BlockExporter::is_closed(Address block) {
  const std::lock_guard lock(mutex_);
  const auto found = blocks_.find(block);
  if (found == blocks_.end()) return true;  // Its export failed.
  const Export& exported = *found->second.exported;
  return exported.consumers.empty() && exported.unreleased <= exported.abandoned;
}

void BlockExporter::stop() {
  const std::lock_guard one_at_a_time(sharing_mutex_);
  server_.reset();
}

Descriptor BlockExporter::serve_page(std::string_view secret, std::size_t index) {
  const std::lock_guard lock(mutex_);
  const auto found = by_secret_.find(secret);
  if (found == by_secret_.end()) {
    throw Error("it has been freed or put to sleep since it was shared");
  }
  const Export& exported = *found->second;
  const auto& [device, pages] = exported.pages;
  if (index >= pages.size()) return {};
  if (exported.descriptors.empty()) return driver_.export_page(device, pages[index]);
  Descriptor copy(fcntl(exported.descriptors[index]->number(), F_DUPFD_CLOEXEC, 0));
  if (!copy) throw Error("its producer has too many files open");
  return copy;
}

void BlockExporter::take_notice(Client client, std::string_view notice) {
  const std::lock_guard lock(mutex_);
  const auto found = notice.empty() ? by_secret_.end() : by_secret_.find(notice.substr(1));
  if (found == by_secret_.end()) return;
  std::map<Client, Usage>& consumers = found->second->consumers;
  Usage& usage = consumers[client];
  switch (static_cast<IpcNotice>(notice.front())) {
    case IpcNotice::mapping:
      ++usage.mappings;
      break;
    case IpcNotice::unmapped:
      --usage.mappings;
      break;
    case IpcNotice::tensor_opened:
      ++usage.tensors;
      break;
    case IpcNotice::tensor_closed:
      --usage.tensors;
      break;
  }
  if (usage.mappings <= 0) consumers.erase(client);
}

void BlockExporter::drop_consumer(Client client) {
  const std::lock_guard lock(mutex_);
  for (auto& [address, block] : blocks_) {
    if (block.exported->consumers.contains(client)) read_counters(block);
  }
  for (auto& [pages, exported] : exports_) {
    const auto usage = exported.consumers.extract(client);
    if (!usage) continue;
    // Several consumers may have opened one pickled tensor. Any excess would be taken, later, for
    // the release of a tensor that is still open.
    exported.abandoned = std::min(exported.abandoned + usage.mapped().tensors, exported.unreleased);
  }
}

}  // namespace keel
