#include "plugin/memory/torch_options.h"

#include <c10/cuda/CUDAAllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/util/ScopeExit.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "plugin/settings.h"

namespace keel::torch_options {
namespace {

using Common = c10::CachingAllocator::AcceleratorAllocatorConfig;
using Config = c10::cuda::CUDACachingAllocator::CUDAAllocatorConfig;

thread_local bool parsing = false;
std::atomic<bool> use_segments = false;

void while_parsing(const std::function<void()>& action) {
  const auto restore =
      c10::make_scope_exit([was = std::exchange(parsing, true)] { parsing = was; });
  action();
}

/// PyTorch keeps only the value of `expandable_segments`, and not whether it was given.
void note(const std::string& options) {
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
  std::call_once(read, [] { note(variable()); });
  while_parsing([] { Config::instance(); });
}

void watch(std::function<void()> on_change) {
  // Any part of PyTorch may be the first to need the options, and would then find Keel installed.
  // Reading the other backend's name starts CUDA, so that is left until Keel needs them.
  if (variable().find("backend") != std::string::npos &&
      c10::cuda::CUDACachingAllocator::name() == "native") {
    try {
      Config::instance();
    } catch (const c10::Error&) {
      // PyTorch reads them again at its first need, and raises this then.
    }
  }
  auto& hook = Common::getConfigParserHook();
  hook = [parse = hook, on_change = std::move(on_change)](const std::string& options) {
    read_variable();
    while_parsing([&] { parse(options); });
    note(options);
    on_change();
  };
}

Values current() {
  read_variable();
  return {use_segments, Config::graph_capture_record_stream_reuse()};
}

bool is_being_parsed() { return parsing; }

}  // namespace keel::torch_options
