#include "allocator/sleep/sleep_controller.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "runtime/errors.h"

namespace keel {

/// For a scope, keeps other sleeps and wakes, and captures, from starting.
class SleepController::Session {
 public:
  explicit Session(SleepController& controller)
      : one_at_a_time_(controller.session_mutex_), state_(controller.state_) {
    const std::lock_guard lock(state_.mutex);
    controller.check_can_sleep();
    no_capture_.emplace(state_.captures);
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    const std::lock_guard lock(state_.mutex);
    no_capture_.reset();
  }

 private:
  const std::lock_guard<std::mutex> one_at_a_time_;
  DeviceState& state_;
  std::optional<CaptureTracker::Guard> no_capture_;
};

SleepController::~SleepController() {
  for (auto& [tag, backup] : backups_) {
    for (const Range& buffer : backup.take_buffers()) {
      state_.driver.free_pinned(state_.device, buffer.start);
    }
  }
}

std::string SleepController::why_tag_cannot_sleep(Tag tag) {
  const std::lock_guard lock(state_.mutex);
  check_can_sleep();
  return why_cannot_sleep({tag});
}

void SleepController::prepare_to_save(const Tags& tags, bool keep,
                                      std::span<const Address> resident) {
  const Session session(*this);
  wait_and_empty_cache();
  reserve_backups(tags, keep, locate_blocks(resident), [] {});
}

void SleepController::sleep(const Tags& tags, bool keep, std::span<const Address> resident) {
  const Session session(*this);
  wait_and_empty_cache();
  const std::vector<Range> resident_ranges = locate_blocks(resident);
  reserve_backups(tags, keep, resident_ranges, [&] {
    suspend(tags, keep);
    blocking_.wait_for_device();
  });
  mover_.move_out(tags, resident_ranges);
}

void SleepController::wake(const Tags& tags, bool release_host) {
  const Session session(*this);
  const auto any_is_asleep = [&] {
    const std::lock_guard lock(state_.mutex);
    return std::ranges::any_of(tags, [this](Tag tag) { return is_asleep(tag); });
  };
  if (any_is_asleep()) {
    // This makes room, and spares waking the pages whose blocks were freed meanwhile.
    wait_and_empty_cache();
    mover_.move_in(tags);
    const std::lock_guard lock(state_.mutex);
    pages().resume(tags);
    for (auto& [tag, backup] : backups_) {
      if (tags.contains(tag)) backup.mark_awake();
    }
    state_.blocks.set_deferring(!is_asleep(Tag::none));
  }
  if (release_host) free_backups(tags);
}

std::map<Tag, TagStatistics> SleepController::tag_statistics() {
  const std::lock_guard lock(state_.mutex);
  BlockTable& blocks = state_.blocks;
  blocks.flush();
  std::map<Tag, TagStatistics> tags;
  std::size_t& untagged = tags[Tag::none].allocated = state_.statistics.allocated_bytes.current();
  blocks.for_each_with_metadata([&](Address, BlockTable::Entry block, const auto& metadata) {
    if (block.freed) return;
    untagged -= blocks.size_of(block);
    tags[metadata.tag].allocated += blocks.size_of(block);
  });
  for (const auto& [tag, backup] : backups_) {
    tags[tag].state = backup.state();
    tags[tag].host = backup.capacity();
  }
  if (state_.default_pool->tagged_pages() == nullptr) return tags;
  pages().for_each_page([&](const TaggedPages::Page& page) {
    if (page.is_transferable) return;
    TagStatistics& of_tag = tags[page.tag];
    // Blocks that came after a tag was saved may have been dropped since.
    if (page.state == TagState::dropped) of_tag.state = TagState::dropped;
    if (page.residency == Residency::gpu) of_tag.reserved += page.addresses.size;
    if (page.residency == Residency::none) of_tag.asleep += page.addresses.size;
  });
  return tags;
}

void SleepController::wait_and_empty_cache() {
  const std::lock_guard lock(state_.mutex);
  blocking_.wait_for_device();
  releaser_.release_cached();
}

/// Where the live ones among the blocks are, at their pages' own addresses.
std::vector<Range> SleepController::locate_blocks(std::span<const Address> blocks) {
  const std::lock_guard lock(state_.mutex);
  std::vector<Range> ranges;
  for (const Address address : blocks) {
    const BlockTable::Entry* block = state_.blocks.find_live(address);
    if (block == nullptr) continue;
    std::ranges::copy(pages().locate({address, state_.blocks.size_of(*block)}),
                      std::back_inserter(ranges));
  }
  return ranges;
}

/// Pins host memory until the backups have room, and calls `then` under the same hold of the lock
/// that showed it. Other threads may add blocks while memory is being pinned.
void SleepController::reserve_backups(const Tags& tags, bool keep, std::span<const Range> resident,
                                      const std::function<void()>& then) {
  while (true) {
    std::map<Tag, std::size_t> missing;
    {
      const std::lock_guard lock(state_.mutex);
      missing = missing_backup_bytes(tags, keep, resident);
      if (missing.empty()) return then();
    }
    for (const auto& [tag, bytes] : missing) {
      const std::vector<Range> buffers =
          state_.driver.allocate_pinned_in_parts(state_.device, bytes);
      if (buffers.empty()) {
        throw OutOfMemory("Out of host memory. Saving the tensors of GPU ", state_.device,
                          " takes ", format_bytes(bytes), " more of pinned memory. They are still ",
                          "awake. Free some host memory, or put tags to sleep with keep=False.");
      }
      const std::lock_guard lock(state_.mutex);
      for (const Range& buffer : buffers) backups_[tag].add_buffer(buffer);
    }
  }
}

void SleepController::free_backups(const Tags& tags) {
  std::vector<Range> buffers;
  {
    const std::lock_guard lock(state_.mutex);
    for (auto& [tag, backup] : backups_) {
      if (tags.contains(tag)) std::ranges::copy(backup.take_buffers(), std::back_inserter(buffers));
    }
  }
  for (const Range& buffer : buffers) state_.driver.free_pinned(state_.device, buffer.start);
}

void SleepController::check_can_sleep() {
  if (state_.default_pool->tagged_pages() == nullptr) {
    throw Error("Only pages can sleep, and the memory of GPU ", state_.device, " is in cudaMalloc ",
                "segments. Sleep needs KEEL_ALLOCATOR=paged, on a GPU with virtual memory.");
  }
  state_.private_pools.end_failed_captures();
  if (state_.captures.may_be_capturing()) {
    throw Error("Memory cannot sleep or wake while a CUDA graph is being captured.");
  }
}

bool SleepController::is_asleep(Tag tag) const {
  const auto found = backups_.find(tag);
  return found != backups_.end() && found->second.is_asleep();
}

std::string SleepController::why_cannot_sleep(const Tags& tags) const {
  std::string found;
  state_.blocks.for_each_with_metadata([&](Address, BlockTable::Entry block, const auto& metadata) {
    const bool in_segment = metadata.pool != nullptr && metadata.pool->tagged_pages() == nullptr;
    if (block.freed || !tags.contains(metadata.tag) || !(metadata.sharing || in_segment)) return;
    found = concat(
        "a tensor of ", format_bytes(block.requested),
        in_segment
            ? " that is not on Keel's pages, because caching or expandable_segments is off, the "
              "device gives none, or its MemPool is registered or has no_split or its own allocator"
            : " that was exported to another process, which has not closed it");
  });
  const auto& pools = state_.private_pools.entries();
  pages().for_each_page([&](const TaggedPages::Page& page) {
    const auto pool = pools.find(page.pool);
    if (tags.contains(page.tag) && pool != pools.end() && pool->second.registered) {
      found = "memory of a MemPool that was or may have been registered with NCCL";
    }
  });
  return found.empty() ? found : concat("on GPU ", state_.device, " it holds ", found);
}

/// What a sleep would save of each of the tags' awake pages: all of it, or its small blocks.
SavedRanges SleepController::ranges_to_save(const Tags& tags, bool keep) const {
  std::vector<Range> small;
  if (!keep) {
    state_.blocks.for_each([&](Address address, BlockTable::Entry block) {
      if (block.freed || block.requested >= kMinDroppedSize) return;
      std::ranges::copy(pages().locate({address, state_.blocks.size_of(block)}),
                        std::back_inserter(small));
    });
    std::ranges::sort(small, {}, &Range::start);
  }
  SavedRanges saved;
  pages().for_each_page([&](const TaggedPages::Page& page) {
    if (!tags.contains(page.tag) || !page.is_awake()) return;
    const Range whole = page.addresses;
    std::vector<Range>& ranges = saved[whole.start];
    if (keep) ranges.push_back(whole);
    for (auto block = std::ranges::upper_bound(small, whole.start, {}, &Range::end);
         block != small.end() && block->start < whole.end(); ++block) {
      const Address start = std::max(block->start, whole.start);
      if (ranges.empty() || ranges.back().end() != start) ranges.push_back({start, 0});
      ranges.back().size += std::min(block->end(), whole.end()) - start;
    }
  });
  return saved;
}

/// For each tag whose backup is too small for a sleep, by how much.
std::map<Tag, std::size_t> SleepController::missing_backup_bytes(const Tags& tags, bool keep,
                                                                 std::span<const Range> resident) {
  const SavedRanges of_awake = ranges_to_save(tags, keep);
  std::map<Tag, std::size_t> needed;
  pages().for_each_page([&](const TaggedPages::Page& page) {
    if (!tags.contains(page.tag) || !can_evict(page, resident)) return;
    const TagBackup& backup = backups_[page.tag];
    const Address start = page.addresses.start;
    for (const Range& saved : page.is_awake() ? of_awake.at(start) : backup.saved_ranges(start)) {
      if (!backup.has_space_for(saved)) needed[page.tag] += saved.size;
    }
  });
  std::map<Tag, std::size_t> missing;
  for (const auto& [tag, bytes] : needed) {
    const std::size_t free = backups_.at(tag).free_bytes();
    if (bytes > free) missing[tag] = bytes - free;
  }
  return missing;
}

void SleepController::suspend(const Tags& tags, bool keep) {
  if (const std::string reason = why_cannot_sleep(tags); !reason.empty()) {
    throw Error("A tag cannot sleep: ", reason, '.');
  }
  if (tags.contains(Tag::none)) state_.blocks.set_deferring(false);
  SavedRanges saved = ranges_to_save(tags, keep);
  pages().for_each_page([&](const TaggedPages::Page& page) {
    if (!tags.contains(page.tag) || !page.is_awake()) return;
    backups_[page.tag].add_page(page.addresses.start, std::move(saved.at(page.addresses.start)));
  });
  const TagState state = keep ? TagState::saved : TagState::dropped;
  for (const Tag tag : tags) backups_[tag].mark_asleep(state);
  pages().suspend(tags, state);
}

}  // namespace keel
