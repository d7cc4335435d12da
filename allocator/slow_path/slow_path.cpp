#include "allocator/slow_path/slow_path.h"

#include <algorithm>
#include <array>

#include "allocator/core/oom_message.h"
#include "runtime/errors.h"

namespace keel {
namespace {

/// Other threads may take what a round of waiting has freed, so one round proves nothing.
constexpr int kRetryRounds = 3;
/// A program that spills waits for the GPU and starts afresh only for this part of the limit.
constexpr std::size_t kWorthWaitingShare = 32;

}  // namespace

Address SlowPath::find_block(const Request& request) {
  // From the cheapest to the most expensive.
  static constexpr std::array<Step, 9> kSteps{
      &SlowPath::reuse_cached,             // A free range of this stream.
      &SlowPath::collect_and_reuse,        // Idle memory of any stream, whose work has finished.
      &SlowPath::wait_if_much_is_pending,  // The same after a short wait, to bound the memory.
      &SlowPath::keep_reserve_free,        // Empties the cache if other libraries need the room.
      &SlowPath::grow,                     // New pages, aliases or a segment, from the driver.
      // From here on, the GPU is full or the limit is reached.
      &SlowPath::wait_for_pending,  // Other streams' memory, after a short wait.
      &SlowPath::reuse_any,         // A badly fitting range, or one of a `use_on_oom` pool.
      &SlowPath::spill_again,  // The host's pages, if some are there and waiting would gain little.
      &SlowPath::empty_cache_and_retry,  // Waits for the GPU, spills if it may, and evicts plans.
  };
  for (const Step step : kSteps) {
    if (const Address block = (this->*step)(request)) return block;
  }
  return 0;
}

Address SlowPath::allocate(std::size_t requested, StreamIndex stream, Tag tag, bool capturing) {
  const std::shared_ptr<Pool> pool = choose_pool(stream, tag, capturing);
  const std::size_t size = state_.blocks.rounded(std::min(requested, BlockTable::Entry::kMaxSize));
  const Request request{requested, size, stream, tag, *pool};
  const Address block = state_.limit.may_ever_fit(requested) ? find_block(request) : 0;
  if (block == 0) throw_out_of_memory(request);
  return block;
}

void SlowPath::serialize(StreamIndex stream, Address block) {
  try {
    state_.fences.serialize_if_needed(stream);
  } catch (...) {
    state_.blocks.find_to_free(block);
    state_.blocks.release(block);
    throw;
  }
}

void SlowPath::allocate_at(Range block, StreamIndex stream, Tag tag, bool capturing) {
  const std::shared_ptr<Pool> pool = choose_pool(stream, tag, capturing);
  state_.recorded_frees.collect();
  state_.blocks.flush();
  if (block.size > 0 && block.size <= BlockTable::Entry::kMaxSize &&
      block.start % kAlignment == 0) {
    const Range rounded{block.start, state_.blocks.rounded(block.size)};
    if (rounded.start < rounded.end() && pool->prepare_claim(rounded, stream)) {
      state_.fences.serialize_if_needed(stream);
      state_.admit(pool->claim(rounded), {block.size, rounded.size, stream, tag, *pool});
      return;
    }
  }
  throw InvalidArgument("Cannot allocate ", format_bytes(block.size), " at ",
                        reinterpret_cast<void*>(block.start), ". The address must be a multiple ",
                        "of 512, and lie in free memory that the current stream has in the ",
                        "current memory pool.");
}

void SlowPath::free(Address address, BlockTable::Entry& block) {
  BlockTable::Metadata& metadata = state_.blocks.metadata(address);
  metadata.sharing = nullptr;
  // Uncached memory goes back at once. That pool is never destroyed.
  const bool goes_back = metadata.pool == state_.uncached_pool.get();
  Pool* const pool = metadata.pool;
  if (metadata.uses.empty()) {
    state_.blocks.release(address);
  } else {
    state_.blocks.mark_freed(address, block);
    state_.recorded_frees.hold_back(address, block);
    blocking_.enqueue_marks();
  }
  if (goes_back && (pool->has_cached() || state_.statistics.any_block_waits())) {
    blocking_.wait_unless_capturing([&] { blocking_.run(pool->finish_frees()); });
  }
}

/// The result keeps the whole pool alive while the lock is released.
std::shared_ptr<Pool> SlowPath::choose_pool(StreamIndex stream, Tag tag, bool capturing) {
  PoolRegistry& registry = state_.private_pools;
  const Stream given = state_.fences.stream(stream);
  PoolRegistry::Entry* entry = registry.has_routes() ? registry.route(given.id) : nullptr;
  // The route of a failed capture of PyTorch's accepts nothing, but no graph will come of it.
  if (entry == nullptr && capturing && !state_.captures.has_capture_from(given)) {
    entry = &registry.for_foreign_graphs();
  }
  const std::shared_ptr<Pool>& pool = entry != nullptr ? entry->pool
                                      : state_.caching ? state_.default_pool
                                                       : state_.uncached_pool;
  return {pool, &part_of(*pool, tag, entry != nullptr && entry->registered)};
}

Pool& SlowPath::part_of(Pool& pool, Tag tag, bool registered) const {
  return state_.use_segments || registered ? pool.segment_part() : pool.part_for(tag);
}

void SlowPath::throw_out_of_memory(const Request& request) {
  std::size_t plan_bytes = 0;
  if (state_.hooks.plan_bytes) blocking_.call([&] { plan_bytes = state_.hooks.plan_bytes(); });
  const MemoryInfo gpu = state_.driver.memory_info(state_.device);
  ++state_.statistics.totals.out_of_memory_errors;
  state_.history.note(History::Action::out_of_memory, gpu.free, request.requested,
                      state_.fences.stream(request.stream).id, request.pool.id());
  throw OutOfMemory(oom_message(state_, request, gpu, plan_bytes));
}

Address SlowPath::reuse_cached(const Request& request) {
  const bool fast_path_tried =
      &request.pool == state_.default_pool.get() && !state_.private_pools.has_routes();
  if (fast_path_tried) return 0;
  return state_.admit(request.pool.reuse(request.size, request.stream), request);
}

Address SlowPath::collect_and_reuse(const Request& request) {
  state_.recorded_frees.collect_joined(request.stream);
  state_.recorded_frees.advance_unless_just_done();
  if (const Address block = reuse_idle(request)) return block;
  // Both may free blocks, which the later steps then find.
  blocking_.poll_events();
  blocking_.call(state_.hooks.on_miss);
  return 0;
}

Address SlowPath::wait_if_much_is_pending(const Request& request) {
  const Statistics& statistics = state_.statistics;
  const std::size_t needed = statistics.allocated_bytes.current() + request.size;
  const std::size_t peak = std::max(statistics.allocated_bytes.peak(), needed);
  const std::size_t most = peak + std::max(kMinPendingBound, peak * kPendingPercent / 100);
  // The ends of pages count too, but no wait frees them.
  const std::size_t room = most - needed;
  const std::size_t bound = room - std::min(room / 2, statistics.split_bytes.current());
  return wait_and_retry(&SlowPath::reuse_idle, request, bound);
}

/// The reserve is no limit: once the cache is empty, the request may take it.
Address SlowPath::keep_reserve_free(const Request& request) {
  const std::size_t reserve = state_.policy.reserve;
  if (reserve == 0 || state_.driver.memory_info(state_.device).free >= reserve + request.size) {
    return 0;
  }
  if (const Address block = reuse_idle(request)) return block;
  if (!state_.default_pool->has_cached()) return 0;
  blocking_.wait_unless_capturing([this] {
    ++state_.statistics.totals.retries;
    releaser_.release_cached();
  });
  return 0;
}

Address SlowPath::grow(const Request& request) {
  state_.blocks.flush();
  Pool& pool = request.pool;
  const std::size_t budget = state_.limit.budget();
  if (const Allocation block = pool.allocate(request.size, request.stream, budget)) {
    return state_.admit(block, request);
  }
  const SegmentCalls calls = pool.request_segment(request.size, request.stream, budget);
  if (calls.empty()) return 0;
  blocking_.run(calls);
  return state_.admit(pool.reuse(request.size, request.stream), request);
}

Address SlowPath::wait_for_pending(const Request& request) {
  return wait_and_retry(&SlowPath::grow, request, /*max_pending=*/0);
}

Address SlowPath::reuse_any(const Request& request) {
  const Address block = state_.admit(request.pool.reuse_any(request.size, request.stream), request);
  if (block != 0 || request.pool.is_private()) return block;
  for (const auto& [id, entry] : state_.private_pools.entries()) {
    if (!entry.use_on_oom || entry.captured) continue;
    Pool& lender = part_of(*entry.pool, request.tag, entry.registered);
    if (const Address lent = reuse_any(request.in(lender))) return lent;
  }
  return 0;
}

/// A private pool can take no idle page, and keeps what it gets.
Address SlowPath::spill_again(const Request& request) {
  const Statistics& statistics = state_.statistics;
  if (statistics.spilled_bytes.current() == 0 || request.pool.is_private() ||
      releaser_.has_abandoned_memory())
    return 0;
  const std::size_t waiting =
      statistics.active_bytes.current() - statistics.allocated_bytes.current();
  const std::size_t gain =
      waiting + request.pool.unreachable_idle_bytes(request.size, request.stream);
  return gain <= state_.limit.bytes() / kWorthWaitingShare ? spill(request) : 0;
}

Address SlowPath::empty_cache_and_retry(const Request& request) {
  ++state_.statistics.totals.retries;
  if (state_.captures.may_be_capturing()) {
    blocking_.run(state_.default_pool->release_cached());
    return grow_or_spill(request);
  }
  const CaptureTracker::Guard no_capture(state_.captures);
  for (int round = 0; round < kRetryRounds; ++round) {
    if (round == 1) blocking_.call(state_.hooks.reclaim);
    blocking_.wait_for_device();
    if (const Address block = grow(request)) return block;
    releaser_.release_cached();
    releaser_.release_if_unreferenced(request.pool);
    if (const Address block = grow_or_spill(request)) return block;
  }
  return reuse_any(request);
}

Address SlowPath::reuse_idle(const Request& request) {
  state_.blocks.flush();
  return state_.admit(request.pool.reuse_idle(request.size, request.stream), request);
}

/// While more than `max_pending` bytes wait for other streams, the host waits for the device-wide
/// events, oldest first, and tries `step` after each. To order the stream after them instead could
/// deadlock: their work may be waiting for this stream's, as a persistent kernel or a receive does.
Address SlowPath::wait_and_retry(Step step, const Request& request, std::size_t max_pending) {
  StreamFences& fences = state_.fences;
  if (fences.stream_count() == 1) return 0;
  const Epoch now = fences.epoch();
  const auto pending = [&] {
    return request.pool.pending_bytes(request.stream) + state_.recorded_frees.pending_bytes();
  };
  while (pending() > max_pending && !state_.captures.may_be_capturing()) {
    const Epoch passed = fences.device_passed();
    fences.advance(now);
    if (fences.device_passed() == passed) {
      const std::optional<StreamFences::Pending> oldest = fences.oldest_pending(now);
      if (!oldest) break;
      blocking_.wait_for_event(*oldest);
      continue;
    }
    state_.recorded_frees.collect();
    if (const Address block = (this->*step)(request)) return block;
    if (fences.device_passed() >= now) break;
  }
  return 0;
}

Address SlowPath::grow_or_spill(const Request& request) {
  if (const Address block = grow(request)) return block;
  if (const Address block = spill(request)) return block;
  return state_.admit(
      request.pool.allocate_on_small_pages(request.size, request.stream, state_.limit.budget()),
      request);
}

/// The block gets the GPU's idle pages and its free memory, and the host's pages for the rest.
Address SlowPath::spill(const Request& request) {
  Pool* const part = request.pool.spill_part();
  const Address block = part != nullptr ? grow(request.in(*part)) : 0;
  if (block == 0) return 0;
  ++state_.statistics.totals.spills;
  blocking_.call(state_.hooks.on_spill);
  return block;
}

}  // namespace keel
