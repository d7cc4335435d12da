#pragma once

#include <ATen/core/CachingHostAllocator.h>

#include <vector>

#include "plugin/compat/torch_versions.h"
#include "plugin/memory/recording.h"

namespace keel {

/// PyTorch's view of the ProcessState's pinned pool. It translates, and leaves every decision to
/// that.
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

  // CUDA graphs. A graph's pool has no memory of its own here: it keeps blocks of any other.

  void begin_allocate_to_pool(c10::MempoolId_t pool,
                              std::function<bool(c10::Stream)> filter) override;
  void end_allocate_to_pool(c10::MempoolId_t pool) override;
  /// For either kind of pool.
  void release_pool(c10::MempoolId_t pool) override;

  // torch.cuda.HostMemPool.

  void create_pool(c10::MempoolId_t pool) KEEL_OVERRIDE_SINCE_2_16;
  bool retain_pool(c10::MempoolId_t pool) KEEL_OVERRIDE_SINCE_2_16;
  bool is_host_mem_pool(c10::MempoolId_t pool) KEEL_OVERRIDE_SINCE_2_16;
  int get_pool_use_count(c10::MempoolId_t pool) KEEL_OVERRIDE_SINCE_2_16;
  void begin_allocate_current_thread_to_pool(c10::MempoolId_t pool) KEEL_OVERRIDE_SINCE_2_16;
  void end_allocate_current_thread_to_pool(c10::MempoolId_t pool) KEEL_OVERRIDE_SINCE_2_16;

#if KEEL_TORCH_SINCE(2, 14)
  // History. PyTorch's allocator goes on recording the memory that a program registers itself, and
  // its records are merged with the pool's.

  void record_history(bool enabled, Recording::Gatherer gatherer, std::size_t max_entries,
                      Recording::Level level, bool clear) override;
  bool is_history_enabled() const override { return recording_.is_on(); }
  std::vector<at::HostSegmentInfo> get_segments() override;
  std::vector<c10::CachingDeviceAllocator::TraceEntry> get_traces() override;
  void record_external_register(void* pointer, std::size_t size) override {
    native_.record_external_register(pointer, size);
  }
  void record_external_unregister(void* pointer) override {
    native_.record_external_unregister(pointer);
  }
#endif

 private:
  PinnedAllocator() = default;
  static void free_block(void* pointer) noexcept;

  at::HostAllocator& native_ = *at::getHostAllocator(c10::DeviceType::CUDA);
  Recording recording_;
#if KEEL_TORCH_SINCE(2, 14)
  c10::ApproximateClockToUnixTimeConverter clock_;
#endif
};

}  // namespace keel
