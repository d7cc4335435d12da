#pragma once

#include <memory>
#include <set>

#include "allocator/guard/guarded_memory.h"
#include "allocator/segment/bucket_pool.h"

namespace keel {

/// The `guard` strategy. Each block ends where a mapping of its own does. When the block is freed,
/// its memory goes back to the driver or, if it is small, waits at a new address for the next.
///
/// A private pool has to keep its mappings where they are, since graphs go on using freed blocks.
/// So there only the unmapped addresses after a block stand guard.
class GuardPool final : public BucketPool {
 public:
  /// For more, the calls that create and release memory matter little beside the kernels.
  static constexpr std::size_t kMaxKeptSize = 32_MiB;
  /// What waits is all given back when it exceeds both this and the most that blocks have had.
  static constexpr std::size_t kMinKeptBytes = 1_GiB;

  GuardPool(const Context& context, PoolId id, const std::shared_ptr<GuardedMemory>& memory);
  static Factory factory(const GuardedMemory::OnOverwrite& on_overwrite);

  std::unique_ptr<Pool> make_private(PoolId id) override;
  Allocation reuse_any(std::size_t size, StreamIndex stream) override;
  /// Elsewhere a freed block's address has to stay unmapped.
  bool prepare_claim(Range block, StreamIndex stream) override {
    return is_private() && BucketPool::prepare_claim(block, stream);
  }
  void free(Range block, Epoch epoch) override;
  SegmentCalls finish_frees() override;
  void note_request(Range requested) override;
  void add_peer(DeviceId peer) override { memory_->add_peer(peer); }
  Backing backing(Range block) const override;

 private:
  void withdraw(const OwnedSegment& unused) override;

  const std::shared_ptr<GuardedMemory> memory_;
  /// The segments of freed blocks, while they are still at their old addresses.
  std::set<Address> freed_;
  std::size_t peak_in_use_ = 0;
};

}  // namespace keel
