#pragma once

#include <map>
#include <utility>
#include <vector>

#include "allocator/common/tag.h"
#include "runtime/driver.h"

namespace keel {

/// The ranges of each page that a sleep saves, by the page's address. A page's ranges ascend.
using SavedRanges = std::map<Address, std::vector<Range>>;

/// The saved contents of one tag's sleeping pages. They lie in pinned buffers that outlast a wake,
/// since pinning takes far longer than the copy. It makes no driver call, and the caller holds the
/// device lock.
class TagBackup {
 public:
  /// Bytes of a page, and where they are kept on the host.
  struct Copy {
    Address on_gpu = 0;
    Range on_host;
  };

  TagState state() const { return state_; }
  bool is_asleep() const { return state_ != TagState::awake; }
  /// A tag that is asleep already keeps its state.
  void mark_asleep(TagState state);
  /// Forgets the pages, and keeps the buffers.
  void mark_awake();

  void add_page(Address page, std::vector<Range> saved) { saved_[page] = std::move(saved); }
  const std::vector<Range>& saved_ranges(Address page) const { return saved_.at(page); }

  std::size_t capacity() const { return capacity_; }
  std::size_t free_bytes() const { return capacity_ - used_; }
  void add_buffer(Range buffer);
  /// Removes the buffers, for the caller to free. No range may have space in them.
  std::vector<Range> take_buffers();

  bool has_space_for(Range saved) const { return offsets_.contains({saved.start, saved.size}); }
  /// Where a saved range is kept. One that has no space yet takes it from the free bytes.
  std::vector<Copy> locate(Range saved);

 private:
  TagState state_ = TagState::awake;
  SavedRanges saved_;
  std::vector<Range> buffers_;
  /// Into the buffers, laid end to end, by a saved range's start and size.
  std::map<std::pair<Address, std::size_t>, std::size_t> offsets_;
  std::size_t capacity_ = 0;
  std::size_t used_ = 0;
};

using TagBackups = std::map<Tag, TagBackup>;

}  // namespace keel
