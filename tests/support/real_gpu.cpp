#include <cuda_runtime_api.h>

#include <dlfcn.h>

#include <future>
#include <map>

#include "runtime/cuda/cuda_driver.h"
#include "tests/support/test_gpu.h"

#define KEEL_CALL(name, ...)                                                                     \
  EXPECT_EQ(reinterpret_cast<decltype(&::name)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))( \
                __VA_ARGS__),                                                                    \
            CUDA_SUCCESS)

namespace keel {
namespace {

void check(cudaError_t result) {
  if (result != cudaSuccess) throw DriverError(cudaGetErrorString(result));
}

class RealGpu final : public TestGpu {
 public:
  Driver& driver() override { return driver_; }

  void hold(Stream stream) override {
    using Gate = std::future<void>;
    const auto wait = [](void* gate) {
      // A test that waits for the GPU by mistake then fails, and does not hang.
      std::unique_ptr<Gate>(static_cast<Gate*>(gate))->wait_for(std::chrono::seconds(20));
    };
    check(cudaLaunchHostFunc(to_cuda(stream.id), wait, new Gate(gates_[stream.id].get_future())));
  }

  void let_finish(Stream stream) override { gates_.erase(stream.id); }

  void finish(Stream stream) override {
    let_finish(stream);
    check(cudaStreamSynchronize(to_cuda(stream.id)));
  }

  bool has_context() override {
    unsigned flags = 0;
    int active = 0;
    KEEL_CALL(cuDevicePrimaryCtxGetState, 0, &flags, &active);
    return active != 0;
  }

  bool share_memory(Address one, Address other) override {
    check(cudaMemset(reinterpret_cast<void*>(other), 0, 1));
    check(cudaMemset(reinterpret_cast<void*>(one), 1, 1));
    char seen = 0;
    check(cudaMemcpy(&seen, reinterpret_cast<void*>(other), 1, cudaMemcpyDeviceToHost));
    return seen == 1;
  }

  void begin_capture(Stream stream) override {
    check(cudaStreamBeginCapture(to_cuda(stream.id), cudaStreamCaptureModeGlobal));
  }

  void launch(Stream stream) override {
    check(cudaLaunchHostFunc(
        to_cuda(stream.id), [](void*) {}, nullptr));
  }

  void end_capture(Stream stream) override {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t instance = nullptr;
    check(cudaStreamEndCapture(to_cuda(stream.id), &graph));
    check(cudaGraphInstantiateWithFlags(&instance, graph, 0));
    check(cudaGraphExecDestroy(instance));
    check(cudaGraphDestroy(graph));
  }

  void use_green_context(bool green) override {
    if (green && green_ == nullptr) {
      driver_.attach_thread(0);
      CUdevResource all{};
      CUdevResourceDesc description = nullptr;
      CUgreenCtx made = nullptr;
      KEEL_CALL(cuDeviceGetDevResource, 0, &all, CU_DEV_RESOURCE_TYPE_SM);
      KEEL_CALL(cuDevResourceGenerateDesc, &description, &all, 1);
      KEEL_CALL(cuGreenCtxCreate, &made, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
      KEEL_CALL(cuCtxFromGreenCtx, &green_, made);
    }
    KEEL_CALL(cuCtxSetCurrent, green ? green_ : nullptr);
    driver_.attach_thread(0);
  }

 private:
  CudaDriver driver_;
  CUcontext green_ = nullptr;
  std::map<StreamId, std::promise<void>> gates_;
};

}  // namespace

std::unique_ptr<TestGpu> make_real_gpu() {
  auto gpu = std::make_unique<RealGpu>();
  if (gpu->driver().device_count() == 0) return nullptr;
  return gpu;
}

}  // namespace keel
