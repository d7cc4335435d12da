#include "plugin/state/process_state.h"

#include <pthread.h>

#include <cstdlib>

#include "plugin/compat/torch_build.h"
#include "plugin/memory/cpu_allocator.h"
#include "plugin/operators/override.h"
#include "plugin/operators/schemas.h"
#include "runtime/errors.h"

namespace keel {
namespace {

std::int64_t plan_byte_limit(const Settings& settings, const DeviceProperties& gpu) {
  if (!settings.plan_bytes) return PlanCache::kUnlimited;
  return static_cast<std::int64_t>(settings.plan_bytes->on_gpu(gpu.total_memory));
}

// Loading the library is enough to register the operators and apply the variables.
[[maybe_unused]] const ProcessState& loaded = ProcessState::instance();

}  // namespace

ProcessState::Device::Device(ProcessState& runtime, DeviceId id)
    : properties(runtime.driver().properties(id)),
      can_compile_kernels(runtime.gpus_.can_compile_for(properties.architecture)),
      events(runtime.driver(), id, runtime.log()),
      captured_plans([&runtime](Stream stream, std::shared_ptr<void> plan) {
        return runtime.gpus_.torch->keep_with_graph(stream, std::move(plan));
      }),
      plans(
          [this, &runtime, id](const PlanKey& key) {
            if (std::shared_ptr<SharedPlan> kept = captured_plans.find(key)) return kept;
            runtime.log().debug("planning ", to_string(key), " on device ", id);
            return std::make_shared<SharedPlan>(key, runtime.gpus_.build_plan(id, key),
                                                runtime.driver(), events);
          },
          runtime.settings().plan_count, plan_byte_limit(runtime.settings(), properties),
          [this] { events.reclaim_retired(); }),
      id_(id) {}

Stream ProcessState::Device::read_stream() {
  std::call_once(made_read_stream_,
                 [this] { read_stream_ = instance().driver().create_stream(id_); });
  return read_stream_;
}

ProcessState& ProcessState::instance() {
  static auto* const runtime = new ProcessState();
  return *runtime;
}

ProcessState::ProcessState() {
  try {
    check_torch_build();
    register_operators();
  } catch (const std::exception& error) {
    // With nothing registered, no later call of PyTorch's could raise this.
    log().error(error.what());
    load_error_ = std::current_exception();
    return;
  }
  try {
    load();
  } catch (const std::exception&) {
    load_error_ = std::current_exception();
  }
  // A program that never calls Keel would not see the error, so the allocator stands in to raise
  // it.
  const bool undecided = strategy_ == Strategy::native && settings_.allocator.need_a_strategy();
  if ((load_error_ || undecided) && !cuda_has_started()) use_keel_allocator(true);
}

void ProcessState::load() {
  settings_ = Settings::read([](const char* name) { return std::getenv(name); });
  gpus_ = connect_gpus(settings_);
  services_.emplace(*this, gpus_);
  if (settings_.allocator.cpu_cache) use_cpu_pool(services_->cpu);
  override_torch_fft(settings_.override_fft);
  if (settings_.strategy) install(*settings_.strategy);
}

void ProcessState::check_loaded() const {
  if (load_error_) std::rethrow_exception(load_error_);
}

void ProcessState::check_usable() const {
  check_loaded();
  // Any other strategy was checked as it was installed.
  if (strategy_ == Strategy::native) settings_.check_suits(Strategy::native);
}

void ProcessState::install(Strategy strategy) {
  check_loaded();
  settings_.check_suits(strategy);
  const std::lock_guard lock(mutex_);
  if (strategy == strategy_) return;
  if (cuda_has_started()) {
    throw Error("The ", to_string(strategy), " allocator cannot be installed: CUDA has already ",
                "started with the ", to_string(strategy_), " one. Load Keel and choose before the ",
                "first CUDA tensor is made.");
  }
  // NCCL would register the page that a captured collective's buffer starts in, which can hang
  // ranks whose buffers lie differently in their pages, and goes stale when the page moves or
  // sleeps.
  if (strategy == Strategy::guard ||
      (strategy == Strategy::paged && settings_.asks_for_segments.empty())) {
    setenv("NCCL_GRAPH_REGISTER", "0", /*overwrite=*/0);
  }
  use_keel_allocator(strategy != Strategy::native);
  use_pinned_pool(strategy != Strategy::native && settings_.allocator.pinned);
  strategy_ = strategy;
  if (const char* reason = why_no_gpu()) {
    std::call_once(warned_, [&] {
      log().warning("the ", to_string(strategy), " allocator has nothing to do: ", reason, '.');
    });
  }
  log().info("using the ", to_string(strategy), " allocator");
}

void ProcessState::install(std::string_view name) {
  install(parse_strategy(name, concat('"', name, '"')));
}

Services& ProcessState::services() {
  check_usable();
  return *services_;
}

Driver& ProcessState::driver() const {
  if (!gpus_.driver) throw Error("Keel was built without CUDA, so it has no devices.");
  return *gpus_.driver;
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
    std::call_once(watching_, [this] { watch_for_fork_and_exit(); });
  }
  return *devices_[id];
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
void ProcessState::watch_for_fork_and_exit() {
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
