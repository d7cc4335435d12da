#include "ops/fft/recent_programs.h"

namespace keel {

std::shared_ptr<const Planned<Program>> RecentPrograms::plan(const Problem& problem,
                                                             const FftScaling& scaling,
                                                             const DeviceProperties& gpu) {
  std::size_t hash = 2 * static_cast<std::size_t>(problem.kind) + (scaling.inverse ? 1 : 0);
  for (const Dimension& each : problem.dimensions) {
    for (const std::int64_t value :
         {each.length, each.input_size, each.input_stride, each.output_stride}) {
      hash = hash * 1000003 + static_cast<std::size_t>(value);
    }
  }
  Entry& entry = entries_.at(hash % entries_.size());
  if (!entry.program || entry.problem != problem || entry.scaling != scaling ||
      entry.architecture != gpu.architecture || entry.shared_bytes != gpu.shared_memory_per_block) {
    entry = {problem, scaling, gpu.architecture, gpu.shared_memory_per_block,
             std::make_shared<const Planned<Program>>(plan_fft(problem, scaling, gpu))};
  }
  return entry.program;
}

}  // namespace keel
