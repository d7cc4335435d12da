// The C API of torch_keel.devices.
#include "plugin/c_api/answer.h"

namespace keel {
namespace {

/// Python's share in a launch context, which it knows by its address.
using HeldContext = std::shared_ptr<LaunchContext>;

Services& services() { return ProcessState::instance().services(); }

}  // namespace

KEEL_API Result keel_device_ids() {
  return answer([] {
    std::string text;
    for (const DeviceId device : services().platform.ids())
      text += concat(text.empty() ? "" : ",", device);
    return '[' + text + ']';
  });
}

KEEL_API Result keel_current_device() {
  return answer([] { return concat(services().torch_cuda().current_device()); });
}

KEEL_API Result keel_device_memory(std::int64_t device) {
  return answer([&] {
    const MemoryInfo memory = services().platform.memory(existing_device(device));
    return concat('[', memory.free, ',', memory.total, ']');
  });
}

KEEL_API Result keel_device_allocated(std::int64_t device) {
  return answer([&] { return concat(services().allocated(existing_device(device))); });
}

KEEL_API Result keel_device_describe(std::int64_t device) {
  return answer([&] { return services().platform.describe(existing_device(device)); });
}

KEEL_API Result keel_device_features(std::int64_t device) {
  return answer([&] {
    const DeviceProperties gpu =
        ProcessState::instance().driver().properties(existing_device(device));
    return concat(std::boolalpha, R"({"architecture":)", gpu.architecture, R"(,"memory":)",
                  gpu.total_memory, R"(,"virtual_memory":)", gpu.page_granularity > 0,
                  R"(,"host_pages":)", gpu.has_host_pages, '}');
  });
}

KEEL_API Result keel_driver_version() {
  return answer([] { return concat(ProcessState::instance().driver().cuda_version()); });
}

KEEL_API Result keel_bind_thread() {
  return answer([] { return concat(services().bind_thread()); });
}

/// The new share, the device and the stream's handle.
KEEL_API Result keel_launch_context_hold() {
  return answer([] {
    const auto* held = new HeldContext(services().launch_context());
    const Stream stream = (*held)->stream;
    return concat('[', reinterpret_cast<Address>(held), ',', stream.device, ',',
                  static_cast<std::uintptr_t>(stream.id), ']');
  });
}

KEEL_API Result keel_launch_context_scratch(const HeldContext* held) {
  return answer([&] {
    return concat('[', reinterpret_cast<Address>(Services::scratch_of(**held)), ',',
                  LaunchContext::kScratchSize, ']');
  });
}

KEEL_API Result keel_launch_context_drop(const HeldContext* held) {
  return answer([&] { delete held; });
}

/// Python's threads can be joined before they have really ended.
KEEL_API Result keel_launch_context_end() {
  return answer([] { services().launch_contexts.end_for_this_thread(); });
}

}  // namespace keel
