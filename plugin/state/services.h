#pragma once

#include <functional>
#include <memory>

#include "allocator/host/cpu_pool.h"
#include "allocator/host/pinned_pool.h"
#include "allocator/storage/launch_contexts.h"
#include "plugin/settings/settings.h"
#include "plugin/state/cuda_backend.h"
#include "runtime/mailbox.h"

namespace keel {

/// The part of the ProcessState that serves all devices at once. Making it starts neither CUDA nor
/// a thread.
struct Services {
  using EventsOf = std::function<EventManager&(DeviceId)>;

  /// `cuda` must outlive it.
  Services(const Settings& settings, const CudaBackend& cuda, const EventsOf& events_of);

  /// Gives the calling thread its device, and makes that the current one.
  DeviceId bind_thread();
  std::shared_ptr<LaunchContext> launch_context();
  /// The context's scratch memory. It never sleeps, whatever tag is set at its first use.
  static void* scratch_of(LaunchContext& context);
  /// The requested bytes of a device's live blocks, under whichever allocator.
  std::size_t allocated(DeviceId device) const;
  /// Lets Python drop the tensors that it keeps for work that has finished.
  void wait_for_releases();
  /// Throws unless this process has a CUDA device.
  TorchCuda& torch_cuda() const;

  const Platform platform;
  Affinity affinity{platform};
  CpuPool cpu;
  const std::unique_ptr<PinnedPool> pinned;  ///< Null in a build without CUDA.
  Storage storage;
  LaunchContexts launch_contexts;
  /// Python reads each on a thread of its own, so that a slow callback delays no release.
  Mailbox python_callbacks;
  Mailbox python_releases;

 private:
  TorchCuda* const torch_cuda_;
};

}  // namespace keel
