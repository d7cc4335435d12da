#include "tests/support/kernel_emulator.h"

#include <map>
#include <mutex>

#include "ops/bmm/planner.h"
#include "ops/fft/four_step_kernel.h"
#include "ops/fft/hermitian.h"
#include "ops/generated/kernel_spec.h"
#include "ops/roll/planner.h"
#include "ops/toeplitz/planner.h"
#include "runtime/errors.h"
#include "runtime/units.h"
#include "tests/support/emulated_cluster.h"
#include "tests/support/emulated_device.h"
#include "tests/support/generated_functions.h"

// Device code, which needs the definitions above.
#include "ops/bmm/kernel.cuh"
#include "ops/conv/delay_line.cuh"
#include "ops/conv/four_step.cuh"
#include "ops/dct/kernel.cuh"
#include "ops/dst/kernel.cuh"
#include "ops/fft/device/chirp_kernel.cuh"
#include "ops/fft/device/four_step.cuh"
#include "ops/fft/device/general_fft.cuh"
#include "ops/fft/device/hermitian_kernel.cuh"
#include "ops/fft/device/kernel.cuh"
#include "ops/generated/kernel.cuh"
#include "ops/generated/pointwise.cuh"
#include "ops/modes/kernel.cuh"
#include "ops/roll/kernel.cuh"
#include "ops/stft/kernel.cuh"
#include "ops/toeplitz/kernel.cuh"

namespace keel::emulator {
namespace {

/// So few blocks that a short row is shared among several, each with several iterations, and each
/// block prefetches for the next.
constexpr GpuCapacity kSmallGpu{.resident_blocks = 4, .l2_cache = 50_MiB};

/// The GeneratedAccess of the launch that is being run.
template <typename Real>
struct CompiledAccess {
  static inline const AccessTable<Real>* table = nullptr;

  static void use(const std::string& functions) {
    table = static_cast<const AccessTable<Real>*>(compiled_access_table(functions));
  }

  static auto load(const auto&... arguments) { return table->load(arguments...); }
  static auto load_pair(const auto&... arguments) { return table->load_pair(arguments...); }
  static auto spectral(const auto&... arguments) { return table->spectral(arguments...); }
  static void store(const GeneratedArguments& given, Coordinates at, Complex<Real> value) {
    table->store(given, at, value);
  }
  static void store_pair(const auto&... arguments) { table->store_pair(arguments...); }
};

template <typename Config>
using GeneratedFft = GeneratedKernel<Config, CompiledAccess<typename Config::Real>>;

void run_generated(const Kernel& kernel, const void* params, unsigned blocks, ThreadOrder order) {
  const auto& config = std::any_cast<const BlockKernelConfig&>(kernel.config);
  const auto run_as = [&]<typename Real>(Real /*any*/) {
    CompiledAccess<Real>::use(std::any_cast<const GeneratedSource&>(config.constants).functions);
    run_typed<GeneratedFft, GeneratedSource, Real, Real, Real>(kernel, params, blocks, order);
  };
  config.block.shape.precision() == Precision::float64 ? run_as(0.0) : run_as(0.0F);
}

template <typename Entry>
void run_without_shared(const Kernel& kernel, const void* bytes, unsigned blocks,
                        ThreadOrder order) {
  run_grid<typename Entry::Params, char>(
      kernel, bytes, blocks, order,
      [](const auto& params, auto* /*shared*/) { Entry::run(params); });
}

void run_pointwise(const Kernel& kernel, const void* bytes, unsigned blocks, ThreadOrder order) {
  const auto& functions = std::any_cast<const GeneratedFunctions&>(kernel.config);
  const auto run_as = [&]<typename Real>(Real /*any*/) {
    CompiledAccess<Real>::use(functions.source());
    run_without_shared<PointwiseKernel<Real, CompiledAccess<Real>>>(kernel, bytes, blocks, order);
  };
  functions.precision == Precision::float64 ? run_as(0.0) : run_as(0.0F);
}

template <typename Element, typename Tap>
void run_toeplitz(const Kernel& kernel, const void* bytes, unsigned blocks, ThreadOrder order) {
  run_grid<ToeplitzParams, Pairs<4>>(
      kernel, bytes, blocks, order,
      [](const auto& params, auto* shared) { ToeplitzKernel<Element, Tap>(params, shared).run(); });
}

template <typename Real>
HostKernel bmm_kernel(bool is_complex) {
  return is_complex ? run_without_shared<BmmKernel<Complex<Real>>>
                    : run_without_shared<BmmKernel<Real>>;
}

HostKernel roll_kernel(const RollKernelSpec& spec) {
  const std::map<int, HostKernel> by_word{{2, run_without_shared<RollKernel<2>>},
                                          {4, run_without_shared<RollKernel<4>>},
                                          {8, run_without_shared<RollKernel<8>>},
                                          {16, run_without_shared<RollKernel<16>>}};
  return by_word.at(spec.word_bytes);
}

HostKernel toeplitz_kernel(const ToeplitzKernelSpec& spec) {
  if (spec.element == Precision::float16) return run_toeplitz<float16, float16>;
  return spec.tap == spec.element ? run_toeplitz<bfloat16, bfloat16>
                                  : run_toeplitz<bfloat16, float>;
}

/// By `BlockKernel::entry`. A new operator adds its line here.
std::map<std::string, HostKernel> host_kernels{
    {"FftKernel", host_kernel<FftKernel>},
    {"FourStepKernel", host_kernel<FourStepKernel, FourStepConstants>},
    {"StftKernel", host_kernel<StftKernel, StftConstants>},
    {"ConvKernel", host_kernel<ConvKernel, ConvConstants>},
    {"DelayLineKernel", host_kernel<DelayLineKernel, ConvConstants>},
    {"FourStepConvKernel", host_kernel<FourStepConvKernel, ConvConstants>},
    {"DctKernel", host_kernel<DctKernel, DctConstants>},
    {"DstKernel", host_kernel<DstKernel, DctConstants>},
    {"ModesKernel", host_kernel<ModesKernel>},
    {"GeneratedFft", run_generated},
};

std::mutex emulator_mutex;

HostKernel on_the_host(const Kernel& kernel) {
  if (kernel.cluster_blocks > 1) return run_cluster_kernel;
  if (kernel.config.type() == typeid(GeneratedFunctions)) return run_pointwise;
  if (const auto* spec = std::any_cast<BmmKernelSpec>(&kernel.config)) {
    return (spec->precision == Precision::float64 ? bmm_kernel<double>
                                                  : bmm_kernel<float>)(spec->is_complex);
  }
  if (const auto* spec = std::any_cast<ChirpKernelSpec>(&kernel.config)) {
    return spec->precision == Precision::float64 ? run_without_shared<ChirpKernel<double>>
                                                 : run_without_shared<ChirpKernel<float>>;
  }
  if (const auto* spec = std::any_cast<HermitianKernelSpec>(&kernel.config)) {
    if (spec->precision == Precision::float16)
      return run_without_shared<HermitianKernel<float16, float>>;
    return spec->precision == Precision::float64 ? run_without_shared<HermitianKernel<double>>
                                                 : run_without_shared<HermitianKernel<float>>;
  }
  if (const auto* spec = std::any_cast<RollKernelSpec>(&kernel.config)) return roll_kernel(*spec);
  if (const auto* spec = std::any_cast<ToeplitzKernelSpec>(&kernel.config)) {
    return toeplitz_kernel(*spec);
  }
  const std::string& entry = std::any_cast<const BlockKernelConfig&>(kernel.config).entry;
  if (!host_kernels.contains(entry)) {
    throw Error("The emulator has no ", entry, ". Add it to host_kernels in ", __FILE__,
                ", and build test_backends again.");
  }
  return host_kernels.at(entry);
}

const Kernel& built(const KernelSpec& spec, Target target) {
  static std::map<std::tuple<std::string, std::size_t, Variant>, Kernel> kernels;
  if (!spec.has_general_variant()) target.variant = Variant::specialized;
  const std::tuple key(spec.name(), target.shared_bytes, target.variant);
  if (!kernels.contains(key)) kernels.emplace(key, spec.build(target));
  return kernels.at(key);
}

void run_launches(const Program& program, const Buffers& buffers, Target target,
                  ThreadOrder order) {
  for (std::size_t i = 0; i < program.launches.size(); ++i) {
    const Kernel& kernel = built(program.key.kernels[i], target);
    KernelArguments::Bytes params = program.launches[i].bind(buffers);
    const unsigned blocks = kernel.grid(params.data(), kSmallGpu);
    on_the_host(kernel)(kernel, params.data(), blocks, order);
  }
}

}  // namespace

void add_host_kernel(const std::string& entry, HostKernel kernel) {
  const std::lock_guard lock(emulator_mutex);
  host_kernels[entry] = kernel;
}

void run(const Program& program, Buffers buffers, Target target, ThreadOrder order) {
  const std::lock_guard lock(emulator_mutex);
  const Program& chosen = target.variant == Variant::general ? program.general() : program;
  const Setup& setup = program.key.setup;
  auto constants = all_nan<char>(setup.constants_size);
  auto workspace = all_nan<char>(chosen.workspace_size);
  buffers.constants = constants.data();
  buffers.workspace = workspace.data();
  if (setup.program)
    run_launches(*setup.program, buffers, {target.shared_bytes, Variant::general}, order);
  run_launches(chosen, buffers, target, order);
}

}  // namespace keel::emulator
