#include "allocator/shared_blocks.h"

#include <random>
#include <sstream>

#include "runtime/errors.h"

namespace keel {
namespace {

/// A handle is this, the socket's name, the secret, the page size and the number of pages.
constexpr std::string_view kTag = "keel-pages-1 ";

std::string unguessable() {
  std::random_device random("/dev/urandom");
  return concat(std::hex, random(), random(), random(), random());
}

}  // namespace

BlockExporter::BlockExporter(Driver& driver) : driver_(driver), name_("keel-" + unguessable()) {}

std::string BlockExporter::handle_for(CardAllocator& allocator, Location block,
                                      const Backing& backing) {
  const std::shared_ptr<void> secret = allocator.share(block.address, [&] {
    const std::lock_guard lock(mutex_);
    if (!server_) {
      server_ = std::make_unique<DescriptorServer>(
          name_,
          [this](std::string_view asked, std::size_t index) { return export_page(asked, index); });
    }
    const auto offer = offers_.emplace(unguessable(), Offer{block.device, backing.pages}).first;
    return std::shared_ptr<void>(const_cast<std::string*>(&offer->first), [this, offer](void*) {
      const std::lock_guard withdrawing(mutex_);
      offers_.erase(offer);
    });
  });
  return concat(kTag, name_, ' ', *static_cast<const std::string*>(secret.get()), ' ',
                backing.addresses.size / backing.pages.size(), ' ', backing.pages.size());
}

void BlockExporter::stop() {
  std::unique_lock lock(mutex_);
  const std::unique_ptr<DescriptorServer> server = std::move(server_);
  lock.unlock();  // Its thread may need the lock to finish.
}

Descriptor BlockExporter::export_page(std::string_view secret, std::size_t index) {
  const std::lock_guard lock(mutex_);
  const auto found = offers_.find(secret);
  if (found == offers_.end()) throw Error("the tensor has been freed");
  const auto& [device, pages] = found->second;
  return index < pages.size() ? driver_.export_page(device, pages[index]) : Descriptor();
}

bool ImportedPages::recognises(std::string_view handle) { return handle.starts_with(kTag); }

ImportedPages::ImportedPages(Driver& driver, DeviceId device, std::string_view handle)
    : driver_(driver), device_(device) {
  std::istringstream fields{std::string(handle)};
  fields.imbue(std::locale::classic());
  std::string tag;
  std::string server;
  std::string secret;
  fields >> tag >> server >> secret >> page_size_ >> page_count_;
  if (!fields || page_size_ == 0 || page_count_ == 0 ||
      page_count_ > Ledger::Block::kLargest / page_size_) {
    throw InvalidArgument("The handle of the shared CUDA tensor is damaged.");
  }
  start_ = driver.reserve_addresses(device, page_count_ * page_size_);
  try {
    request_descriptors(server, secret, [this](const Descriptor& page) { map_next(page); });
    if (mapped_ < page_count_) throw Error("too few pages came");
  } catch (const Error& error) {
    unmap();
    throw Error("The shared CUDA tensor cannot be opened: ", error.what(),
                ". Its sender must still ",
                "be running, as the same user and in the same network namespace.");
  }
}

void ImportedPages::add_peer(DeviceId peer) {
  for (std::size_t page = 0; page < mapped_; ++page) {
    driver_.grant_access(device_, start_ + page * page_size_, page_size_, peer);
  }
}

/// The mapping keeps the page, so its handle can go at once.
void ImportedPages::map_next(const Descriptor& page) {
  if (mapped_ == page_count_) throw Error("too many pages came");
  const PageHandle handle = driver_.import_page(device_, page);
  bool mapped = false;
  try {
    mapped = driver_.map(device_, start_ + mapped_ * page_size_, page_size_, {&handle, 1});
  } catch (const Error&) {
    driver_.release_page(device_, handle);
    throw;
  }
  if (mapped) ++mapped_;
  driver_.release_page(device_, handle);
  if (!mapped) throw Error("the card has no room to map it");
}

void ImportedPages::unmap() {
  try {
    for (; mapped_ > 0; --mapped_) {
      driver_.unmap(device_, start_ + (mapped_ - 1) * page_size_, page_size_);
    }
    driver_.free_addresses(device_, start_, page_count_ * page_size_);
  } catch (const Error&) {
    // The context is lost, and its mappings went with it.
  }
}

}  // namespace keel
