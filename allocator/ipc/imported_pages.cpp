#include "allocator/ipc/imported_pages.h"

#include "runtime/descriptor_socket.h"
#include "runtime/errors.h"

namespace keel {

ImportedPages::ImportedPages(Driver& driver, DeviceId device, const IpcHandle& handle)
    : driver_(driver),
      device_(device),
      page_size_(handle.page_size),
      page_count_(handle.descriptors.size()),
      start_(driver.reserve_addresses(device, page_count_ * page_size_)) {
  try {
    request_descriptors(handle.socket, handle.secret,
                        [this](const Descriptor& page) { map_next(page); });
    if (mapped_ < page_count_) throw Error("too few pages came");
  } catch (...) {
    unmap();
    throw;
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
  if (!mapped) throw Error("the GPU has no room to map it");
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
