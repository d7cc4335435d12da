#include "allocator/device/device_allocator.h"

#include <algorithm>
#include <utility>

#include "runtime/errors.h"

namespace keel {

DeviceAllocator::DeviceAllocator(Driver& driver, DeviceId device, EventManager& events,
                                 Policy policy, AllocatorHooks hooks)
    : state_(driver, device, std::move(policy), std::move(hooks)), blocking_(state_, events) {}

DeviceAllocator::~DeviceAllocator() {
  const std::lock_guard lock(state_.mutex);
  blocking_.wait_for_device();
}

[[gnu::flatten]] Address DeviceAllocator::allocate(std::size_t size, Stream stream, Tag tag) {
  if (size == 0) return 0;
  // Another library may have begun a capture, though never on the default stream.
  const bool capturing = stream.id != StreamId{} && state_.driver.is_capturing(stream);
  const std::lock_guard lock(state_.mutex);
  const StreamIndex index = state_.fences.watch(stream);
  const bool in_default_pool = state_.caching && !state_.use_segments && !capturing &&
                               !state_.private_pools.has_routes() && tag == Tag::none;
  Address address = 0;
  if (in_default_pool && size <= BlockTable::Entry::kMaxSize) [[likely]] {
    const std::size_t rounded = state_.blocks.rounded(size);
    Allocation block = state_.blocks.take_last_freed(rounded, index);
    if (!block) block = state_.default_pool->reuse(rounded, index);
    if (block) [[likely]]
      address = state_.blocks.admit(block, size, index, *state_.default_pool);
  }
  if (address == 0) address = slow_path_.allocate(size, index, tag, capturing);
  if (state_.fences.has_changed_address(index)) [[unlikely]]
    slow_path_.serialize(index, address);
  return address;
}

void DeviceAllocator::allocate_at(Range block, Stream stream, Tag tag) {
  monitor_.process_events();
  const std::lock_guard lock(state_.mutex);
  const StreamIndex index = state_.fences.watch(stream);
  slow_path_.allocate_at(block, index, tag, state_.driver.is_capturing(stream));
}

[[gnu::flatten]] std::size_t DeviceAllocator::free(Address block) {
  const std::lock_guard lock(state_.mutex);
  BlockTable::Entry* live = state_.blocks.find_to_free(block);
  if (live == nullptr) return 0;
  const std::size_t size = state_.blocks.size_of(*live);
  if (live->has_metadata) {
    slow_path_.free(block, *live);
  } else {
    state_.blocks.release(block);
  }
  return size;
}

void DeviceAllocator::record_stream(Address block, Stream stream, EventManager& events) {
  const std::lock_guard lock(state_.mutex);
  const BlockTable::Entry* live = state_.blocks.find_live(block);
  if (live == nullptr) return;
  bool permanent = stream.permanent;
  if (stream.device != state_.device) {
    blocking_.add_event_manager(stream.device, events);
  } else {
    const StreamIndex index = state_.fences.watch(stream);
    if (index == live->stream) return;
    permanent = state_.fences.stream(index).permanent;  // The caller may not know.
  }
  std::vector<BlockTable::StreamUse>& uses = state_.blocks.metadata(block).uses;
  const bool captured = state_.private_pools.has_routes() && state_.captures.may_be_capturing();
  const auto use = std::ranges::find(uses, stream, &BlockTable::StreamUse::stream);
  if (use != uses.end()) {
    use->captured = use->captured && captured;
    return;
  }
  // Field by field, since copying a struct that was just built stalls on its stores.
  BlockTable::StreamUse& added = uses.emplace_back();
  added.stream = {stream.device, stream.id, permanent};
  added.events = &events;
  added.captured = captured;
}

void DeviceAllocator::add_stream(Stream stream) {
  const std::lock_guard lock(state_.mutex);
  state_.fences.watch(stream);
}

void DeviceAllocator::add_peer(DeviceId peer) {
  // Other libraries' tensors may be in segments too.
  state_.driver.open_segments(state_.device, peer);
  const std::lock_guard lock(state_.mutex);
  state_.default_pool->add_peer(peer);
}

std::optional<Backing> DeviceAllocator::backing(Address block) {
  const std::lock_guard lock(state_.mutex);
  return state_.blocks.backing(block);
}

std::shared_ptr<void> DeviceAllocator::share(Address block,
                                             const std::function<std::shared_ptr<void>()>& make) {
  const std::lock_guard lock(state_.mutex);
  const std::optional<Backing> found = state_.blocks.backing(block);
  if (!found) throw InvalidArgument("Only a live block can be shared.");
  if (!found->on_gpu) {
    throw InvalidArgument("A tensor that is asleep or has spilled to the host cannot be shared ",
                          "with another process. Wake it, or clone it once the GPU has room.");
  }
  std::shared_ptr<void>& sharing = state_.blocks.metadata(block).sharing;
  if (!sharing) sharing = make();
  return sharing;
}

void DeviceAllocator::unshare(Tag tag, const std::function<bool(Address)>& is_closed) {
  const std::lock_guard lock(state_.mutex);
  std::vector<Address> closed;  // Looking up a block's metadata may move the table.
  state_.blocks.for_each_with_metadata(
      [&](Address block, BlockTable::Entry, const BlockTable::Metadata& metadata) {
        if (metadata.sharing && metadata.tag == tag && is_closed(block)) closed.push_back(block);
      });
  for (const Address block : closed) state_.blocks.metadata(block).sharing = nullptr;
}

void DeviceAllocator::empty_cache(std::optional<PoolId> only) {
  const std::lock_guard lock(state_.mutex);
  releaser_.empty_cache(only);
}

void DeviceAllocator::release_cached_at(Address address) {
  const std::lock_guard lock(state_.mutex);
  releaser_.release_cached_at(address);
}

bool DeviceAllocator::synchronize() {
  const std::lock_guard lock(state_.mutex);
  return blocking_.wait_unless_capturing();
}

bool DeviceAllocator::unless_capturing(const std::function<void()>& action) {
  const std::lock_guard lock(state_.mutex);
  if (state_.captures.has_waiting_capture() || state_.captures.may_be_capturing()) return false;
  const CaptureTracker::Guard no_capture(state_.captures);
  blocking_.call(action);
  return true;
}

void DeviceAllocator::set_caching(bool enabled) {
  const std::lock_guard lock(state_.mutex);
  state_.caching = enabled && state_.policy.caches;
}

void DeviceAllocator::set_use_segments(bool enabled) {
  const std::lock_guard lock(state_.mutex);
  state_.use_segments =
      enabled && &state_.default_pool->segment_part() != state_.default_pool.get();
}

void DeviceAllocator::set_reuse_in_captures(bool enabled) {
  const std::lock_guard lock(state_.mutex);
  state_.recorded_frees.set_reuse_in_captures(enabled);
}

std::size_t DeviceAllocator::limit() const {
  const std::lock_guard lock(state_.mutex);
  return state_.limit.bytes();
}

void DeviceAllocator::set_limit(std::size_t bytes) {
  const std::lock_guard lock(state_.mutex);
  state_.limit.set(bytes);
  state_.default_pool->set_memory_limit(state_.limit.is_below_capacity() ? std::optional(bytes)
                                                                         : std::nullopt);
}

}  // namespace keel
