#pragma once

#include <span>
#include <vector>

#include "allocator/core/device_state.h"
#include "allocator/sleep/tag_backup.h"

namespace keel {

/// Whether a page leaves the GPU when its tag sleeps. One under a `resident` range does not.
bool can_evict(const TaggedPages::Page& page, std::span<const Range> resident);

/// Copies suspended pages to their tags' backups and back, in batches, so that the driver's calls
/// for one batch overlap the copy of the next.
///
/// A page is stale from its eviction until a `move_in` has succeeded. So whatever fails, a later
/// call finishes the job. The caller does not hold the device lock, which is taken only between
/// the copies. It lets one thread in at a time, and keeps captures from starting.
class PageMover {
 public:
  PageMover(DeviceState& state, TagBackups& backups)
      : state_(state), backups_(backups), events_(state.driver, state.device) {}

  /// Saves and evicts the pages. No work on the tags' blocks may be queued, and the backups must
  /// have room.
  void move_out(const Tags& tags, std::span<const Range> resident);
  /// Restores all of the tags' stale pages or, if it throws, none.
  void move_in(const Tags& tags);

 private:
  using Page = TaggedPages::Page;
  using Batches = std::vector<std::vector<Page>>;
  class CopyScope;

  TaggedPages& pages() const { return *state_.default_pool->tagged_pages(); }
  Batches in_batches(const Tags& tags, const std::function<bool(const Page&)>& selected) const;
  std::vector<TagBackup::Copy> copies_of(TaggedPages::Batch batch, bool stale);
  Event start_saving(TaggedPages::Batch batch);
  std::vector<Range> dropped_in_place(const Tags& tags, std::span<const Range> resident) const;
  bool start_restoring(TaggedPages::Batch batch);

  DeviceState& state_;
  TagBackups& backups_;
  EventPool events_;
  Stream stream_;
  bool has_stream_ = false;
};

}  // namespace keel
