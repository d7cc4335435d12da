#include "allocator/paged/host_copies.h"

#include <algorithm>

#include "runtime/errors.h"

namespace keel {

HostCopies::~HostCopies() {
  for (const Range& buffer : buffers_) context_.driver.free_pinned(context_.device, buffer.start);
}

void HostCopies::reserve(std::size_t bytes) {
  if (bytes <= room()) return;
  const std::size_t lacking = bytes - room();
  std::optional<Address> start;
  {
    const Unlocked unlocked(context_.mutex);
    start = context_.driver.allocate_pinned(context_.device, lacking);
  }
  if (!start) {
    throw OutOfMemory("Out of host memory. Saving the tensors of GPU ", context_.device, " takes ",
                      format_bytes(lacking), " more of pinned memory. They are still awake. Free ",
                      "some host memory, or put tags to sleep with keep=False.");
  }
  buffers_.push_back({*start, lacking});
  capacity_ += lacking;
}

std::vector<HostCopies::Span> HostCopies::place(Range page) {
  const auto [entry, is_new] = offsets_.try_emplace({page.start, page.size}, used_);
  if (is_new) used_ += page.size;
  std::vector<Span> spans;
  std::size_t offset = entry->second;
  for (auto buffer = buffers_.begin(); page.size > 0; ++buffer) {
    const std::size_t skipped = std::min(offset, buffer->size);
    const std::size_t size = std::min(page.size, buffer->size - skipped);
    if (size > 0) spans.push_back({page.start, {buffer->start + skipped, size}});
    offset -= skipped;
    page = {page.start + size, page.size - size};
  }
  return spans;
}

void HostCopies::forget_pages() {
  offsets_.clear();
  used_ = 0;
}

void HostCopies::release() {
  while (!buffers_.empty()) {
    const Range buffer = buffers_.back();
    buffers_.pop_back();
    capacity_ -= buffer.size;
    const Unlocked unlocked(context_.mutex);
    context_.driver.free_pinned(context_.device, buffer.start);
  }
}

}  // namespace keel
