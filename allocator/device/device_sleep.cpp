// How a DeviceAllocator puts tags to sleep and wakes them.
#include <algorithm>

#include "allocator/device/device_allocator.h"
#include "allocator/paged/dormitory.h"
#include "runtime/errors.h"

namespace keel {

std::string DeviceAllocator::why_tag_stays(Tag tag) {
  const Lock lock(mutex_);
  dormitory();
  return what_must_stay({tag});
}

void DeviceAllocator::prepare_to_save(const Tags& tags, bool keep,
                                      std::span<const Address> resident) {
  const std::lock_guard one_at_a_time(sleep_mutex_);
  const Lock lock(mutex_);
  prepare_to_sleep(tags, keep, resident);
}

/// Returns the resident blocks, as the Dormitory takes them.
std::vector<Range> DeviceAllocator::prepare_to_sleep(const Tags& tags, bool keep,
                                                     std::span<const Address> resident) {
  Dormitory& beds = dormitory();
  const NoCapture no_capture(*this);
  wait_for_device();
  release_cached(std::nullopt);
  std::vector<Range> staying;
  for (const Address address : resident) {
    const BlockTable::Block* block = ledger_.find_live(address);
    if (block == nullptr) continue;
    for (const Range& piece : beds.locate({address, ledger_.size_of(*block)}))
      staying.push_back(piece);
  }
  beds.make_room(tags, keep, staying, [&] { return small_blocks(beds); });
  return staying;
}

/// Of every tag, at their pages' own addresses.
std::vector<Range> DeviceAllocator::small_blocks(const Dormitory& beds) const {
  std::vector<Range> pieces;
  ledger_.for_each([&](Address address, BlockTable::Block block) {
    if (block.freed || block.requested >= Dormitory::kLeastDropped) return;
    for (const Range& piece : beds.locate({address, ledger_.size_of(block)}))
      pieces.push_back(piece);
  });
  return pieces;
}

void DeviceAllocator::sleep(const Tags& tags, bool keep, std::span<const Address> resident) {
  const std::lock_guard one_at_a_time(sleep_mutex_);
  const Lock lock(mutex_);
  Dormitory& beds = dormitory();
  const NoCapture no_capture(*this);
  const std::vector<Range> staying = prepare_to_sleep(tags, keep, resident);
  if (const std::string reason = what_must_stay(tags); !reason.empty()) {
    throw Error("A tag cannot sleep: ", reason, '.');
  }
  if (tags.contains(Tag::none)) ledger_.set_deferring(false);
  beds.set_aside(tags, keep, [&] { return small_blocks(beds); });
  wait_for_device();
  beds.sleep(tags, staying);
}

void DeviceAllocator::wake(const Tags& tags, bool release_host) {
  const std::lock_guard one_at_a_time(sleep_mutex_);
  const Lock lock(mutex_);
  Dormitory& beds = dormitory();
  const NoCapture no_capture(*this);
  if (std::ranges::any_of(tags, [&](Tag tag) { return beds.is_asleep(tag); })) {
    // This makes room, and spares waking the pages whose blocks were freed meanwhile.
    wait_for_device();
    release_cached(std::nullopt);
    beds.wake(tags, [this] { return room_under_limit(); });
    ledger_.set_deferring(!beds.is_asleep(Tag::none));
  }
  if (release_host) beds.release_host(tags);
}

std::map<Tag, TagFigures> DeviceAllocator::tag_figures() {
  const Lock lock(mutex_);
  ledger_.settle();
  std::map<Tag, TagFigures> tags;
  std::size_t& untagged = tags[Tag::none].allocated = statistics_.allocated_bytes.current();
  ledger_.for_each_with_notes(
      [&](Address, BlockTable::Block block, const BlockTable::Notes& notes) {
        if (block.freed) return;
        untagged -= ledger_.size_of(block);
        tags[notes.tag].allocated += ledger_.size_of(block);
      });
  if (const Dormitory* beds = shared_->dormitory()) beds->describe(tags);
  return tags;
}

Dormitory& DeviceAllocator::dormitory() {
  if (shared_->dormitory() == nullptr) {
    throw Error("Only pages can sleep, and the memory of GPU ", device_, " is in cudaMalloc ",
                "segments. Sleep needs KEEL_ALLOCATOR=paged, on a GPU with virtual memory.");
  }
  pools_.end_failed_captures();
  if (pools_.may_be_capturing()) {
    throw Error("Memory cannot sleep or wake while a CUDA graph is being captured.");
  }
  return *shared_->dormitory();
}

std::string DeviceAllocator::what_must_stay(const Tags& tags) {
  std::string found;
  ledger_.for_each_with_notes([&](Address, BlockTable::Block block,
                                  const BlockTable::Notes& notes) {
    const bool in_segment = notes.pool != nullptr && notes.pool->dormitory() == nullptr;
    if (block.freed || !tags.contains(notes.tag) || !(notes.sharing || in_segment)) return;
    found = concat(
        "a tensor of ", format_bytes(block.requested),
        in_segment
            ? " that is not on Keel's pages, because caching or expandable_segments is off, the "
              "device gives none, or its MemPool is registered or has no_split or its own allocator"
            : " that was exported to another process, which has not closed it");
  });
  for (const auto& [id, entry] : pools_.entries()) {
    if (entry.registered && shared_->dormitory()->has_pages(id, tags)) {
      found = "memory of a MemPool that was or may have been registered with NCCL";
    }
  }
  return found.empty() ? found : concat("on GPU ", device_, " it holds ", found);
}

}  // namespace keel
