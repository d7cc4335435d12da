#include "plugin/state/process_state.h"

#include <pthread.h>

#include <cstdlib>

#include "runtime/errors.h"

namespace keel {
namespace {

std::int64_t plan_byte_limit(const Settings& settings, const DeviceProperties& gpu) {
  if (!settings.plan_bytes) return PlanCache::kUnlimited;
  return static_cast<std::int64_t>(settings.plan_bytes->on_gpu(gpu.total_memory));
}

}  // namespace

ProcessState::Device::Device(ProcessState& process, DeviceId id)
    : properties(process.driver().properties(id)),
      can_compile_kernels(process.cuda_.can_compile_for(properties.architecture)),
      events(process.driver(), id, process.log()),
      captured_plans([&process](Stream stream, std::shared_ptr<void> plan) {
        return process.cuda_.torch->keep_with_graph(stream, std::move(plan));
      }),
      plans(
          [this, &process, id](const PlanKey& key) {
            if (std::shared_ptr<SharedPlan> kept = captured_plans.find(key)) return kept;
            process.log().debug("planning ", to_string(key), " on device ", id);
            return std::make_shared<SharedPlan>(key, process.cuda_.build_plan(id, key),
                                                process.driver(), events);
          },
          process.settings().plan_count, plan_byte_limit(process.settings(), properties),
          [this] { events.reclaim_retired(); }),
      id_(id) {}

Stream ProcessState::Device::read_stream() {
  std::call_once(read_stream_created_,
                 [this] { read_stream_ = instance().driver().create_stream(id_); });
  return read_stream_;
}

ProcessState& ProcessState::instance() {
  static auto* const process = new ProcessState();
  return *process;
}

void ProcessState::initialize(const Settings& settings, CudaBackend cuda) {
  settings_ = settings;
  expects_transforms_ = settings.expects_transforms;
  cuda_ = std::move(cuda);
  services_.emplace(settings_, cuda_,
                    [this](DeviceId id) -> EventManager& { return device(id).events; });
}

void ProcessState::check_loaded() const {
  if (load_error_) std::rethrow_exception(load_error_);
}

void ProcessState::check_usable() const {
  check_loaded();
  // Any other strategy was checked as it was installed.
  if (strategy_ == Strategy::native) settings_.check_compatible(Strategy::native);
}

Services& ProcessState::services() {
  check_usable();
  return *services_;
}

CpuPool& ProcessState::cpu_pool() {
  check_loaded();
  return services_->cpu;
}

Driver& ProcessState::driver() const {
  if (!cuda_.driver) throw Error("Keel was built without CUDA, so it has no devices.");
  return *cuda_.driver;
}

void ProcessState::check_cuda_is_usable() const {
  if (!cuda_is_usable()) {
    throw Error("Keel cannot use CUDA in a forked child, or while the process exits. Start child ",
                "processes with the 'spawn' method.");
  }
}

ProcessState::Device& ProcessState::device(DeviceId id) {
  check_cuda_is_usable();
  if (id < 0 || id >= kDeviceSlots) throw InvalidArgument("There is no CUDA device ", id, '.');
  if (Device* device = devices_[id]) return *device;

  check_usable();
  const std::lock_guard lock(mutex_);
  if (devices_[id] == nullptr) {
    auto* device = new Device(*this, id);
    exit_actions_.emplace_back([device] { device->events.stop_threads(); });
    devices_[id] = device;
    std::call_once(fork_and_exit_hooked_, [this] { hook_fork_and_exit(); });
  }
  return *devices_[id];
}

void ProcessState::preload_kernels(DeviceId id) {
  if (has_allocated_.at(id).exchange(true) || !expects_transforms_) return;
  try {
    cuda_.load_kernels(id);
  } catch (const Error& error) {
    log().debug("the first transform will load the kernels: ", error.what());
  }
}

std::vector<DeviceId> ProcessState::used_devices() const {
  std::vector<DeviceId> used;
  for (DeviceId id = 0; id < kDeviceSlots && cuda_is_usable(); ++id) {
    if (devices_[id] != nullptr) used.push_back(id);
  }
  return used;
}

EventManager::Counts ProcessState::event_counts() const {
  EventManager::Counts all;
  for (const DeviceId id : used_devices()) {
    const auto [queued, free, created] = devices_[id].load()->events.counts();
    all = {all.queued + queued, all.free + free, all.created + created};
  }
  return all;
}

void ProcessState::at_exit(std::function<void()> action) {
  const std::lock_guard lock(mutex_);
  exit_actions_.push_back(std::move(action));
}

/// Exit handlers run in reverse, and CUDA has set its own by now, so Keel stops before it does.
void ProcessState::hook_fork_and_exit() {
  pthread_atfork(nullptr, nullptr, [] { instance().cuda_is_gone_ = true; });
  std::atexit([] {
    // A forked child has none of the threads, and their locks may be held for ever.
    if (instance().cuda_is_gone_.exchange(true)) return;
    std::unique_lock lock(instance().mutex_);
    const auto actions = instance().exit_actions_;
    lock.unlock();
    for (const auto& action : actions) action();
  });
}

}  // namespace keel
