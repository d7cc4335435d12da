#include "plugin/services.h"

#include <c10/core/impl/alloc_cpu.h>
#include <c10/util/DeadlockDetection.h>
#include <pthread.h>

#include "plugin/memory/tagging.h"
#include "plugin/state/process_state.h"
#include "runtime/device_wide.h"

namespace keel {
namespace {

/// A tensor's finalizer may wait for anything, the waiting thread included.
constexpr std::chrono::milliseconds kPatienceWithPython{500};

std::unique_ptr<PinnedPool> make_pinned_pool(ProcessState& runtime, const Gpus& gpus) {
  if (!gpus.driver) return nullptr;
  const PinnedPool::Hooks hooks{
      [&runtime](DeviceId device) -> EventManager& { return runtime.device(device).events; },
      [&cuda = *gpus.torch](DeviceId device, const std::function<void()>& action) {
        return cuda.unless_capturing(device, action);
      },
      [&driver = *gpus.driver](DeviceId device) { return is_device_idle(driver, device); }};
  return std::make_unique<PinnedPool>(*gpus.driver, hooks);
}

/// The child drops the cache. It would have to copy each page that it wrote to, and meanwhile would
/// keep the old contents of those that the parent writes to.
void watch_for_fork(CpuPool& watched) {
  static CpuPool& pool = watched;
  pthread_atfork([] { pool.before_fork(); }, [] { pool.after_fork(); },
                 [] {
                   pool.after_fork();
                   pool.release_cached();
                 });
}

}  // namespace

Services::Services(ProcessState& runtime, const Gpus& gpus)
    : platform(gpus.driver.get()),
      cpu({c10::alloc_cpu, c10::free_cpu},
          runtime.settings().allocator.cpu_cache.value_or(CpuPool::kDefaultBound)),
      pinned(make_pinned_pool(runtime, gpus)),
      storage(Storage::Arena::of(cpu), pinned ? Storage::Arena::of(*pinned) : Storage::Arena(),
              gpus.torch ? gpus.torch->arena() : Storage::Arena()),
      launch_contexts(affinity, storage,
                      [this](DeviceId device) { return torch_cuda().make_stream(device); }),
      torch_cuda_(gpus.torch.get()) {
  watch_for_fork(cpu);
}

DeviceId Services::bind_thread() {
  const DeviceId device = affinity.bind();
  torch_cuda().set_device(device);
  return device;
}

std::shared_ptr<LaunchContext> Services::launch_context() {
  return launch_contexts.of_this_thread([this] { return torch_cuda().current_device(); });
}

void* Services::scratch_of(LaunchContext& context) {
  std::optional<Tagging> tagging;
  if (context.scratch.data() == nullptr) tagging.emplace(Tag::resident);
  return context.scratch.mutable_data();
}

std::size_t Services::allocated(DeviceId device) const {
  platform.check_exists(device);
  return torch_cuda().requested_bytes(device);
}

void Services::wait_for_releases() {
  // Python could drop nothing meanwhile.
  if (!c10::impl::check_python_gil()) python_releases.wait_until_read(kPatienceWithPython);
}

TorchCuda& Services::torch_cuda() const {
  if (platform.count() == 0) throw Error("That needs a CUDA device, and this process sees none.");
  return *torch_cuda_;
}

}  // namespace keel
