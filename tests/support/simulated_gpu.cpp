#include "runtime/simulated/simulated_driver.h"
#include "tests/support/test_gpu.h"

namespace keel {
namespace {

class SimulatedGpu final : public TestGpu {
 public:
  Driver& driver() override { return driver_; }
  void hold(Stream stream) override { driver_.launch(stream); }
  void let_finish(Stream stream) override { driver_.finish(stream); }
  void finish(Stream stream) override { driver_.finish(stream); }
  bool has_context() override { return driver_.has_context(0); }
  bool share_memory(Address one, Address other) override {
    return driver_.share_memory(0, {one, 1}, {other, 1});
  }
  void begin_capture(Stream stream) override { driver_.begin_capture(stream); }
  void launch(Stream stream) override { driver_.launch(stream); }
  void end_capture(Stream stream) override {
    driver_.end_capture(stream);
    driver_.instantiate_graph();
  }
  void use_green_context(bool green) override { driver_.use_green_context(0, green); }

 private:
  SimulatedDriver driver_;
};

}  // namespace

std::unique_ptr<TestGpu> make_simulated_gpu() { return std::make_unique<SimulatedGpu>(); }

}  // namespace keel
