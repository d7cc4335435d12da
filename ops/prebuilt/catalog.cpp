#include "ops/prebuilt/catalog.h"

#include "ops/bmm/planner.h"
#include "ops/conv/four_step_kernel.h"
#include "ops/conv/planner.h"
#include "ops/dst/planner.h"
#include "ops/fft/four_step_kernel.h"
#include "ops/fft/hermitian.h"
#include "ops/modes/planner.h"
#include "ops/roll/planner.h"
#include "ops/stft/planner.h"
#include "ops/toeplitz/planner.h"
#include "runtime/errors.h"
#include "runtime/units.h"

namespace keel {
namespace {

using enum Precision;

ModuleSource joined(const std::string& name, const std::vector<Kernel>& kernels) {
  ModuleSource module{{name, "", kernels.front().source.variant}, {}};
  for (const Kernel& kernel : kernels) {
    module.whole.text += kernel.source.text;
    module.kernels.push_back(kernel.source);
  }
  return module;
}

/// Any spec stands for all those of its entry. A new operator adds its line here.
ModuleSource general_module(const std::string& name, Precision precision) {
  constexpr int kAnyLength = 64;
  const Target target(99_KiB, Variant::general);
  const PassShape shape{.lengths = {kAnyLength, 0}, .input = {precision}, .output = {precision}};
  const std::vector<Kernel> entries{
      FftKernelSpec{shape}.build(target),
      FourStepKernelSpec{shape, {}}.build(target),
      StftKernelSpec(StftMode::analysis, shape).build(target),
      ConvKernelSpec(/*is_complex=*/true, kAnyLength, precision, precision).build(target),
      ConvKernelSpec(/*is_complex=*/true, kAnyLength, precision, precision, /*delays=*/1)
          .build(target),
      FourStepConvSpec{{true, kAnyLength * kAnyLength, precision, precision}, ConvPass::forward}
          .build(target),
      DctKernelSpec{4, shape}.build(target),
      DstKernelSpec{{4, shape}}.build(target),
      ModesKernelSpec{shape}.build(target),
  };
  ModuleSource module = joined(name, entries);
  module.whole.text += general_kernel_function(entries);
  return module;
}

ModuleSource specialized_module(const std::string& name, int architecture) {
  const Target target(architecture == 80                          ? 163_KiB
                      : architecture == 90 || architecture == 100 ? 227_KiB
                                                                  : 99_KiB);
  std::vector<Kernel> kernels{HermitianKernelSpec{float16}.build(target),
                              HermitianKernelSpec{float32}.build(target),
                              HermitianKernelSpec{float64}.build(target)};
  // Transforms on older GPUs are cuFFT's, which need only those.
  if (architecture < 80) return joined(name, kernels);

  // These have no general variant, and need none.
  for (const int word_bytes : {2, 4, 8, 16})
    kernels.push_back(RollKernelSpec{word_bytes}.build(target));
  for (const Precision precision : {float32, float64}) {
    kernels.push_back(ChirpKernelSpec{precision}.build(target));
    for (const bool is_complex : {false, true})
      kernels.push_back(BmmKernelSpec{precision, is_complex}.build(target));
  }
  for (const auto& [element, tap] :
       {std::pair(float16, float16), {bfloat16, bfloat16}, {bfloat16, float32}}) {
    kernels.push_back(ToeplitzKernelSpec{element, tap, 1024}.build(target));
  }
  // On these rows cuFFT is at the roofline, which no general kernel reaches.
  const DeviceProperties gpu{.architecture = architecture,
                             .shared_memory_per_block = target.shared_bytes};
  for (const Kind kind : {Kind::c2c, Kind::r2c, Kind::c2r}) {
    for (std::int64_t length = 16; length <= 8192; length *= 2) {
      const auto size_unless = [&](Kind halving) {
        return kind == halving ? length / 2 + 1 : length;
      };
      const Problem row{
          .kind = kind,
          .dimensions = {{length, size_unless(Kind::c2r), size_unless(Kind::r2c), 1, 1}}};
      kernels.push_back(plan_fft(row, {}, gpu)->key.kernels.front().build(target));
    }
  }
  return joined(name, kernels);
}

}  // namespace

ModuleSource prebuilt_module(const std::string& name, int architecture) {
  if (name == "general_float32") return general_module(name, float32);
  if (name == "general_float64") return general_module(name, float64);
  if (name == "specialized") return specialized_module(name, architecture);
  throw InvalidArgument("No prebuilt module is called ", name, '.');
}

}  // namespace keel
