// How soon a callback follows a kernel, and what it costs the stream.
#include <ATen/cuda/Sleep.h>
#include <ATen/ops/from_blob.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <keel/keel.h>

#include <atomic>

#include "benchmarks/native/gpu.h"

namespace bench {
namespace {

enum Caller : int64_t { kNobody, kKeel, kHostFunction };

/// A word of pinned memory that a kernel sets, so that the host sees when it has run.
class Signal {
 public:
  Signal() {
    C10_CUDA_CHECK(cudaMallocHost(&word_, sizeof(int)));
    on_gpu_ = at::for_blob(word_, {1})
                  .options(at::TensorOptions(at::Device(at::kCUDA, 0)).dtype(at::kInt))
                  .target_device(at::Device(at::kCUDA, 0))
                  .make_tensor();
  }

  void queue() {
    __atomic_store_n(static_cast<int*>(word_), 0, __ATOMIC_SEQ_CST);
    on_gpu_.fill_(1);
  }
  Clock::time_point await() const {
    while (__atomic_load_n(static_cast<int*>(word_), __ATOMIC_ACQUIRE) == 0) {
    }
    return Clock::now();
  }

 private:
  void* word_ = nullptr;
  at::Tensor on_gpu_;
};

std::atomic<Clock::time_point> called_at;

void note_call(void* /*unused*/) { called_at = Clock::now(); }

}  // namespace

/// Queues `cycles` of work, a kernel, the callback and another kernel. Gives the nanoseconds from
/// the first kernel to the callback, and to the second.
BENCH_ENTRY bench_time_callback(int64_t caller, int64_t cycles, int64_t* to_callback,
                                int64_t* to_next_kernel) {
  return error_of([&] {
    static auto* const first = new Signal();
    static auto* const second = new Signal();
    const c10::cuda::CUDAStream own = stream(1);
    const c10::cuda::CUDAStreamGuard on_stream(own);
    std::future<void> called;
    at::cuda::sleep(cycles);
    first->queue();
    if (caller == kKeel) called = keel::events::after(own, [] { note_call(nullptr); });
    if (caller == kHostFunction) C10_CUDA_CHECK(cudaLaunchHostFunc(own, note_call, nullptr));
    second->queue();

    const Clock::time_point ended = first->await();
    *to_next_kernel = nanoseconds(second->await() - ended);
    if (called.valid()) called.get();
    own.synchronize();
    *to_callback = caller == kNobody ? 0 : nanoseconds(called_at.load() - ended);
  });
}

}  // namespace bench
