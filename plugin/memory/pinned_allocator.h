#pragma once

#include <ATen/core/CachingHostAllocator.h>

namespace keel {

/// PyTorch's view of the Runtime's pinned pool. It translates, and leaves every decision to that.
class PinnedAllocator final : public at::HostAllocator {
 public:
  /// Never destroyed. The first call must come while PyTorch's own allocator is installed.
  static PinnedAllocator& instance();
  at::HostAllocator& native() const { return native_; }

  c10::DataPtr allocate(std::size_t size) override;
  c10::DeleterFnPtr raw_deleter() const override { return &free_block; }
  void copy_data(void* to, const void* from, std::size_t size) const override {
    default_copy_data(to, from, size);
  }
  bool record_event(void* pointer, void* context, c10::Stream stream) override;
  void empty_cache() override;

  at::HostStats get_stats() override;
  void reset_accumulated_stats() override;
  void reset_peak_stats() override;

  // Each graph holds the blocks that it captured, so there are no pools to route to. That also
  // covers blocks from before the capture, and a capture that fails.

  void begin_allocate_to_pool(c10::MempoolId_t /*pool*/,
                              std::function<bool(c10::Stream)> /*filter*/) override {}
  void end_allocate_to_pool(c10::MempoolId_t /*pool*/) override {}
  void release_pool(c10::MempoolId_t /*pool*/) override {}

 private:
  PinnedAllocator() = default;
  static void free_block(void* pointer) noexcept;

  at::HostAllocator& native_ = *at::getHostAllocator(c10::DeviceType::CUDA);
};

}  // namespace keel
