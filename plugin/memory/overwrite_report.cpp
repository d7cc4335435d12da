#include "plugin/memory/overwrite_report.h"

#include <cstdlib>

#include "plugin/compat/traceback.h"
#include "plugin/state/process_state.h"

namespace keel {

void report_overwrite(const std::string& finding, const Stack& stack) {
  const Log log = ProcessState::instance().log();
  log.error(finding);
  if (const std::optional<std::string> traceback = compat::format_traceback(stack)) {
    log.error("the block was allocated at:", *traceback);
  } else {
    log.error("to see where it was allocated, start the program with ",
              "torch.cuda.memory._record_memory_history().");
  }
  std::abort();
}

}  // namespace keel
