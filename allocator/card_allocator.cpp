#include "allocator/card_allocator.h"

#include <algorithm>
#include <utility>

#include "runtime/errors.h"

namespace keel {
namespace {

/// Other threads may take what a round of waiting has freed, so one round proves nothing.
constexpr int kRecoveryRounds = 3;

}  // namespace

CardAllocator::CardAllocator(Driver& driver, DeviceId device, EventManager& events,
                             const Pool::Factory& make_pool, Hooks hooks)
    : driver_(driver),
      device_(device),
      events_(events),
      hooks_(std::move(hooks)),
      limit_(driver.properties(device).total_memory),
      fences_(driver, device),
      pool_(make_pool({driver, device, fences_, statistics_})),
      using_devices_{{device, &events}} {}

CardAllocator::~CardAllocator() { wait_for_card(); }

Address CardAllocator::allocate(std::size_t size, Stream stream) {
  if (size == 0) return 0;
  std::unique_lock lock(mutex_);
  // What is cached can exceed a limit that was lowered. Anything larger could overflow below.
  const bool conceivable = size <= std::max(limit_, statistics_.reserved_bytes.current());
  if (conceivable) {
    if (const auto block = pool_->reuse(round_up(size, kAlignment), stream.id)) {
      return admit(*block, size, stream.id);
    }
  }
  lock.unlock();
  if (conceivable) {
    if (const auto block = allocate_after_miss(size, stream)) return *block;
  }
  throw_out_of_memory(size);
}

std::optional<Address> CardAllocator::allocate_after_miss(std::size_t requested, Stream stream) {
  release_parked();
  events_.poll();
  if (hooks_.on_miss) hooks_.on_miss();
  if (const auto block = try_pool(requested, stream)) return block;

  {
    const std::lock_guard lock(mutex_);
    ++statistics_.totals.retries;
  }
  for (int round = 0; round < kRecoveryRounds; ++round) {
    if (round == 1 && hooks_.reclaim) hooks_.reclaim();
    wait_for_card();
    if (const auto block = try_pool(requested, stream)) return block;
    {
      const std::lock_guard lock(mutex_);
      if (!pool_->has_cached()) continue;
      pool_->release_cached();
    }
    if (const auto block = try_pool(requested, stream)) return block;
  }
  return std::nullopt;
}

std::optional<Address> CardAllocator::try_pool(std::size_t requested, Stream stream) {
  const std::lock_guard lock(mutex_);
  fences_.watch(stream);  // A stream's first block is always a miss.
  const auto block = pool_->allocate(round_up(requested, kAlignment), stream.id, allowance());
  if (!block) return std::nullopt;
  return admit(*block, requested, stream.id);
}

Address CardAllocator::admit(Address block, std::size_t requested, StreamId stream) {
  const std::size_t size = (live_[block] = {requested, stream, {}}).size();
  const SizeClass kind = size_class(size);
  statistics_.allocations.add(kind, 1);
  statistics_.requested_bytes.add(kind, requested);
  statistics_.allocated_bytes.add(kind, size);
  statistics_.active_blocks.add(kind, 1);
  statistics_.active_bytes.add(kind, size);
  return block;
}

std::optional<std::size_t> CardAllocator::free(Address block) {
  std::unique_lock lock(mutex_);
  const auto entry = live_.extract(block);
  if (entry.empty()) return std::nullopt;
  const LiveBlock& live = entry.mapped();
  const SizeClass kind = size_class(live.size());
  statistics_.allocations.remove(kind, 1);
  statistics_.requested_bytes.remove(kind, live.requested);
  statistics_.allocated_bytes.remove(kind, live.size());
  if (live.uses.empty()) {
    give_to_pool(block, live.size(), live.stream);
  } else {
    lock.unlock();
    release_after_uses(block, live);
  }
  return live.size();
}

void CardAllocator::give_to_pool(Address block, std::size_t size, StreamId stream) {
  pool_->free(block, size, stream);
  statistics_.active_blocks.remove(size_class(size), 1);
  statistics_.active_bytes.remove(size_class(size), size);
}

void CardAllocator::release_after_uses(Address address, const LiveBlock& block) {
  const auto is_capturing = [this](const Use& use) { return driver_.is_capturing(use.stream); };
  if (std::ranges::any_of(block.uses, is_capturing)) {
    const std::lock_guard lock(mutex_);
    parked_.emplace(address, block);
    return;
  }
  // If a stream cannot be marked, the block is never reused, which is the safe way to fail.
  std::vector<EventManager::Mark> marks;
  marks.reserve(block.uses.size());
  for (const Use& use : block.uses) marks.push_back(use.events->mark(use.stream));

  const EventManager::Owner owner(
      this, [address, size = block.size(), stream = block.stream](CardAllocator* allocator) {
        const std::lock_guard lock(allocator->mutex_);
        allocator->give_to_pool(address, size, stream);
      });
  for (std::size_t i = 0; i < marks.size(); ++i) {
    block.uses[i].events->enqueue(std::move(marks[i]), owner);
  }
}

void CardAllocator::release_parked() {
  std::unique_lock lock(mutex_);
  const auto parked = std::exchange(parked_, {});
  lock.unlock();
  for (const auto& [address, block] : parked) release_after_uses(address, block);
}

void CardAllocator::record_stream(Address block, Stream stream, EventManager& events) {
  const std::lock_guard lock(mutex_);
  const auto found = live_.find(block);
  if (found == live_.end()) return;
  LiveBlock& live = found->second;
  if (stream.device == device_ && stream.id == live.stream) return;
  const auto is_same = [&](const Use& use) {
    return use.stream.device == stream.device && use.stream.id == stream.id;
  };
  if (std::ranges::any_of(live.uses, is_same)) return;
  live.uses.push_back({stream, &events});
  using_devices_.emplace(stream.device, &events);
  if (stream.device == device_) fences_.watch(stream);
}

void CardAllocator::add_peer(DeviceId peer) {
  const std::lock_guard lock(mutex_);
  pool_->add_peer(peer);
}

void CardAllocator::empty_cache() {
  release_parked();
  {
    const std::lock_guard lock(mutex_);
    if (!any_block_waits() && !pool_->has_cached()) return;
  }
  wait_for_card();
  const std::lock_guard lock(mutex_);
  pool_->release_cached();
}

/// Afterwards, everything that was freed before the call is back in the pool and past its fence.
void CardAllocator::wait_for_card() {
  std::unique_lock lock(mutex_);
  ++statistics_.totals.device_waits;
  const bool waiting = any_block_waits();
  const auto using_devices = using_devices_;
  lock.unlock();
  // Blocks that come back now get new fences, so this has to precede the end of the epoch.
  for (const auto& [device, events] : using_devices) {
    if (waiting) driver_.wait_for_device(device);
    events->flush();
  }

  lock.lock();
  const Epoch epoch = fences_.end_epoch();
  lock.unlock();
  driver_.wait_for_device(device_);
  events_.flush();
  lock.lock();
  fences_.device_has_passed(epoch);
}

bool CardAllocator::any_block_waits() const {
  return statistics_.active_blocks.current() > statistics_.allocations.current();
}

std::size_t CardAllocator::allowance() const {
  return limit_ - std::min(limit_, statistics_.reserved_bytes.current());
}

void CardAllocator::throw_out_of_memory(std::size_t requested) {
  const MemoryInfo card = driver_.memory_info(device_);
  const std::lock_guard lock(mutex_);
  ++statistics_.totals.out_of_memory_errors;
  const std::size_t held = statistics_.reserved_bytes.current();
  const std::size_t live = statistics_.allocated_bytes.current();
  const std::size_t active = statistics_.active_bytes.current();
  const std::size_t in_use = card.total - card.free;
  // Libraries recognise the first sentence and a half.
  throw OutOfMemory(
      "CUDA out of memory. Tried to allocate ", format_bytes(requested), ". GPU ", device_,
      " has a total capacity of ", format_bytes(card.total), " of which ", format_bytes(card.free),
      " is free. Keel holds ", format_bytes(held), ": ", format_bytes(live), " in live blocks, ",
      format_bytes(active - live), " waiting on a stream and ", format_bytes(held - active),
      " unused. CUDA's libraries and other processes use ",
      format_bytes(in_use - std::min(in_use, held)), '.',
      limit_ < card.total ? concat(" Keel is limited to ", format_bytes(limit_), '.') : "");
}

std::size_t CardAllocator::limit() const {
  const std::lock_guard lock(mutex_);
  return limit_;
}

void CardAllocator::set_limit(std::size_t bytes) {
  const std::size_t total = driver_.properties(device_).total_memory;
  const std::lock_guard lock(mutex_);
  limit_ = std::min(bytes, total);
}

std::size_t CardAllocator::largest_available() const {
  const std::size_t free = driver_.memory_info(device_).free;
  const std::lock_guard lock(mutex_);
  const std::size_t idle = statistics_.reserved_bytes.current() -
                           statistics_.active_bytes.current() - statistics_.split_bytes.current();
  return idle + std::min(free, allowance());
}

Statistics CardAllocator::statistics() const {
  const std::lock_guard lock(mutex_);
  return statistics_;
}

void CardAllocator::reset_peaks() {
  const std::lock_guard lock(mutex_);
  statistics_.reset_peaks();
}

void CardAllocator::reset_totals() {
  const std::lock_guard lock(mutex_);
  statistics_.reset_totals();
}

}  // namespace keel
