// The functions of c10::impl that Keel calls. They are inline, because some run at every
// allocation.
#pragma once

#include <c10/core/impl/GPUTrace.h>
#include <c10/core/impl/alloc_cpu.h>
#include <c10/util/DeadlockDetection.h>

#include "runtime/driver.h"

namespace keel::compat {

/// What PyTorch's default CPU allocator calls, with its alignment, NUMA and huge page settings.
inline void* alloc_cpu(std::size_t size) { return c10::alloc_cpu(size); }
inline void free_cpu(void* data) { c10::free_cpu(data); }

/// False also in a process without Python.
inline bool this_thread_holds_gil() { return c10::impl::check_python_gil(); }

/// These two inform torch.cuda._gpu_trace, on which PyTorch's stream sanitizer is built.
inline void trace_allocation(Address block) {
  if (const auto* tracer = c10::impl::GPUTrace::get_trace()) {
    (*tracer)->trace_gpu_memory_allocation(c10::kCUDA, block);
  }
}

inline void trace_free(Address block) {
  if (const auto* tracer = c10::impl::GPUTrace::get_trace()) {
    (*tracer)->trace_gpu_memory_deallocation(c10::kCUDA, block);
  }
}

}  // namespace keel::compat
