// What happens as libkeel.so loads. It starts neither CUDA nor a thread, and it never throws: an
// error is stored in the ProcessState, and raised by the first call that needs Keel.
#include <cstdlib>
#include <exception>

#include "plugin/compat/torch_build.h"
#include "plugin/memory/cpu_allocator.h"
#include "plugin/memory/cuda_memory.h"
#include "plugin/memory/install.h"
#include "plugin/operators/override/override.h"
#include "plugin/operators/registration.h"
#include "plugin/startup/cuda_support.h"
#include "plugin/state/process_state.h"

namespace keel {
namespace {

void apply_settings(ProcessState& process) {
  const Settings settings = Settings::read([](const char* name) { return std::getenv(name); });
  process.initialize(settings, make_cuda_backend(settings));
  // services() would throw for allocator options whose strategy has not been installed yet.
  if (settings.allocator.cpu_cache) use_cpu_pool(process.cpu_pool());
  override_torch_fft(settings.override_fft);
  if (settings.strategy) install_allocator(*settings.strategy);
}

/// A program that never calls Keel would not learn of a wrong setting. Keel's allocator raises the
/// error when CUDA starts, unless a call of `install` has resolved it by then.
void raise_error_when_cuda_starts() {
  if (!cuda_has_started()) use_keel_allocator(true);
}

[[maybe_unused]] const bool started = [] {
  ProcessState& process = ProcessState::instance();
  try {
    check_torch_build();
    register_operators();
  } catch (const std::exception& error) {
    // With nothing registered, no later call of PyTorch's could raise this.
    process.log().error(error.what());
    process.set_load_error(std::current_exception());
    return false;
  }
  try {
    apply_settings(process);
  } catch (const std::exception&) {
    process.set_load_error(std::current_exception());
    raise_error_when_cuda_starts();
    return false;
  }
  if (process.strategy() == Strategy::native &&
      process.settings().allocator.requires_keel_allocator()) {
    raise_error_when_cuda_starts();
  }
  return true;
}();

}  // namespace
}  // namespace keel
