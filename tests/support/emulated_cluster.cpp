#include "tests/support/emulated_cluster.h"

#include <map>

#include "ops/fft/cluster_kernel.h"
#include "tests/support/emulated_device.h"

// Device code, which needs the definitions above.
#include "ops/conv/cluster.cuh"
#include "ops/fft/device/cluster.cuh"

namespace keel::emulator {
namespace {

template <typename Input, typename Output, typename Real>
struct TwoPasses {
  using First = VariableConfig<VariableStages<1>, Input, Real, Real, FourStepConstants>;
  using Second = VariableConfig<VariableStages<2>, Real, Output, Real, FourStepConstants>;
  static inline ClusterConstants cluster;

  static const ClusterConstants& constants() { return cluster; }
};

template <typename Input, typename Output, typename Real>
struct ThreePasses : TwoPasses<Input, Output, Real> {
  using First = VariableConfig<VariableStages<1>, Input, Real, Real, ConvConstants>;
  using Second = VariableConfig<VariableStages<2>, Real, Real, Real, ConvConstants>;
  using Third = VariableConfig<VariableStages<3>, Real, Output, Real, ConvConstants>;
};

template <template <typename> class Entry, typename Config>
void run_passes(const Kernel& kernel, const void* params, unsigned blocks, ThreadOrder order) {
  const auto& config = std::any_cast<const ClusterKernelConfig&>(kernel.config);
  Config::cluster = config.cluster;
  configure<typename Config::First>(config.passes.at(0));
  configure<typename Config::Second>(config.passes.at(1));
  if constexpr (requires { typename Config::Third; })
    configure<typename Config::Third>(config.passes.at(2));
  run_entry<Entry<Config>>(kernel, params, blocks, order, kernel.tables.data());
}

/// By `ClusterKernelParts::entry`.
template <typename... Types>
void run_as(const Kernel& kernel, const void* params, unsigned blocks, ThreadOrder order) {
  const std::map<std::string, HostKernel> kernels{
      {"ClusterKernel", run_passes<ClusterKernel, TwoPasses<Types...>>},
      {"ClusterConvKernel", run_passes<ClusterConvKernel, ThreePasses<Types...>>}};
  kernels.at(std::any_cast<const ClusterKernelConfig&>(kernel.config).entry)(kernel, params, blocks,
                                                                             order);
}

}  // namespace

void run_cluster_kernel(const Kernel& kernel, const void* params, unsigned blocks,
                        ThreadOrder order) {
  const auto& passes = std::any_cast<const ClusterKernelConfig&>(kernel.config).passes;
  const PassShape& first = passes.front().block.shape;
  const bool short_output = real_size(passes.back().block.shape.output.precision) == sizeof(Short);
  HostKernel typed = short_output ? run_as<float, Short, float> : run_as<float, float, float>;
  if (real_size(first.input.precision) == sizeof(Short)) {
    typed = short_output ? run_as<Short, Short, float> : run_as<Short, float, float>;
  }
  if (first.precision() == Precision::float64) typed = run_as<double, double, double>;
  typed(kernel, params, blocks, order);
}

}  // namespace keel::emulator
