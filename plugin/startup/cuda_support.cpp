#include "plugin/startup/cuda_support.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "ops/fft/build_plan.h"
#include "ops/fft/cufft_planner.h"
#include "ops/prebuilt/embedded_modules.h"
#include "plugin/compat/cuda_allocator.h"
#include "plugin/memory/cuda_memory.h"
#include "plugin/memory/torch_cuda_impl.h"
#include "plugin/state/plan_between_captures.h"
#include "plugin/state/process_state.h"

namespace keel {
namespace {

constexpr unsigned kMaxCompileThreads = 4;
/// An exit finishes the newest compilations, so that the next process finds their kernels. They
/// take this long only if the host is busy, as when many ranks end at once.
constexpr std::chrono::seconds kExitPatience{30};

// Set once, as the library loads.
Jit* process_jit = nullptr;
std::chrono::seconds exit_patience{0};

void finish_compiling() {
  // A forked child has none of its parent's threads.
  if (ProcessState::instance().cuda_is_usable()) process_jit->queue.stop(exit_patience);
}

/// It is never destroyed.
Jit& start_jit(CudaDriver& driver, const Settings& settings) {
  const Log log(settings.log_level);
  const unsigned threads =
      std::clamp(std::thread::hardware_concurrency() / 2, 1U, kMaxCompileThreads);
  process_jit =
      new Jit{driver, log, KernelCompiler(DiskCache(settings.cache_folder, log), log, settings.jit),
              PrebuiltKernels(driver, embedded_modules()), CompileQueue(threads)};
  if (!settings.cache_folder.empty()) exit_patience = kExitPatience;
  // NVRTC sets exit handlers while it compiles, and they would run before any that Keel has set.
  // Python's handlers and the exiting thread's own destructors come before all of them.
  if (syscall(SYS_gettid) == getpid()) {
    static thread_local const std::shared_ptr<void> at_exit(nullptr,
                                                            [](void*) { finish_compiling(); });
  }
  ProcessState::instance().at_exit([] { process_jit->queue.stop({}); });
  return *process_jit;
}

/// Keel's allocator does the same by itself. Once CUDA has started, a miss may come on a busy GPU.
void preload_kernels_for_native_allocator() {
  if (cuda_has_started()) return;
  compat::add_free_memory_callback("keel", [] {
    ProcessState& process = ProcessState::instance();
    if (process.strategy() == Strategy::native)
      process.preload_kernels(c10::cuda::current_device());
  });
}

}  // namespace

CudaBackend make_cuda_backend(const Settings& settings) {
  auto owned = std::make_unique<CudaDriver>();
  CudaDriver& driver = *owned;
  Jit& jit = start_jit(driver, settings);
  preload_kernels_for_native_allocator();
  auto torch = make_torch_cuda();
  auto build = [&jit, &torch = *torch](DeviceId device, const PlanKey& key) {
    std::unique_ptr<Plan> plan;
    const auto make = [&] { plan = build_plan(jit, device, key); };
    if (planning_waits_for_device(key)) {
      plan_between_captures(key, device, jit.driver, torch, make);
    } else {
      make();
    }
    return plan;
  };
  return {std::move(owned),
          std::move(torch),
          std::move(build),
          KernelCompiler::supports,
          [](DeviceId device) { return process_jit->prebuilt.supports(device); },
          finish_compiling};
}

}  // namespace keel
