#pragma once

#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>

#include <vector>

#include "allocator/host/pinned_pool.h"
#include "plugin/compat/torch_versions.h"

namespace keel::compat {

/// at::HostAllocator as the newest supported PyTorch has it, for a replacement of PyTorch's pinned
/// allocator. Under an older PyTorch, the later methods are declared here and nothing calls them.
///
/// The history methods of 2.14 use types that older versions lack. They are implemented here, over
/// private hooks in Keel's own types.
class HostAllocator : public at::HostAllocator {
 public:
  using Gatherer = c10::CachingDeviceAllocator::CreateContextFn;
  using Level = c10::CachingDeviceAllocator::RecordContext;

  /// The allocator that was installed when this one was constructed.
  at::HostAllocator& native() const { return native_; }

#if !KEEL_TORCH_SINCE(2, 16)
  // torch.cuda.HostMemPool.
  virtual void create_pool(c10::MempoolId_t pool) = 0;
  virtual bool retain_pool(c10::MempoolId_t pool) = 0;
  virtual bool is_host_mem_pool(c10::MempoolId_t pool) = 0;
  virtual int get_pool_use_count(c10::MempoolId_t pool) = 0;
  virtual void begin_allocate_current_thread_to_pool(c10::MempoolId_t pool) = 0;
  virtual void end_allocate_current_thread_to_pool(c10::MempoolId_t pool) = 0;
#endif

#if KEEL_TORCH_SINCE(2, 14)
  // The native allocator goes on recording the memory that a program registers itself, and its
  // records are merged with the pool's.
  void record_history(bool enabled, Gatherer gatherer, std::size_t max_entries, Level level,
                      bool clear) final;
  bool is_history_enabled() const final { return is_recording(); }
  std::vector<at::HostSegmentInfo> get_segments() final;
  std::vector<c10::CachingDeviceAllocator::TraceEntry> get_traces() final;
  void record_external_register(void* pointer, std::size_t size) final {
    native_.record_external_register(pointer, size);
  }
  void record_external_unregister(void* pointer) final {
    native_.record_external_unregister(pointer);
  }
#endif

 private:
  virtual PinnedPool& recorded_pool() = 0;
  virtual void configure_recording(bool enabled, Gatherer gatherer, std::size_t max_entries,
                                   Level level, bool clear) = 0;
  virtual bool is_recording() const = 0;

  at::HostAllocator& native_ = *at::getHostAllocator(c10::DeviceType::CUDA);
#if KEEL_TORCH_SINCE(2, 14)
  c10::ApproximateClockToUnixTimeConverter clock_;
#endif
};

/// The one that serves `pin_memory`.
inline at::HostAllocator& pinned_allocator() {
  return *at::getHostAllocator(c10::DeviceType::CUDA);
}
inline void set_pinned_allocator(at::HostAllocator& allocator) {
  at::setHostAllocator(c10::DeviceType::CUDA, &allocator);
}

}  // namespace keel::compat
