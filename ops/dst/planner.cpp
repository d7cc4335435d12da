#include "ops/dst/planner.h"

#include "runtime/errors.h"

namespace keel {

std::string DstKernelSpec::name() const {
  return concat("dst", dct.type, '_', to_string(dct.shape));
}

Kernel DstKernelSpec::build(Target target) const {
  BlockConfig block(dct.shape, target);
  block.allow_more_registers();
  BlockKernel parts = dct.parts(block);  // For its constants and its phase factors.
  parts.name = name();
  parts.definitions = R"(#include "ops/dst/kernel.cuh")";
  parts.entry = "DstKernel";
  return make_block_kernel<Params>(block, parts);
}

Planned<Program> plan_dst(DctProblem problem, const DeviceProperties& gpu) {
  const Planned<DctLaunch> launch = choose_dct_launch(std::move(problem), gpu);
  if (!launch) return launch.unsupported();
  const DctParams& params = launch->params;
  Program program = fused_program(launch->kernel.shape, launch->reason);
  program.add(DstKernelSpec{launch->kernel}, params,
              {{&params.fft.input.data, Buffer::input}, {&params.fft.output.data, Buffer::output}});
  return program;
}

}  // namespace keel
