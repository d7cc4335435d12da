#include "plugin/memory/overwrite_report.h"

#include <torch/csrc/profiler/combined_traceback.h>

#include <cstdlib>

#include "plugin/state/process_state.h"

namespace keel {
namespace {

/// Innermost first, and only Python's frames if there are any. Naming those takes the GIL.
std::string to_text(torch::CapturedTraceback& stack) {
  const torch::SymbolizedTracebacks named = torch::symbolize({&stack});
  std::string all;
  std::string python;
  for (const std::uint64_t index : named.tracebacks.front()) {
    const torch::unwind::Frame& frame = named.all_frames[index];
    const std::string line =
        concat("\n  ", frame.filename, ':', frame.lineno, " in ", frame.funcname);
    all += line;
    if (frame.filename.ends_with(".py") || frame.filename.starts_with('<')) python += line;
  }
  return python.empty() ? all : python;
}

}  // namespace

void report_overwrite(const std::string& finding, const Stack& stack) {
  const Log log = ProcessState::instance().log();
  log.error(finding);
  auto* const context = static_cast<c10::GatheredContext*>(stack.get());
  if (auto* const traceback = dynamic_cast<torch::CapturedTraceback*>(context)) {
    log.error("the block was allocated at:", to_text(*traceback));
  } else {
    log.error("to see where it was allocated, start the program with ",
              "torch.cuda.memory._record_memory_history().");
  }
  std::abort();
}

}  // namespace keel
