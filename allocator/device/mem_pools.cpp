#include "allocator/device/mem_pools.h"

#include <algorithm>
#include <utility>

#include "runtime/errors.h"

namespace keel {

void MemPools::retain(PoolId pool, std::optional<SegmentPool::Source> source) {
  const std::lock_guard lock(state_.mutex);
  if (!source) {
    state_.private_pools.retain(pool);
    return;
  }
  PoolRegistry::Entry& entry = state_.private_pools.retain(pool, [&] {
    return std::make_unique<SegmentPool>(state_.context, pool, *source,
                                         SegmentPool::Splitting::split);
  });
  entry.keeps_free_memory = true;
  entry.source = std::move(source);
}

void MemPools::release(PoolId pool) {
  const std::lock_guard lock(state_.mutex);
  state_.private_pools.release(pool);
}

int MemPools::use_count(PoolId pool) {
  const std::lock_guard lock(state_.mutex);
  state_.private_pools.end_failed_captures();
  return state_.private_pools.at(pool).users;
}

void MemPools::set_use_on_oom(PoolId pool, bool enabled) {
  const std::lock_guard lock(state_.mutex);
  state_.private_pools.at(pool).use_on_oom = enabled;
}

void MemPools::set_no_split(PoolId pool) {
  const std::lock_guard lock(state_.mutex);
  PoolRegistry::Entry& entry = state_.private_pools.at(pool);
  if (entry.pool->reserved_bytes() > 0 || state_.private_pools.has_route_to(pool)) {
    throw InvalidArgument("no_split must be chosen before the pool is used.");
  }
  entry.pool = std::make_shared<SegmentPool>(
      state_.context, pool,
      entry.source.value_or(SegmentPool::Source::of_driver(state_.driver, state_.device)),
      SegmentPool::Splitting::no_split);
}

void MemPools::begin_routing(PoolId pool, PoolRegistry::Filter filter, Stream current) {
  const std::lock_guard lock(state_.mutex);
  state_.private_pools.end_failed_captures();
  // PyTorch does not say whether a route is for a capture. But it begins such a route just before
  // the current stream starts to capture, with a filter that accepts only capturing streams.
  const bool is_for_capture = state_.driver.is_capturing(current) || !filter(current.id);
  if (is_for_capture) {
    state_.driver.open(state_.device);
    blocking_.wait_for_capture_guards();
    // The last chance to learn which idle memory the capture may take.
    state_.recorded_frees.advance();
    state_.fences.advance(state_.fences.epoch());
    state_.recorded_frees.collect();
  }
  state_.private_pools.retain(pool);
  state_.private_pools.begin_route(pool, std::move(filter),
                                   is_for_capture ? std::optional(current) : std::nullopt);
}

void MemPools::end_routing(PoolId pool) {
  const std::lock_guard lock(state_.mutex);
  state_.private_pools.end_route(pool);
  if (!state_.captures.may_be_capturing()) state_.recorded_frees.end_capture();
  state_.recorded_frees.mark_postponed();
  blocking_.enqueue_marks();
}

bool MemPools::keep_with_graph(Stream stream, std::shared_ptr<void> owner) {
  const std::lock_guard lock(state_.mutex);
  PoolRegistry::Entry* entry = state_.private_pools.capturing_into(stream.id);
  if (entry != nullptr) entry->kept_for_graphs.insert(std::move(owner));
  return entry != nullptr;
}

std::vector<PoolCheckpoint::LiveBlock> MemPools::live_blocks(PoolId pool) {
  const std::lock_guard lock(state_.mutex);
  return live_blocks_of(*state_.private_pools.at(pool).pool);
}

PoolCheckpoint MemPools::checkpoint(PoolId pool) {
  const std::lock_guard lock(state_.mutex);
  PoolRegistry::Entry& entry = state_.private_pools.at(pool);
  entry.keeps_free_memory = true;
  return {pool, entry.lifetime_token, live_blocks_of(*entry.pool)};
}

std::vector<Address> MemPools::restore(const PoolCheckpoint& checkpoint) {
  const std::lock_guard lock(state_.mutex);
  wait_for_recorded_streams(checkpoint);
  std::vector<Address> freed;
  for (const PoolCheckpoint::LiveBlock& block : live_blocks_of(pool_of(checkpoint))) {
    state_.blocks.release(freed.emplace_back(block.address));
  }
  for (const auto& [address, requested, stream, tag, part] : checkpoint.blocks) {
    const std::size_t size = state_.blocks.rounded(requested);
    state_.admit(part->claim({address, size}), {requested, size, stream, tag, *part});
  }
  return freed;
}

std::vector<PoolCheckpoint::LiveBlock> MemPools::live_blocks_of(const Pool& pool) const {
  std::vector<PoolCheckpoint::LiveBlock> live;
  state_.blocks.for_each_in(
      pool, [&](Address address, BlockTable::Entry block, const BlockTable::Metadata& metadata) {
        if (block.freed) return;
        live.push_back(
            {address, block.requested, StreamIndex(block.stream), metadata.tag, metadata.pool});
      });
  std::ranges::sort(live, {}, &PoolCheckpoint::LiveBlock::address);
  return live;
}

Pool& MemPools::pool_of(const PoolCheckpoint& checkpoint) {
  if (checkpoint.lifetime_token.expired()) {
    throw InvalidArgument("The checkpoint's memory pool has been released.");
  }
  return *state_.private_pools.at(checkpoint.pool).pool;
}

/// The restored blocks may lie over blocks that other streams still use.
void MemPools::wait_for_recorded_streams(const PoolCheckpoint& checkpoint) {
  const auto any_block = [&](auto condition) {
    bool found = false;
    state_.blocks.for_each_in(pool_of(checkpoint), [&](Address, auto block, const auto& metadata) {
      found = found || condition(block, metadata);
    });
    return found;
  };
  if (!any_block([](auto, const auto& metadata) { return !metadata.uses.empty(); })) return;
  if (!blocking_.wait_unless_capturing() ||
      any_block([](auto block, const auto&) { return block.freed != 0; })) {
    throw InvalidArgument("A checkpoint cannot be restored while other streams may be using ",
                          "blocks of its pool. Restore it outside any capture.");
  }
}

}  // namespace keel
