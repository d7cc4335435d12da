#include "allocator/sleep/tag_backup.h"

#include <algorithm>

namespace keel {

void TagBackup::mark_asleep(TagState state) {
  if (!is_asleep()) state_ = state;
}

void TagBackup::mark_awake() {
  state_ = TagState::awake;
  saved_.clear();
  offsets_.clear();
  used_ = 0;
}

void TagBackup::add_buffer(Range buffer) {
  buffers_.push_back(buffer);
  capacity_ += buffer.size;
}

std::vector<Range> TagBackup::take_buffers() {
  capacity_ = 0;
  return std::exchange(buffers_, {});
}

std::vector<TagBackup::Copy> TagBackup::locate(Range saved) {
  const auto [entry, is_new] = offsets_.try_emplace({saved.start, saved.size}, used_);
  if (is_new) used_ += saved.size;
  std::vector<Copy> copies;
  std::size_t offset = entry->second;
  for (auto buffer = buffers_.begin(); saved.size > 0; ++buffer) {
    const std::size_t skipped = std::min(offset, buffer->size);
    const std::size_t size = std::min(saved.size, buffer->size - skipped);
    if (size > 0) copies.push_back({saved.start, {buffer->start + skipped, size}});
    offset -= skipped;
    saved = {saved.start + size, saved.size - size};
  }
  return copies;
}

}  // namespace keel
