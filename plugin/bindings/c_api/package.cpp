// The entry points of torch_keel itself, and of its doctor.
#include "plugin/bindings/c_api/registry.h"
#include "plugin/memory/install.h"

namespace keel::c_api {
namespace {

const ProcessState& usable_process() {
  ProcessState::instance().check_usable();
  return ProcessState::instance();
}

}  // namespace

void define_package(Registry& api) {
  api.def("check_loaded()", [] { ProcessState::instance().check_loaded(); });
  api.def("install(strategy)", [](const std::string& strategy) { install_allocator(strategy); });
  api.def("strategy()", []() -> std::string { return to_string(usable_process().strategy()); });

  api.def("log_info(text)", [](const std::string& text) { usable_process().log().info(text); });

  api.def("describe_settings()", [] {
    const ProcessState& process = usable_process();
    return process.settings().describe(process.strategy());
  });

  api.def("kernel_cache_folder()", [] {
    const std::filesystem::path& folder = usable_process().settings().cache_folder;
    return folder.empty() ? std::nullopt : std::optional(folder.string());
  });
}

}  // namespace keel::c_api
