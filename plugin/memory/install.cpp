#include "plugin/memory/install.h"

#include <cstdlib>
#include <mutex>
#include <utility>

#include "plugin/memory/cuda_memory.h"
#include "plugin/state/process_state.h"
#include "runtime/errors.h"

namespace keel {

void install_allocator(Strategy strategy) {
  ProcessState& process = ProcessState::instance();
  process.check_loaded();
  const Settings& settings = process.settings();
  settings.check_compatible(strategy);

  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (strategy == process.strategy()) return;
  if (cuda_has_started()) {
    throw Error("The ", to_string(strategy), " allocator cannot be installed: CUDA has already ",
                "started with the ", to_string(process.strategy()), " one. Load Keel and choose ",
                "before the first CUDA tensor is made.");
  }
  // NCCL would register the page that a captured collective's buffer starts in, which can hang
  // ranks whose buffers lie differently in their pages, and goes stale when the page moves or
  // sleeps.
  if (strategy == Strategy::guard ||
      (strategy == Strategy::paged && settings.torch_wants_segments.empty())) {
    setenv("NCCL_GRAPH_REGISTER", "0", /*overwrite=*/0);
  }
  use_keel_allocator(strategy != Strategy::native);
  use_pinned_pool(strategy != Strategy::native && settings.allocator.pinned);
  process.set_strategy(strategy);

  static bool warned = false;
  if (const char* reason = no_gpu_reason(); reason != nullptr && !std::exchange(warned, true)) {
    process.log().warning("the ", to_string(strategy), " allocator has nothing to do: ", reason,
                          '.');
  }
  process.log().info("using the ", to_string(strategy), " allocator");
}

void install_allocator(std::string_view name) {
  install_allocator(parse_strategy(name, concat('"', name, '"')));
}

}  // namespace keel
