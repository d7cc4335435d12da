#include "runtime/simulated/simulated_driver.h"
#include "tests/support/test_card.h"

namespace keel {
namespace {

class SimulatedCard final : public TestCard {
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
  std::function<void()> end_capture(Stream stream) override {
    return [graph = driver_.end_capture(stream)] {
      for (const auto& action : graph) action();
    };
  }

 private:
  SimulatedDriver driver_;
};

}  // namespace

std::unique_ptr<TestCard> make_simulated_card() { return std::make_unique<SimulatedCard>(); }

}  // namespace keel
