#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "allocator/sleep/page_mover.h"
#include "allocator/slow_path/cache_releaser.h"

namespace keel {

/// Gives one device's tagged memory back to the driver and restores it, while its blocks keep their
/// addresses. Any thread may call it, and other threads may allocate meanwhile.
///
/// A sleeping tag's pages are suspended, so its later blocks get new ones. Under another strategy
/// than `paged`, or during a capture, every method but `tag_statistics` throws Error.
class SleepController {
 public:
  /// Blocks under this size are saved even when their tag is dropped. Libraries allocate such state
  /// at its first use, under whichever tag is then set: cuDNN's for dropout is about 6 MiB.
  static constexpr std::size_t kMinDroppedSize = 16_MiB;

  SleepController(DeviceState& state, BlockingCalls& blocking, CacheReleaser& releaser)
      : state_(state), blocking_(blocking), releaser_(releaser) {}
  ~SleepController();

  /// What the tag holds that has to stay in place, or nothing. `sleep` throws Error for that.
  std::string why_tag_cannot_sleep(Tag tag);
  /// The part of a sleep that can run out of memory, to be done on all devices first.
  void prepare_to_save(const Tags& tags, bool keep, std::span<const Address> resident);
  /// Waits for the GPU, empties the cache, and releases the tags' pages, except those under the
  /// `resident` blocks. With `keep`, their contents are saved. Otherwise only those of small blocks
  /// are, and the rest wake as zeros. Memory that is asleep already stays as it is.
  /// @throws OutOfMemory if the host has too little, and then nothing has changed.
  void sleep(const Tags& tags, bool keep, std::span<const Address> resident = {});
  /// With `release_host`, also frees the tags' pinned buffers. If it throws, they are still asleep.
  void wake(const Tags& tags, bool release_host);
  std::map<Tag, TagStatistics> tag_statistics();

 private:
  class Session;

  // These are called without the device lock.

  void wait_and_empty_cache();
  std::vector<Range> locate_blocks(std::span<const Address> blocks);
  void reserve_backups(const Tags& tags, bool keep, std::span<const Range> resident,
                       const std::function<void()>& then);
  void free_backups(const Tags& tags);

  // These are called with it.

  void check_can_sleep();
  TaggedPages& pages() const { return *state_.default_pool->tagged_pages(); }
  bool is_asleep(Tag tag) const;
  std::string why_cannot_sleep(const Tags& tags) const;
  SavedRanges ranges_to_save(const Tags& tags, bool keep) const;
  std::map<Tag, std::size_t> missing_backup_bytes(const Tags& tags, bool keep,
                                                  std::span<const Range> resident);
  void suspend(const Tags& tags, bool keep);

  DeviceState& state_;
  BlockingCalls& blocking_;
  CacheReleaser& releaser_;
  std::mutex session_mutex_;  ///< Taken before the device lock.
  TagBackups backups_;        ///< Under the device lock.
  PageMover mover_{state_, backups_};
};

}  // namespace keel
