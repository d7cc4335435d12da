#pragma once

#include <map>

#include "allocator/device/device_allocator.h"
#include "allocator/host/cpu_pool.h"
#include "allocator/host/pinned_pool.h"
#include "allocator/storage/storage.h"
#include "runtime/device_wide.h"

namespace keel {

/// A Storage over every device of a driver, put together as the plugin's is but without PyTorch.
class GpuStorage {
 public:
  GpuStorage(Driver& driver, Policy policy) : driver_(driver), policy_(std::move(policy)) {}

  DeviceAllocator& allocator(DeviceId device = 0) { return gpu(device).allocator; }
  /// What a context's pool has and holds.
  Statistics statistics(Storage::Context context) {
    using Kind = Storage::Context::Kind;
    if (context.kind == Kind::gpu) return allocator(context.stream.device).monitor().statistics();
    return context.kind == Kind::cpu ? cpu_.statistics() : pinned_.stats().memory;
  }
  Storage& storage() { return storage_; }

 private:
  struct Gpu {
    Gpu(Driver& driver, DeviceId device, const Policy& policy)
        : events(driver, device, Log(), EventManager::Polling::manual),
          allocator(driver, device, events, policy) {}

    EventManager events;
    DeviceAllocator allocator;
  };

  Gpu& gpu(DeviceId device) {
    const std::lock_guard lock(mutex_);
    return gpus_.try_emplace(device, driver_, device, policy_).first->second;
  }
  Storage::Backend gpu_arena() {
    return {[this](std::size_t size, Stream stream) {
              return reinterpret_cast<void*>(allocator(stream.device).allocate(size, stream));
            },
            [this](const Storage::Handle& handle, bool cache) {
              DeviceAllocator& owner = allocator(handle.context.stream.device);
              owner.free(reinterpret_cast<Address>(handle.data));
              if (!cache) owner.release_cached_at(reinterpret_cast<Address>(handle.data));
            },
            [this](const Storage::Handle& handle, Stream stream) {
              allocator(handle.context.stream.device)
                  .record_stream(reinterpret_cast<Address>(handle.data), stream,
                                 gpu(stream.device).events);
            },
            [this](DeviceId device) { allocator(device).empty_cache(); }};
  }

  Driver& driver_;
  const Policy policy_;
  std::mutex mutex_;
  std::map<DeviceId, Gpu> gpus_;
  CpuPool cpu_{{std::malloc, std::free}, CpuPool::kDefaultBound};
  PinnedPool pinned_{driver_,
                     {[this](DeviceId device) -> EventManager& { return gpu(device).events; },
                      [this](DeviceId device, const std::function<void()>& action) {
                        return allocator(device).unless_capturing(action);
                      },
                      [this](DeviceId device) { return is_device_idle(driver_, device); }}};
  Storage storage_{Storage::Backend::of(cpu_), Storage::Backend::of(pinned_), gpu_arena()};
};

}  // namespace keel
