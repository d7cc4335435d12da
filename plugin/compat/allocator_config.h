// PyTorch's parsed PYTORCH_ALLOC_CONF, and its parser. Call `parse` before reading an option.
#pragma once

#include <c10/cuda/CUDAAllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>

#include <functional>
#include <string>

#include "allocator/host/pinned_options.h"
#include "plugin/compat/torch_versions.h"
#include "runtime/units.h"

namespace keel::compat::allocator_config {

using Common = c10::CachingAllocator::AcceleratorAllocatorConfig;
using Cuda = c10::cuda::CUDACachingAllocator::CUDAAllocatorConfig;

/// Has PyTorch parse its environment variable, if it has not yet.
void parse();
/// Whether PyTorch is parsing options on this thread. It then insists that the installed allocator
/// has the name that the `backend` option gives.
bool is_being_parsed();
/// Calls `before` and `after` around each later change of the options at run time.
void hook_parser(std::function<void()> before,
                 std::function<void(const std::string& options)> after);

/// The options as a memory snapshot lists them.
c10::cuda::CUDACachingAllocator::AllocatorConfigInfo describe();

inline double per_process_memory_fraction() { return Cuda::per_process_memory_fraction(); }
inline bool graph_capture_record_stream_reuse() {
  return Cuda::graph_capture_record_stream_reuse();
}
inline bool pinned_use_cuda_host_register() { return Cuda::pinned_use_cuda_host_register(); }
inline std::size_t pinned_num_register_threads() { return Cuda::pinned_num_register_threads(); }

inline bool throw_on_cudamalloc_oom() {
#if KEEL_TORCH_SINCE(2, 12)
  return Cuda::throw_on_cudamalloc_oom();
#else
  return false;
#endif
}

/// Sets those of the pinned pool's sizes that this PyTorch has options for.
inline void read_pinned_sizes(PinnedOptions& options) {
  options.reserve = Cuda::pinned_reserve_segment_size_mb() * 1_MiB;
#if KEEL_TORCH_SINCE(2, 13)
  options.max_rounded = Common::pinned_max_round_threshold();
  options.max_cached = Common::pinned_max_cached_size();
#endif
}

}  // namespace keel::compat::allocator_config
