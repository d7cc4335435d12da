// A DeviceAllocator's private pools and their checkpoints.
#include <algorithm>

#include "allocator/device/device_allocator.h"
#include "runtime/errors.h"

namespace keel {

void DeviceAllocator::retain_pool(PoolId pool, std::optional<SegmentPool::Source> source) {
  const Lock lock(mutex_);
  if (!source) {
    pools_.retain(pool, [&] { return shared_->make_private(pool); });
    return;
  }
  PrivatePools::Entry& entry = pools_.retain(pool, [&] {
    return std::make_unique<SegmentPool>(context_, pool, *source, SegmentPool::Cutting::shared);
  });
  entry.keeps_free_memory = true;
  entry.source = std::move(source);
}

void DeviceAllocator::release_pool(PoolId pool) {
  const Lock lock(mutex_);
  pools_.release(pool);
}

int DeviceAllocator::pool_users(PoolId pool) {
  const Lock lock(mutex_);
  pools_.end_failed_captures();
  return pools_.at(pool).users;
}

void DeviceAllocator::set_lends_when_full(PoolId pool, bool lends) {
  const Lock lock(mutex_);
  pools_.at(pool).lends_when_full = lends;
}

void DeviceAllocator::set_one_block_a_segment(PoolId pool) {
  const Lock lock(mutex_);
  PrivatePools::Entry& entry = pools_.at(pool);
  if (entry.pool->held() > 0 || pools_.has_route_to(pool)) {
    throw InvalidArgument("no_split must be chosen before the pool is used.");
  }
  entry.pool = std::make_shared<SegmentPool>(
      context_, pool, entry.source.value_or(SegmentPool::Source::of_driver(driver_, device_)),
      SegmentPool::Cutting::alone);
}

void DeviceAllocator::begin_routing(PoolId pool, PrivatePools::Filter filter, Stream current) {
  Lock lock(mutex_);
  pools_.end_failed_captures();
  std::optional<Stream> capture;
  if (pools_.announces_capture(filter, current)) {
    capture = current;
    driver_.open(device_);
    ++waiting_captures_;
    device_wide_calls_ended_.wait(lock, [this] { return device_wide_calls_ == 0; });
    --waiting_captures_;
    // The last chance to learn which idle memory the capture may take.
    recorded_.advance();
    fences_.advance(fences_.epoch());
    recorded_.collect();
  }
  pools_.retain(pool, [&] { return shared_->make_private(pool); });
  pools_.begin_route(pool, std::move(filter), capture);
}

void DeviceAllocator::end_routing(PoolId pool) {
  const Lock lock(mutex_);
  pools_.end_route(pool);
  if (!pools_.may_be_capturing()) recorded_.end_capture();
  recorded_.mark_postponed();
}

bool DeviceAllocator::keep_with_graph(Stream stream, std::shared_ptr<void> owner) {
  const Lock lock(mutex_);
  PrivatePools::Entry* entry = pools_.capturing_into(stream.id);
  if (entry != nullptr) entry->kept_for_graphs.insert(std::move(owner));
  return entry != nullptr;
}

std::vector<DeviceAllocator::Checkpoint::Block> DeviceAllocator::live_blocks(
    const Pool& pool) const {
  std::vector<Checkpoint::Block> live;
  ledger_.for_each_in(pool, [&](Address address, BlockTable::Block block,
                                const BlockTable::Notes& notes) {
    if (block.freed) return;
    live.push_back({address, block.requested, StreamIndex(block.stream), notes.tag, notes.pool});
  });
  std::ranges::sort(live, {}, &Checkpoint::Block::address);
  return live;
}

std::vector<DeviceAllocator::Checkpoint::Block> DeviceAllocator::live_blocks(PoolId pool) {
  const Lock lock(mutex_);
  return live_blocks(*pools_.at(pool).pool);
}

DeviceAllocator::Checkpoint DeviceAllocator::checkpoint(PoolId pool) {
  const Lock lock(mutex_);
  PrivatePools::Entry& entry = pools_.at(pool);
  entry.keeps_free_memory = true;
  return {pool, entry.tenure, live_blocks(*entry.pool)};
}

std::vector<Address> DeviceAllocator::restore(const Checkpoint& checkpoint) {
  const Lock lock(mutex_);
  std::shared_ptr<Pool> pool;
  const auto any_block = [&](auto condition) {
    if (checkpoint.tenure.expired()) {
      throw InvalidArgument("The checkpoint's memory pool has been released.");
    }
    pool = pools_.at(checkpoint.pool).pool;
    bool found = false;
    ledger_.for_each_in(*pool,
                        [&](Address, BlockTable::Block block, const BlockTable::Notes& notes) {
                          found = found || condition(block, notes);
                        });
    return found;
  };
  // The restored blocks may lie over blocks that other streams still use.
  if (any_block(
          [](BlockTable::Block, const BlockTable::Notes& notes) { return !notes.uses.empty(); })) {
    if (!wait_unless_capturing() ||
        any_block([](BlockTable::Block block, const auto&) { return block.freed; })) {
      throw InvalidArgument("A checkpoint cannot be restored while other streams may be using ",
                            "blocks of its pool. Restore it outside any capture.");
    }
  }

  std::vector<Address> freed;
  for (const Checkpoint::Block& block : live_blocks(*pool)) {
    ledger_.release(freed.emplace_back(block.address));
  }
  for (const auto& [address, requested, stream, tag, part] : checkpoint.blocks) {
    const std::size_t size = ledger_.rounded(requested);
    admit(part->claim({address, size}), {requested, size, stream, tag, *part});
  }
  return freed;
}

std::size_t DeviceAllocator::kept_for_pools() {
  std::size_t bytes = 0;
  for (const auto& [id, entry] : pools_.entries()) {
    bytes += entry.pool->held();
    ledger_.for_each_in(*entry.pool, [&](Address, BlockTable::Block block, const auto&) {
      bytes -= ledger_.size_of(block);
    });
  }
  return bytes;
}

}  // namespace keel
