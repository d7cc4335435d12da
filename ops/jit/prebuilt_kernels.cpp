#include "ops/jit/prebuilt_kernels.h"

#include <algorithm>
#include <deque>

namespace keel {
namespace {

CUfunction function_in(const CudaDriver::Scope& cuda, CUmodule module, const std::string& name,
                       std::size_t shared_bytes) {
  CUfunction function = nullptr;
  cuda->check(cuda->cuModuleGetFunction(&function, module, name.c_str()), "cuModuleGetFunction");
  int static_bytes = 0;
  cuda->check(
      cuda->cuFuncGetAttribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function),
      "cuFuncGetAttribute");
  cuda->check(cuda->cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       static_cast<int>(shared_bytes) - static_bytes),
              "cuFuncSetAttribute");
  return function;
}

}  // namespace

CUfunction PrebuiltKernels::find(DeviceId device, const KernelSource& source) {
  const Functions& all = functions(device);
  const auto found = all.find(PrebuiltModule::id_of(source));
  return found == all.end() ? nullptr : found->second;
}

const PrebuiltKernels::Functions& PrebuiltKernels::functions(DeviceId device) {
  std::unique_lock lock(mutex_);
  Loaded& loaded = devices_[device];
  lock.unlock();
  std::call_once(loaded.once, [&] {
    const DeviceProperties gpu = driver_.properties(device);
    int best = 0;
    for (const EmbeddedModule& each : modules_) {
      if (each.runs_on(gpu.architecture)) best = std::max(best, each.architecture);
    }
    const CudaDriver::Scope cuda(driver_, device);
    std::deque<CudaDriver::Handle<CUmodule>> handles;  // Unloads them if one finds no memory.
    for (const EmbeddedModule& each : modules_) {
      if (each.architecture != best) continue;
      const PrebuiltModule prebuilt = PrebuiltModule::unpack(each.bytes);
      CUmodule module = nullptr;
      cuda->check(cuda->cuModuleLoadData(&module, prebuilt.cubin.data()), "cuModuleLoadData");
      handles.emplace_back(driver_, device).own(module, cuda->cuModuleUnload);
      for (const auto& [id, name] : prebuilt.names) {
        loaded.functions[id] = function_in(cuda, module, name, gpu.shared_memory_per_block);
      }
    }
    for (auto& handle : handles) handle.own(nullptr, nullptr);
  });
  return loaded.functions;
}

}  // namespace keel
