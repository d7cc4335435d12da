#include "tests/support/emulated_cluster.h"

#include "ops/fft/cluster.h"
#include "tests/support/emulated_device.h"

// Device code, which needs the definitions above.
#include "ops/fft/device/cluster.cuh"

namespace keel::emulator {
namespace {

template <typename Input, typename Output, typename Real>
struct ClusterConfig {
  using First = VariableConfig<VariableStages<1>, Input, Real, Real, FourStepConstants>;
  using Second = VariableConfig<VariableStages<2>, Real, Output, Real, FourStepConstants>;
  static inline ClusterConstants cluster;

  static const ClusterConstants& constants() { return cluster; }
};

template <typename Input, typename Output, typename Real>
void run_as(const Kernel& kernel, const void* params, unsigned blocks, ThreadOrder order) {
  using Config = ClusterConfig<Input, Output, Real>;
  const auto& config = std::any_cast<const ClusterKernelConfig&>(kernel.config);
  Config::cluster = config.cluster;
  configure<typename Config::First>(config.passes[0]);
  configure<typename Config::Second>(config.passes[1]);
  run_entry<ClusterKernel<Config>>(kernel, params, blocks, order, kernel.tables.data());
}

}  // namespace

void run_cluster_kernel(const Kernel& kernel, const void* params, unsigned blocks,
                        ThreadOrder order) {
  const auto& [first, second] = std::any_cast<const ClusterKernelConfig&>(kernel.config).passes;
  const bool short_output = real_size(second.block.shape.output.precision) == sizeof(Short);
  HostKernel typed = short_output ? run_as<float, Short, float> : run_as<float, float, float>;
  if (real_size(first.block.shape.input.precision) == sizeof(Short)) {
    typed = short_output ? run_as<Short, Short, float> : run_as<Short, float, float>;
  }
  if (first.block.shape.precision() == Precision::float64) typed = run_as<double, double, double>;
  typed(kernel, params, blocks, order);
}

}  // namespace keel::emulator
