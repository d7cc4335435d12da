#pragma once

#include <map>

#include "allocator/card_allocator.h"
#include "allocator/cpu_pool.h"
#include "allocator/pinned_pool.h"
#include "allocator/storage.h"
#include "runtime/device_wide.h"

namespace keel {

/// A Storage over every device of a driver, put together as the plugin's is but without PyTorch.
class CardStorage {
 public:
  CardStorage(Driver& driver, Policy policy) : driver_(driver), policy_(std::move(policy)) {}

  CardAllocator& allocator(DeviceId device = 0) { return card(device).allocator; }
  /// What a context's pool has and holds.
  Statistics statistics(Storage::Context context) {
    using Kind = Storage::Context::Kind;
    if (context.kind == Kind::gpu) return allocator(context.stream.device).statistics();
    return context.kind == Kind::cpu ? cpu_.statistics() : pinned_.figures().memory;
  }
  Storage& storage() { return storage_; }

 private:
  struct Card {
    Card(Driver& driver, DeviceId device, const Policy& policy)
        : events(driver, device, Log(), EventManager::Polling::manual),
          allocator(driver, device, events, policy) {}

    EventManager events;
    CardAllocator allocator;
  };

  Card& card(DeviceId device) {
    const std::lock_guard lock(mutex_);
    return cards_.try_emplace(device, driver_, device, policy_).first->second;
  }
  Storage::Arena gpu_arena() {
    return {[this](std::size_t size, Stream stream) {
              return reinterpret_cast<void*>(allocator(stream.device).allocate(size, stream));
            },
            [this](const Storage::Handle& handle, bool cache) {
              CardAllocator& owner = allocator(handle.context.stream.device);
              owner.free(reinterpret_cast<Address>(handle.data));
              if (!cache) owner.release_cached_at(reinterpret_cast<Address>(handle.data));
            },
            [this](const Storage::Handle& handle, Stream stream) {
              allocator(handle.context.stream.device)
                  .record_stream(reinterpret_cast<Address>(handle.data), stream,
                                 card(stream.device).events);
            },
            [this](DeviceId device) { allocator(device).empty_cache(); }};
  }

  Driver& driver_;
  const Policy policy_;
  std::mutex mutex_;
  std::map<DeviceId, Card> cards_;
  CpuPool cpu_{{std::malloc, std::free}, CpuPool::kDefaultBound};
  PinnedPool pinned_{driver_,
                     {[this](DeviceId device) -> EventManager& { return card(device).events; },
                      [this](DeviceId device, const std::function<void()>& action) {
                        return allocator(device).unless_capturing(action);
                      },
                      [this](DeviceId device) { return is_device_idle(driver_, device); }}};
  Storage storage_{Storage::Arena::of(cpu_), Storage::Arena::of(pinned_), gpu_arena()};
};

}  // namespace keel
