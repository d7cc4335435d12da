#include "plugin/memory/torch_options.h"

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "plugin/compat/allocator_config.h"
#include "plugin/settings/settings.h"

namespace keel::torch_options {
namespace {

std::atomic<bool> use_segments = false;

/// PyTorch keeps only the value of `expandable_segments`, and not whether it was given.
void record_expandable_segments(const std::string& options) {
  if (const std::optional<bool> off = turns_expandable_segments_off(options)) use_segments = *off;
}

/// The variable that PyTorch reads: at its first need, which may be long after the import.
std::string variable() {
  const char* value = std::getenv(torch_options_variable(std::getenv));
  return value != nullptr ? value : "";
}

}  // namespace

void read_variable() {
  static std::once_flag read;
  std::call_once(read, [] { record_expandable_segments(variable()); });
  compat::allocator_config::parse();
}

void subscribe(std::function<void()> on_change) {
  // Any part of PyTorch may be the first to need the options, and would then find Keel installed.
  // Reading the other backend's name starts CUDA, so that is left until Keel needs them.
  if (variable().find("backend") != std::string::npos &&
      c10::cuda::CUDACachingAllocator::name() == "native") {
    try {
      compat::allocator_config::parse();
    } catch (const c10::Error&) {
      // PyTorch reads them again at its first need, and raises this then.
    }
  }
  compat::allocator_config::hook_parser(
      read_variable, [on_change = std::move(on_change)](const std::string& options) {
        record_expandable_segments(options);
        on_change();
      });
}

Values current() {
  read_variable();
  return {use_segments, compat::allocator_config::graph_capture_record_stream_reuse()};
}

}  // namespace keel::torch_options
