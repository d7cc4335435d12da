// What a DeviceAllocator tries when the cache has no block ready, from the cheapest to the dearest.
#include <algorithm>

#include "allocator/device/device_allocator.h"
#include "allocator/paged/dormitory.h"
#include "runtime/errors.h"

namespace keel {
namespace {

/// Other threads may take what a round of waiting has freed, so one round proves nothing.
constexpr int kRecoveryRounds = 3;
/// A program that spills goes on with the GPU full, where CUDA could not even load a kernel. So
/// this much is left free, or a quarter of what may spill if that is less.
constexpr std::size_t kLeftFreeWhenSpilling = 256_MiB;

}  // namespace

[[gnu::noinline]] Address DeviceAllocator::allocate_slowly(std::size_t requested,
                                                           StreamIndex stream, Tag tag,
                                                           bool capturing) {
  const std::shared_ptr<Pool> pool = choose_pool(stream, tag, capturing);
  const std::size_t size = ledger_.rounded(std::min(requested, BlockTable::Block::kLargest));
  const Request request{requested, size, stream, tag, *pool};
  // What is cached can exceed a limit that was lowered.
  const bool may_fit =
      requested <= std::max(limit_, statistics_.reserved_bytes.current()) + policy_.spill;
  const Address block = may_fit ? find_block(request) : 0;
  if (block == 0) throw_out_of_memory(request);
  try {
    fences_.serialize_if_needed(stream);
  } catch (...) {
    ledger_.find_to_free(block);
    ledger_.release(block);
    throw;
  }
  return block;
}

/// The part that gets a new block. It keeps the whole pool alive while the lock is let go of.
std::shared_ptr<Pool> DeviceAllocator::choose_pool(StreamIndex stream, Tag tag, bool capturing) {
  PrivatePools::Entry* entry =
      pools_.has_routes() ? pools_.route(fences_.stream(stream).id) : nullptr;
  // Once a capture of PyTorch's has failed, its route accepts nothing, and no graph will come of
  // it.
  if (entry == nullptr && capturing && !pools_.has_capture_from(fences_.stream(stream))) {
    entry = &pools_.for_foreign_graphs(
        [this] { return shared_->make_private(PrivatePools::kForeignGraphs); });
  }
  const std::shared_ptr<Pool>& pool = entry != nullptr ? entry->pool
                                      : caching_       ? shared_
                                                       : uncached_;
  return {pool, &part_of(*pool, tag, entry != nullptr && entry->registered)};
}

Pool& DeviceAllocator::part_of(Pool& pool, Tag tag, bool registered) {
  return use_segments_ || registered ? pool.segment_part() : pool.part_for(tag);
}

Address DeviceAllocator::find_block(const Request& request) {
  // For any pool but the shared one, and while there are routes, `allocate` leaves the hits to
  // this.
  if (&request.pool != shared_.get() || pools_.has_routes()) {
    const Placed block = request.pool.reuse(request.size, request.stream);
    if (block) return admit(block, request);
  }
  recorded_.collect_joined(request.stream);
  recorded_.advance_unless_just_done();
  if (const Address block = adopt(request)) return block;

  poll_events();
  if (hooks_.on_miss) {
    const Unlocked unlocked(mutex_);
    hooks_.on_miss();
  }
  const std::size_t bound = std::max(kLeastAwaitingBound, statistics_.allocated_bytes.peak());
  if (const Address block = wait_for_streams(&DeviceAllocator::adopt, request, bound)) return block;
  if (const Address block = keep_reserve(request)) return block;
  if (const Address block = grow(request)) return block;

  // The GPU is full.
  if (const Address block = wait_for_streams(&DeviceAllocator::grow, request, 0)) return block;
  if (const Address block = scavenge(request)) return block;
  return recover(request);
}

Address DeviceAllocator::admit(Placed block, const Request& request) {
  if (!block) return 0;
  const Address address = ledger_.admit(block, request.requested, request.stream, request.pool);
  if (request.tag != Tag::none) ledger_.notes(address).tag = request.tag;
  request.pool.note_request({address, request.requested});
  return address;
}

Address DeviceAllocator::adopt(const Request& request) {
  ledger_.settle();
  return admit(request.pool.adopt(request.size, request.stream), request);
}

Address DeviceAllocator::grow(const Request& request) {
  ledger_.settle();
  return admit(request.pool.allocate(request.size, request.stream, allowance()), request);
}

/// While more than `bound` awaits other streams, the host waits for the device-wide events, oldest
/// first, and makes the attempt after each. To order the stream after them instead could deadlock:
/// their work may be waiting for this stream's, as a persistent kernel or a receive does.
Address DeviceAllocator::wait_for_streams(Address (DeviceAllocator::*attempt)(const Request&),
                                          const Request& request, std::size_t bound) {
  if (fences_.stream_count() == 1) return 0;
  const Epoch now = fences_.epoch();
  while (request.pool.awaiting_bytes(request.stream) + recorded_.awaiting_bytes() > bound &&
         !pools_.may_be_capturing()) {
    const Epoch passed = fences_.device_passed();
    fences_.advance(now);
    if (fences_.device_passed() == passed) {
      const std::optional<StreamFences::Pending> oldest = fences_.oldest_pending(now);
      if (!oldest) break;
      const Unlocked unlocked(mutex_);
      driver_.wait_for_event_until(device_, oldest->event, oldest->deadline);
      continue;
    }
    recorded_.collect();
    if (const Address block = (this->*attempt)(request)) return block;
    if (fences_.device_passed() >= now) break;
  }
  return 0;
}

/// The reserve is for other libraries, and yields to a request that the cache cannot make room for.
Address DeviceAllocator::keep_reserve(const Request& request) {
  if (policy_.reserve == 0) return 0;
  if (driver_.memory_info(device_).free >= policy_.reserve + request.size) return 0;
  if (const Address block = adopt(request)) return block;
  if (!shared_->has_cached()) return 0;
  wait_unless_capturing([this] {
    ++statistics_.totals.retries;
    release_cached(std::nullopt);
  });
  return 0;
}

Address DeviceAllocator::scavenge(const Request& request) {
  const Address block = admit(request.pool.scavenge(request.size, request.stream), request);
  if (block != 0 || request.pool.is_private()) return block;
  for (const auto& [id, entry] : pools_.entries()) {
    if (!entry.lends_when_full || entry.captured) continue;
    Pool& lender = part_of(*entry.pool, request.tag, entry.registered);
    if (const Address lent = scavenge(request.in(lender))) return lent;
  }
  return 0;
}

Address DeviceAllocator::recover(const Request& request) {
  ++statistics_.totals.retries;
  if (pools_.may_be_capturing()) {
    shared_->release_cached();
    return grow_or_spill(request);
  }
  const NoCapture no_capture(*this);
  for (int round = 0; round < kRecoveryRounds; ++round) {
    if (round == 1 && hooks_.reclaim) {
      const Unlocked unlocked(mutex_);
      hooks_.reclaim();
    }
    wait_for_device();
    if (const Address block = grow(request)) return block;
    release_cached(std::nullopt);
    release_own_unused(request.pool);
    if (const Address block = grow_or_spill(request)) return block;
  }
  return scavenge(request);
}

Address DeviceAllocator::grow_or_spill(const Request& request) {
  if (const Address block = grow(request)) return block;
  if (const Address block = spill(request)) return block;
  return admit(request.pool.allocate_tightly(request.size, request.stream, allowance()), request);
}

/// The idle pages have just been given back, so the block gets them before any of the host's.
Address DeviceAllocator::spill(const Request& request) {
  Pool* const part = request.pool.spill_part();
  const Address block = part != nullptr ? grow(request.in(*part)) : 0;
  if (block == 0) return 0;
  ledger_.notes(block).spilled = true;
  ++statistics_.totals.spills;
  if (hooks_.on_spill) {
    const Unlocked unlocked(mutex_);
    hooks_.on_spill();
  }
  return block;
}

void DeviceAllocator::throw_out_of_memory(const Request& request) {
  std::size_t plans = 0;
  if (hooks_.plan_bytes) {
    const Unlocked unlocked(mutex_);
    plans = hooks_.plan_bytes();
  }
  const MemoryInfo gpu = driver_.memory_info(device_);
  ++statistics_.totals.out_of_memory_errors;
  history_.note(History::Action::out_of_memory, gpu.free, request.requested,
                fences_.stream(request.stream).id, request.pool.id());
  const std::size_t held = statistics_.backed_bytes();
  const std::size_t asleep = statistics_.asleep_bytes;
  const std::size_t spilled = statistics_.spilled_bytes.current();
  const std::size_t live = statistics_.allocated_bytes.current();
  const std::size_t active = statistics_.active_bytes.current();
  const std::size_t kept = kept_for_pools();
  const std::size_t in_use = gpu.total - gpu.free;
  // Only the strategies with buckets round by enough to explain a failure.
  const bool rounded_far = request.size - std::min(request.size, request.requested) >= 2_MiB;
  // Libraries recognise the first sentence and a half.
  throw OutOfMemory(
      "CUDA out of memory. Tried to allocate ",
      request.requested >> 60U != 0 ? "more than 1EB memory" : format_bytes(request.requested),
      ". GPU ", device_, " has a total capacity of ", format_bytes(gpu.total), " of which ",
      format_bytes(gpu.free), " is free. Keel holds ", format_bytes(held), ": ", format_bytes(live),
      " in live blocks, ", format_bytes(active - live), " waiting on a stream, ",
      format_bytes(kept), " kept for graphs and pools and ", format_bytes(held - active - kept),
      " cached.",
      asleep > 0 ? concat(" Of all it holds, ", format_bytes(asleep), " is asleep.") : "",
      policy_.spill > 0
          ? concat(" Of all it holds, ", format_bytes(spilled), " has spilled to the host, where ",
                   format_bytes(policy_.spill), " may.")
          : "",
      " FFT plans hold ", format_bytes(plans), ". CUDA's libraries and other processes use ",
      format_bytes(in_use - std::min(in_use, held - asleep - spilled + plans)), '.',
      limit_ < gpu.total ? concat(" Keel is limited to ", format_bytes(limit_), '.') : "",
      rounded_far ? concat(" The request was rounded up to ", format_bytes(request.size), '.')
                  : "");
}

std::size_t DeviceAllocator::room_under_limit() const {
  return limit_ -
         std::min(limit_, statistics_.reserved_bytes.current() + statistics_.ordered_bytes);
}

std::size_t DeviceAllocator::allowance() const {
  if (policy_.spill == 0) return room_under_limit();
  const std::size_t free = driver_.memory_info(device_).free;
  return std::min(room_under_limit(),
                  free - std::min({free, kLeftFreeWhenSpilling, policy_.spill / 4}));
}

std::size_t DeviceAllocator::largest_available() {
  const std::size_t free = driver_.memory_info(device_).free;
  const Lock lock(mutex_);
  ledger_.settle();
  const std::size_t unused = statistics_.backed_bytes() - statistics_.active_bytes.current();
  const Dormitory* beds = shared_->dormitory();
  const std::size_t out_of_reach = statistics_.split_bytes.current() + kept_for_pools() +
                                   (beds != nullptr ? beds->bytes_out_of_reach() : 0);
  return unused - std::min(unused, out_of_reach) + std::min(free, allowance());
}

}  // namespace keel
