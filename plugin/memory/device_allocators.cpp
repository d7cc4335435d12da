#include "plugin/memory/device_allocators.h"

#include <c10/cuda/CUDACachingAllocator.h>

#include <algorithm>
#include <cstdlib>

#include "plugin/memory/overwrite_report.h"
#include "plugin/memory/recording.h"
#include "plugin/memory/torch_options.h"

namespace keel {
namespace {

std::size_t limit_for(double fraction, DeviceId device) {
  ProcessState& runtime = ProcessState::instance();
  const std::size_t total = runtime.device(device).properties.total_memory;
  return std::min(runtime.settings().allocator.limit.on_gpu(total),
                  static_cast<std::size_t>(fraction * static_cast<double>(total)));
}

}  // namespace

void DeviceAllocators::run_free_memory_callbacks() {
  auto* registry = c10::FreeCudaMemoryCallbacksRegistry();
  for (const std::string& name : registry->Keys()) registry->Create(name)->Execute();
}

std::vector<DeviceId> DeviceAllocators::used() const {
  std::vector<DeviceId> devices;
  for (DeviceId device = 0; device < bound_; ++device) {
    if (find(device) != nullptr) devices.push_back(device);
  }
  return devices;
}

DeviceAllocator& DeviceAllocators::make(DeviceId device) {
  ProcessState& runtime = ProcessState::instance();
  ProcessState::Device& state = runtime.device(device);
  const std::lock_guard lock(mutex_);
  if (DeviceAllocator* made = find(device)) return *made;

  auto* allocator =
      new DeviceAllocator(runtime.driver(), device, state.events, policy(device),
                          {.on_miss = run_free_memory_callbacks,
                           .reclaim =
                               [&runtime, &state] {
                                 state.plans.clear();
                                 runtime.services().wait_for_releases();
                               },
                           .plan_bytes = [&state] { return state.plans.status().bytes; },
                           .describe_caller = Recording::describe_caller,
                           .on_spill = [this, device] { say_spilled(device); }});
  follow_torch_options(*allocator);
  allocator->set_limit(limit_for(
      c10::cuda::CUDACachingAllocator::CUDAAllocatorConfig::per_process_memory_fraction(), device));
  allocator->set_caching(is_caching());
  allocator->configure_history(history_);
  for (std::size_t tracker = 0; tracker < trackers_.size(); ++tracker) {
    attach(device, *allocator, tracker);
  }
  if (bound_ == 0) runtime_ = &runtime;
  allocators_[device] = allocator;
  bound_ = std::max(bound_.load(), device + 1);
  return *allocator;
}

Policy DeviceAllocators::policy(DeviceId device) {
  ProcessState& runtime = ProcessState::instance();
  const auto say_why = [this, &runtime](const std::string& reason) {
    std::call_once(said_fallback_, [&] {
      runtime.log().warning(reason,
                            ", so memory comes in cudaMalloc segments, which fragment more.");
    });
  };
  const std::string nccl = Settings::read_needs_segments(std::getenv);
  if (runtime.strategy() == Strategy::paged && !nccl.empty()) {
    say_why(nccl + " registers whole allocations");
    return {SegmentPool::factory()};
  }
  const std::size_t gpu_size = runtime.device(device).properties.total_memory;
  return runtime.settings().allocator.policy(runtime.strategy(), gpu_size, say_why,
                                             report_overwrite);
}

void DeviceAllocators::follow_torch_options(DeviceAllocator& allocator) {
  const torch_options::Values options = torch_options::current();
  allocator.set_use_segments(options.use_segments);
  allocator.set_reuse_in_captures(options.reuse_in_captures);
}

void DeviceAllocators::follow_torch_options() {
  const std::lock_guard lock(mutex_);
  for (const DeviceId device : used()) follow_torch_options(*find(device));
}

void DeviceAllocators::say_spilled(DeviceId device) {
  std::call_once(said_spill_, [device] {
    ProcessState::instance().log().warning(
        "GPU ", device, " is full, so tensors now spill to the ",
        "host's memory, where they are much slower. torch_keel.memory.stats() shows how much.");
  });
}

void DeviceAllocators::set_fraction(DeviceId device, double fraction) {
  on(device).set_limit(limit_for(fraction, device));
}

bool DeviceAllocators::is_caching() const {
  return caching_ && ProcessState::instance().settings().caching;
}

void DeviceAllocators::set_caching(bool enabled) {
  const std::lock_guard lock(mutex_);
  caching_ = enabled;
  for (DeviceAllocator* allocator : allocators_) {
    if (allocator != nullptr) allocator->set_caching(is_caching());
  }
}

void DeviceAllocators::configure_history(const History::Options& options) {
  const std::lock_guard lock(mutex_);
  history_ = options;
  for (DeviceAllocator* allocator : allocators_) {
    if (allocator != nullptr) allocator->configure_history(options);
  }
}

void DeviceAllocators::attach_tracker(
    std::function<void(DeviceId, const History::Entry&)> tracker) {
  const std::lock_guard lock(mutex_);
  trackers_.push_back(std::move(tracker));
  for (const DeviceId device : used()) attach(device, *find(device), trackers_.size() - 1);
}

void DeviceAllocators::attach(DeviceId device, DeviceAllocator& allocator, std::size_t tracker) {
  allocator.attach_tracker(
      [device, track = trackers_[tracker]](const History::Entry& entry) { track(device, entry); });
}

}  // namespace keel
