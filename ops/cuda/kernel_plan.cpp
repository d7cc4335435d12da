#include "ops/cuda/kernel_plan.h"

#include <algorithm>
#include <array>

#include "ops/passes/pass_arguments.h"
#include "ops/passes/tables.h"
#include "ops/planner.h"

namespace keel {
namespace {

/// Two fifths of the blocks that run at once, unless the cache would drop so much before it is
/// used.
unsigned prefetch_distance(const Pass& pass, const DeviceProperties& gpu) {
  const std::size_t block_bytes =
      std::size_t{pass.lanes()} * pass.shape.lane_values() * complex_size(pass.shape.precision());
  const std::size_t running = std::size_t{pass.resident_blocks} * gpu.multiprocessors;
  return static_cast<unsigned>(std::min(running * 2 / 5, gpu.l2_cache / 5 / block_bytes));
}

}  // namespace

KernelPlan::Kernel::Kernel(KernelPlan& plan, DeviceId device, Pass designed,
                           const CompiledKernel& compiled)
    : pass(std::move(designed)),
      module(plan.driver_, device),
      tables(plan.storage_, pass.table_values * complex_size(plan.precision_),
             {Storage::Context::Kind::gpu, {device}}) {
  const CudaDriver::Scope cuda(plan.driver_, device);
  CUmodule loaded = nullptr;
  cuda->check(cuda->cuModuleLoadData(&loaded, compiled.cubin.data()), "cuModuleLoadData");
  module.own(loaded, cuda->cuModuleUnload);
  cuda->check(cuda->cuModuleGetFunction(&function, loaded, compiled.name.c_str()),
              "cuModuleGetFunction");
  cuda->check(cuda->cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       static_cast<int>(shared_bytes())),
              "cuFuncSetAttribute");
}

unsigned KernelPlan::Kernel::shared_bytes() const {
  return static_cast<unsigned>(pass.shared_values * complex_size(pass.shape.precision()));
}

KernelPlan::KernelPlan(CudaDriver& driver, DeviceId device, const PlanKey& key,
                       const KernelCompiler& compiler)
    : driver_(driver),
      precision_(key.precision),
      least_memsize_(estimate_memsize(key)),
      storage_({}, {}, Storage::Backend::of(driver)) {
  const DeviceProperties gpu = driver.properties(device);
  for (const PassShape& shape : key.passes) {
    if (kernels_.empty() || kernels_.back().pass.shape != shape) {
      const Pass pass(shape, gpu.shared_memory_per_block);
      Kernel& kernel =
          kernels_.emplace_back(*this, device, pass, compiler.compile(pass, gpu.architecture));
      kernel.blocks_ahead = prefetch_distance(pass, gpu);
      kernel.running_blocks = pass.resident_blocks * gpu.multiprocessors;
    }
    passes_.push_back(&kernels_.back());
  }
  precision_ == Precision::float64 ? load_tables<double>(device) : load_tables<float>(device);
}

/// On a stream of its own, which waits for no other and which no capture can see.
template <typename Real>
void KernelPlan::load_tables(DeviceId device) {
  const CudaDriver::Scope cuda(driver_, device);
  CudaDriver::Handle<CUstream> stream(driver_, device);
  CUstream created = nullptr;
  cuda->check(cuda->cuStreamCreate(&created, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
  stream.own(created, cuda->cuStreamDestroy);
  for (Kernel& kernel : kernels_) {
    if (kernel.tables.size() == 0) continue;
    const std::vector<Complex<Real>> values = make_tables<Real>(kernel.pass);
    cuda->check(cuda->cuMemcpyHtoDAsync(reinterpret_cast<Address>(kernel.tables.mutable_data()),
                                        values.data(), kernel.tables.size(), created),
                "cuMemcpyHtoDAsync");
    cuda->check(cuda->cuStreamSynchronize(created), "cuStreamSynchronize");
  }
}

std::size_t KernelPlan::memsize() const {
  constexpr std::size_t kCodeBytes = 32_KiB;
  std::size_t size = 0;
  for (const Kernel& kernel : kernels_) size += kCodeBytes + kernel.tables.size();
  return std::max(size, least_memsize_);
}

void KernelPlan::launch(const Launch& launch, Stream stream) {
  precision_ == Precision::float64 ? launch_passes<double>(launch, stream)
                                   : launch_passes<float>(launch, stream);
}

template <typename Real>
void KernelPlan::launch_passes(const Launch& launch, Stream stream) {
  const CudaDriver::StreamScope cuda(driver_, stream);
  for (std::size_t i = 0; i < passes_.size(); ++i) {
    const Kernel& kernel = *passes_[i];
    Addressing addressing = addressing_of(launch, i);
    addressing.blocks_ahead = kernel.blocks_ahead;
    Gains<Real> gains = gains_of<Real>(launch, i);
    const void* tables = kernel.tables.data();
    std::array<void*, 3> parameters{&addressing, &gains, static_cast<void*>(&tables)};
    const unsigned blocks = share_among_blocks(addressing, kernel.pass, kernel.running_blocks);
    cuda->check(
        cuda->cuLaunchKernel(kernel.function, blocks, 1, 1, kernel.pass.threads, 1, 1,
                             kernel.shared_bytes(), cuda.stream(), parameters.data(), nullptr),
        "cuLaunchKernel");
  }
}

}  // namespace keel
