#include <cuda_runtime_api.h>

#include <dlfcn.h>

#include <future>
#include <map>

#include "runtime/cuda/cuda_driver.h"
#include "tests/support/test_card.h"

namespace keel {
namespace {

void check(cudaError_t result) {
  if (result != cudaSuccess) throw DriverError(cudaGetErrorString(result));
}

class RealCard final : public TestCard {
 public:
  Driver& driver() override { return driver_; }

  void hold(Stream stream) override {
    using Gate = std::future<void>;
    const auto wait = [](void* gate) {
      // A test that waits for the card by mistake then fails, and does not hang.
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
    const auto get_state = reinterpret_cast<decltype(&cuDevicePrimaryCtxGetState)>(
        dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuDevicePrimaryCtxGetState"));
    unsigned flags = 0;
    int active = 0;
    EXPECT_EQ(get_state(0, &flags, &active), CUDA_SUCCESS);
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

  std::function<void()> end_capture(Stream stream) override {
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(to_cuda(stream.id), &graph));
    return [graph] { check(cudaGraphDestroy(graph)); };
  }

 private:
  CudaDriver driver_;
  std::map<StreamId, std::promise<void>> gates_;
};

}  // namespace

std::unique_ptr<TestCard> make_real_card() {
  auto card = std::make_unique<RealCard>();
  if (card->driver().device_count() == 0) return nullptr;
  return card;
}

}  // namespace keel
