// The entry points of torch_keel.devices.
#include "plugin/bindings/c_api/registry.h"

namespace keel::c_api {
namespace {

/// A reference to a launch context that Python owns, and knows by its address.
using ContextHandle = std::shared_ptr<LaunchContext>;

void define_launch_contexts(Registry& api) {
  api.def("launch_context_acquire()", [] {
    const auto* handle = new ContextHandle(services().launch_context());
    const Stream stream = (*handle)->stream;
    return std::tuple{field<"handle">(handle), field<"device">(stream.device),
                      field<"stream">(stream.id)};
  });

  api.def("launch_context_scratch(handle)", [](const ContextHandle* handle) {
    return std::tuple{field<"data">(Services::scratch_of(**handle)),
                      field<"size">(LaunchContext::kScratchSize)};
  });

  api.def("launch_context_release(handle)", [](const ContextHandle* handle) { delete handle; });

  // A Python thread can be joined before its thread-local destructors have run.
  api.def("launch_context_end()", [] { services().launch_contexts.end_for_this_thread(); });
}

}  // namespace

void define_devices(Registry& api) {
  api.def("device_ids()", [] { return services().platform.ids(); });
  api.def("current_device()", [] { return services().torch_cuda().current_device(); });
  api.def("driver_version()", [] { return ProcessState::instance().driver().cuda_version(); });
  api.def("bind_thread()", [] { return services().bind_thread(); });

  api.def("device_memory(device)", [](std::int64_t device) {
    const MemoryInfo memory = services().platform.memory(checked_device(device));
    return std::tuple{field<"free">(memory.free), field<"total">(memory.total)};
  });

  api.def("device_allocated(device)",
          [](std::int64_t device) { return services().allocated(checked_device(device)); });

  api.def("device_describe(device)",
          [](std::int64_t device) { return services().platform.describe(checked_device(device)); });

  api.def("device_features(device)", [](std::int64_t device) {
    const DeviceProperties gpu =
        ProcessState::instance().driver().properties(checked_device(device));
    return std::tuple{field<"architecture">(gpu.architecture), field<"memory">(gpu.total_memory),
                      field<"virtual_memory">(gpu.page_granularity > 0),
                      field<"host_pages">(gpu.has_host_pages)};
  });

  define_launch_contexts(api);
}

}  // namespace keel::c_api
