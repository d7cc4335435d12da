#pragma once

#include "plugin/compat/host_allocator.h"
#include "plugin/memory/history_recorder.h"

namespace keel {

/// Implements PyTorch's pinned allocator interface. It translates types and errors, and leaves
/// every decision to the process's PinnedPool.
class PinnedAllocator final : public compat::HostAllocator {
 public:
  /// Never destroyed. The first call must come while PyTorch's own allocator is installed.
  static PinnedAllocator& instance();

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

  void create_pool(c10::MempoolId_t pool) override;
  bool retain_pool(c10::MempoolId_t pool) override;
  bool is_host_mem_pool(c10::MempoolId_t pool) override;
  int get_pool_use_count(c10::MempoolId_t pool) override;
  void begin_allocate_current_thread_to_pool(c10::MempoolId_t pool) override;
  void end_allocate_current_thread_to_pool(c10::MempoolId_t pool) override;

 private:
  PinnedAllocator() = default;
  static void free_block(void* pointer) noexcept;

  PinnedPool& recorded_pool() override;
  void configure_recording(bool enabled, Gatherer gatherer, std::size_t max_entries, Level level,
                           bool clear) override;
  bool is_recording() const override { return recorder_.is_on(); }

  HistoryRecorder recorder_;
};

}  // namespace keel
