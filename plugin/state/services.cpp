#include "plugin/state/services.h"

#include <pthread.h>

#include "plugin/compat/c10_internals.h"
#include "plugin/state/current_tag.h"
#include "runtime/device_wide.h"
#include "runtime/errors.h"

namespace keel {
namespace {

/// A tensor's finalizer may wait for anything, the waiting thread included.
constexpr std::chrono::milliseconds kPythonReleaseTimeout{500};

std::unique_ptr<PinnedPool> make_pinned_pool(const CudaBackend& cuda,
                                             const Services::EventsOf& events_of) {
  if (!cuda.driver) return nullptr;
  const PinnedPool::Hooks hooks{
      events_of,
      [&torch = *cuda.torch](DeviceId device, const std::function<void()>& action) {
        return torch.unless_capturing(device, action);
      },
      [&driver = *cuda.driver](DeviceId device) { return is_device_idle(driver, device); }};
  return std::make_unique<PinnedPool>(*cuda.driver, hooks);
}

/// The child drops the cache. It would have to copy each page that it wrote to, and meanwhile would
/// keep the old contents of those that the parent writes to.
void hook_fork(CpuPool& cpu) {
  static CpuPool& pool = cpu;
  pthread_atfork([] { pool.before_fork(); }, [] { pool.after_fork(); },
                 [] {
                   pool.after_fork();
                   pool.release_cached();
                 });
}

}  // namespace

Services::Services(const Settings& settings, const CudaBackend& cuda, const EventsOf& events_of)
    : platform(cuda.driver.get()),
      cpu({compat::alloc_cpu, compat::free_cpu},
          settings.allocator.cpu_cache.value_or(CpuPool::kDefaultBound)),
      pinned(make_pinned_pool(cuda, events_of)),
      storage(Storage::Backend::of(cpu),
              pinned ? Storage::Backend::of(*pinned) : Storage::Backend(),
              cuda.torch ? cuda.torch->storage_backend() : Storage::Backend()),
      launch_contexts(affinity, storage,
                      [this](DeviceId device) { return torch_cuda().make_stream(device); }),
      torch_cuda_(cuda.torch.get()) {
  hook_fork(cpu);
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
  std::optional<TagGuard> tag;
  if (context.scratch.data() == nullptr) tag.emplace(Tag::resident);
  return context.scratch.mutable_data();
}

std::size_t Services::allocated(DeviceId device) const {
  platform.check_exists(device);
  return torch_cuda().requested_bytes(device);
}

void Services::wait_for_releases() {
  // While this thread holds the GIL, Python can drop nothing.
  if (!compat::this_thread_holds_gil()) python_releases.wait_until_read(kPythonReleaseTimeout);
}

TorchCuda& Services::torch_cuda() const {
  if (platform.count() == 0) throw Error("That needs a CUDA device, and this process sees none.");
  return *torch_cuda_;
}

}  // namespace keel
