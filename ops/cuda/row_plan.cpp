#include "ops/cuda/row_plan.h"

#include <array>
#include <limits>

#include "ops/planner.h"
#include "runtime/errors.h"
#include "runtime/units.h"

namespace keel {
namespace {

constexpr std::int64_t kMostBlocks = std::numeric_limits<int>::max();

}  // namespace

RowPlan::RowPlan(CudaDriver& driver, DeviceId device, const PlanKey& key,
                 const CompiledKernel& kernel)
    : driver_(driver),
      geometry_(row_geometry(key.kind, static_cast<int>(key.lengths.front()))),
      memsize_(estimate_memsize(key)),
      module_(driver, device) {
  const CudaDriver::Scope cuda(driver, device);
  CUmodule module = nullptr;
  cuda->check(cuda->cuModuleLoadData(&module, kernel.cubin.data()), "cuModuleLoadData");
  module_.own(module, cuda->cuModuleUnload);
  cuda->check(cuda->cuModuleGetFunction(&function_, module, kernel.name.c_str()),
              "cuModuleGetFunction");
  cuda->check(cuda->cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       geometry_.shared_bytes()),
              "cuFuncSetAttribute");
}

void RowPlan::launch(const Launch& launch, Stream stream) {
  RowArguments arguments = to_row_arguments(launch);
  std::array<void*, 1> parameters{&arguments};
  if (launch.rows > kMostBlocks * geometry_.rows_per_block) {
    throw InvalidArgument("A transform of ", launch.rows, " rows is too large. Split the batch.");
  }
  const auto blocks = static_cast<unsigned>(divide_up(launch.rows, geometry_.rows_per_block));
  const CudaDriver::Scope cuda(driver_, stream.device);
  cuda->check(cuda->cuLaunchKernel(function_, blocks, 1, 1, geometry_.threads_per_block(), 1, 1,
                                   geometry_.shared_bytes(), to_cuda(stream.id), parameters.data(),
                                   nullptr),
              "cuLaunchKernel");
}

}  // namespace keel
