// The C API of torch_keel.fft, apart from the plan cache.
#include <utility>

#include "plugin/c_api/answer.h"
#include "plugin/operators/explanation.h"
#include "plugin/operators/gpu_transform.h"
#include "plugin/operators/override.h"

namespace keel {

KEEL_API Result keel_override_fft(std::int64_t enabled) {
  return answer([&] {
    ProcessState::instance().check_usable();
    return override_torch_fft(enabled != 0) ? "on" : "off";
  });
}

KEEL_API Result keel_force_kernels(std::int64_t enabled) {
  return answer([&] { force_kernels(enabled != 0); });
}

KEEL_API Result keel_emulate_kernels(Emulator emulator) {
  return answer([&] { emulate_kernels(emulator); });
}

KEEL_API Result keel_begin_explaining() {
  return answer([] {
    if (explanations) throw InvalidArgument("fft.explain cannot explain a function that calls it.");
    explanations.emplace();
  });
}

/// A line for each transform: its engine, its passes and the reason.
KEEL_API Result keel_end_explaining() {
  return answer([] {
    std::string text;
    for (const Explanation& each :
         std::exchange(explanations, {}).value_or(std::vector<Explanation>())) {
      text += concat(each.engine, ' ', each.passes, ' ', each.reason, '\n');
    }
    return text;
  });
}

}  // namespace keel
