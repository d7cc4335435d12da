// The driver contract on a real card.
#include <cuda_runtime_api.h>

#include <future>
#include <map>

#include "runtime/cuda/cuda_driver.h"
#include "tests/runtime/driver_contract.h"

namespace keel {
namespace {

void check(cudaError_t result) {
  if (result != cudaSuccess) throw DriverError(cudaGetErrorString(result));
}

class RealCard final : public TestCard {
 public:
  Driver& driver() override { return driver_; }

  Stream create_stream() override {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return {0, StreamId{reinterpret_cast<std::uintptr_t>(stream)}};
  }

  void hold(Stream stream) override {
    using Gate = std::future<void>;
    const auto wait = [](void* gate) { std::unique_ptr<Gate>(static_cast<Gate*>(gate))->wait(); };
    check(cudaLaunchHostFunc(to_cuda(stream.id), wait, new Gate(gates_[stream.id].get_future())));
  }

  void let_finish(Stream stream) override { gates_.erase(stream.id); }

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

std::unique_ptr<TestCard> make_real_card() {
  auto card = std::make_unique<RealCard>();
  if (card->driver().device_count() == 0) return nullptr;
  return card;
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Cuda, DriverContract, testing::Values(make_real_card));

}  // namespace keel
