#include "plugin/compat/traceback.h"

#include <torch/csrc/profiler/combined_traceback.h>

#include "runtime/errors.h"

namespace keel::compat {

std::optional<std::string> format_traceback(const Stack& stack) {
  auto* const context = static_cast<c10::GatheredContext*>(stack.get());
  auto* const traceback = dynamic_cast<torch::CapturedTraceback*>(context);
  if (traceback == nullptr) return std::nullopt;

  const torch::SymbolizedTracebacks symbolized = torch::symbolize({traceback});
  std::string all;
  std::string python;
  for (const std::uint64_t index : symbolized.tracebacks.front()) {
    const torch::unwind::Frame& frame = symbolized.all_frames[index];
    const std::string line =
        concat("\n  ", frame.filename, ':', frame.lineno, " in ", frame.funcname);
    all += line;
    if (frame.filename.ends_with(".py") || frame.filename.starts_with('<')) python += line;
  }
  return python.empty() ? all : python;
}

}  // namespace keel::compat
