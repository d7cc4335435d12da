#include "plugin/memory/device_allocators.h"

#include <algorithm>
#include <cstdlib>

#include "plugin/compat/allocator_config.h"
#include "plugin/compat/cuda_allocator.h"
#include "plugin/memory/history_recorder.h"
#include "plugin/memory/overwrite_report.h"
#include "plugin/memory/torch_options.h"

namespace keel {
namespace {

std::size_t limit_for(double fraction, DeviceId device) {
  ProcessState& process = ProcessState::instance();
  const std::size_t total = process.device(device).properties.total_memory;
  return std::min(process.settings().allocator.limit.on_gpu(total),
                  static_cast<std::size_t>(fraction * static_cast<double>(total)));
}

}  // namespace

std::vector<DeviceId> DeviceAllocators::used() const {
  std::vector<DeviceId> devices;
  for (DeviceId device = 0; device < bound_; ++device) {
    if (find(device) != nullptr) devices.push_back(device);
  }
  return devices;
}

std::pair<Location, Backing> DeviceAllocators::locate(void* pointer) {
  const auto block = reinterpret_cast<Address>(pointer);
  for (const DeviceId device : used()) {
    if (auto backing = on(device).backing(block)) return {{device, block}, *backing};
  }
  TORCH_CHECK(false, "invalid device pointer: ", pointer,
              ". No live block of Keel's starts there. If it is another library's, clone it.");
}

DeviceAllocator& DeviceAllocators::create(DeviceId device) {
  ProcessState& process = ProcessState::instance();
  ProcessState::Device& state = process.device(device);
  const std::lock_guard lock(mutex_);
  if (DeviceAllocator* made = find(device)) return *made;

  auto* allocator =
      new DeviceAllocator(process.driver(), device, state.events, choose_policy(device),
                          {.on_miss =
                               [&process, device] {
                                 process.preload_kernels(device);
                                 compat::run_free_memory_callbacks();
                               },
                           .reclaim =
                               [&process, &state] {
                                 state.plans.clear();
                                 process.services().wait_for_releases();
                               },
                           .plan_bytes = [&state] { return state.plans.status().bytes; },
                           .describe_caller = HistoryRecorder::describe_caller,
                           .on_spill = [this, device] { warn_of_spill(device); }});
  apply_torch_options(*allocator);
  allocator->set_limit(limit_for(compat::allocator_config::per_process_memory_fraction(), device));
  allocator->set_caching(is_caching());
  allocator->monitor().configure_history(history_);
  for (std::size_t tracker = 0; tracker < trackers_.size(); ++tracker) {
    attach(device, *allocator, tracker);
  }
  if (bound_ == 0) process_ = &process;
  allocators_[device] = allocator;
  bound_ = std::max(bound_.load(), device + 1);
  return *allocator;
}

Policy DeviceAllocators::choose_policy(DeviceId device) {
  ProcessState& process = ProcessState::instance();
  const auto warn_of_fallback = [this, &process](const std::string& reason) {
    std::call_once(warned_of_fallback_, [&] {
      process.log().warning(reason,
                            ", so memory comes in cudaMalloc segments, which fragment more.");
    });
  };
  const std::string nccl = Settings::read_nccl_needs_segments(std::getenv);
  if (process.strategy() == Strategy::paged && !nccl.empty()) {
    warn_of_fallback(nccl + " registers whole allocations");
    return {SegmentPool::factory()};
  }
  const std::size_t gpu_size = process.device(device).properties.total_memory;
  return process.settings().allocator.policy(process.strategy(), gpu_size, warn_of_fallback,
                                             report_overwrite);
}

void DeviceAllocators::apply_torch_options(DeviceAllocator& allocator) {
  const torch_options::Values options = torch_options::current();
  allocator.set_use_segments(options.use_segments);
  allocator.set_reuse_in_captures(options.reuse_in_captures);
}

void DeviceAllocators::apply_torch_options() {
  const std::lock_guard lock(mutex_);
  for (const DeviceId device : used()) apply_torch_options(*find(device));
}

void DeviceAllocators::warn_of_spill(DeviceId device) {
  std::call_once(warned_of_spill_, [device] {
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
    if (allocator != nullptr) allocator->monitor().configure_history(options);
  }
}

void DeviceAllocators::attach_tracker(
    std::function<void(DeviceId, const History::Entry&)> tracker) {
  const std::lock_guard lock(mutex_);
  trackers_.push_back(std::move(tracker));
  for (const DeviceId device : used()) attach(device, *find(device), trackers_.size() - 1);
}

void DeviceAllocators::attach(DeviceId device, DeviceAllocator& allocator, std::size_t tracker) {
  allocator.monitor().attach_tracker(
      [device, track = trackers_[tracker]](const History::Entry& entry) { track(device, entry); });
}

}  // namespace keel
