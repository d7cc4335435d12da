// The C API of torch_keel itself.
#include "plugin/c_api/answer.h"

namespace keel {
namespace {

const ProcessState& usable_runtime() {
  ProcessState::instance().check_usable();
  return ProcessState::instance();
}

}  // namespace

KEEL_API Result keel_check_loaded() {
  return answer([] { ProcessState::instance().check_loaded(); });
}

KEEL_API Result keel_install(const char* name) {
  return answer([&] { ProcessState::instance().install(name); });
}

KEEL_API Result keel_strategy() {
  return answer([] { return to_string(usable_runtime().strategy()); });
}

KEEL_API Result keel_describe_settings() {
  return answer([] { return usable_runtime().settings().describe(usable_runtime().strategy()); });
}

KEEL_API Result keel_kernel_cache_folder() {
  return answer([] { return usable_runtime().settings().cache_folder.string(); });
}

}  // namespace keel
