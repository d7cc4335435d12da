#include "ops/plan/load_gate.h"

#include "tests/support/simulated_test.h"

namespace keel {
namespace {

class LoadGateTest : public SimulatedTest {
 protected:
  bool is_open() { return gate.is_open(compute, gpu.is_capturing(compute)); }

  LoadGate gate{gpu, 0};
};

TEST_F(LoadGateTest, ItOpensOnlyWhenEveryStreamIsIdle) {
  gpu.stall(copy);
  EXPECT_FALSE(is_open());
  gpu.finish(copy);
  EXPECT_TRUE(is_open());
}

TEST_F(LoadGateTest, WorkThatNeverEndsKeepsItShutHoweverLongThatTakes) {
  gpu.stall(copy);
  EXPECT_FALSE(is_open());
  gpu.pass_time(100 * LoadGate::kPatience);
  EXPECT_FALSE(is_open());
}

TEST_F(LoadGateTest, AGpuThatIsAlwaysBusyButMovesOnOpensItInTheEnd) {
  const auto step = [&] {
    gpu.finish(compute);
    gpu.stall(compute);
    return is_open();
  };
  for (int probe = 0; probe < LoadGate::kMinProbes; ++probe) {
    EXPECT_FALSE(step());
    gpu.pass_time(LoadGate::kPatience);
  }
  EXPECT_TRUE(step());
}

TEST_F(LoadGateTest, InACaptureItOpensOnlyAfterAWarmUpThatHasFinished) {
  const auto is_open_in_a_capture = [&] { return gate.is_open(compute, /*is_capturing=*/true); };
  EXPECT_FALSE(is_open_in_a_capture());
  gpu.stall(compute);
  gate.note_launch(compute);
  EXPECT_FALSE(is_open_in_a_capture());
  gpu.finish(compute);
  gpu.begin_capture(compute);
  EXPECT_TRUE(is_open());
  gpu.end_capture(compute);
}

}  // namespace
}  // namespace keel
