// torch.backends.cuda.cufft_plan_cache under the override, where it stands for Keel's plan cache.
#pragma once

#include <atomic>
#include <cstdint>

namespace torch {
class Library;
}

namespace keel {

/// Replaces the four operators behind it. While `is_on` is false they reach PyTorch's cache alone.
void override_plan_cache(torch::Library& aten, const std::atomic<bool>& is_on);

/// Call this as the override is switched on. A `max_size` that was set while it was off then passes
/// to Keel's cache, at each device's next `adopt_torch_plan_limit`. It cannot be read at once,
/// because that would start CUDA.
void expect_torch_plan_limits();

/// Call this before any use of a device's plan cache. It is one atomic load if nothing is expected.
void adopt_torch_plan_limit(std::int64_t device);

}  // namespace keel
