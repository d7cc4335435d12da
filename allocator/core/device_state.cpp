#include "allocator/core/device_state.h"

#include <utility>

namespace keel {

DeviceState::DeviceState(Driver& driver, DeviceId device, Policy chosen, AllocatorHooks given)
    : driver(driver),
      device(device),
      policy(std::move(chosen)),
      hooks(std::move(given)),
      history(hooks.describe_caller),
      captures(driver),
      fences(
          driver, device, [this] { return captures.may_be_capturing(); },
          [this] { return private_pools.has_graphs(); }),
      context{driver, device, fences, statistics, history, policy.spill},
      limit(context),
      default_pool(policy.make_pool(context)),
      uncached_pool(policy.caches ? std::make_unique<BucketPool>(context, PoolId())
                                  : default_pool->make_private(PoolId())),
      private_pools(*default_pool, captures, fences),
      blocks(context, *default_pool, policy.rounding),
      recorded_frees(context, blocks) {}

Address DeviceState::admit(Allocation block, const AllocationRequest& request) {
  if (!block) return 0;
  const Address address = blocks.admit(block, request.requested, request.stream, request.pool);
  if (request.tag != Tag::none) blocks.metadata(address).tag = request.tag;
  request.pool.note_request({address, request.requested});
  return address;
}

std::size_t DeviceState::private_pool_free_bytes() const {
  std::size_t bytes = 0;
  for (const auto& [id, entry] : private_pools.entries()) {
    bytes += entry.pool->reserved_bytes();
    blocks.for_each_in(*entry.pool, [&](Address, BlockTable::Entry block, const auto&) {
      bytes -= blocks.size_of(block);
    });
  }
  return bytes;
}

}  // namespace keel
