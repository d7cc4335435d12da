#include "runtime/device_wide.h"
#include "tests/support/simulated_test.h"

namespace keel {
namespace {

class ForeignGraphsTest : public SimulatedTest {
 protected:
  void capture_announced() {
    const std::shared_ptr<void> announcement = gpu.foreign_graphs().announce_capture();
    EXPECT_FALSE(is_device_idle(gpu, 0));
    gpu.begin_capture(compute);
    gpu.end_capture(compute);
  }
};

TEST_F(ForeignGraphsTest, AnAnnouncedGraphIsNotForeignWheneverItIsInstantiated) {
  capture_announced();
  gpu.instantiate_graph();
  capture_announced();
  EXPECT_TRUE(is_device_idle(gpu, 0));
  gpu.instantiate_graph();
  EXPECT_TRUE(is_device_idle(gpu, 0));
}

TEST_F(ForeignGraphsTest, AGraphThatWasNeverInstantiatedHidesNoForeignCapture) {
  capture_announced();
  gpu.begin_capture(copy);
  EXPECT_FALSE(is_device_idle(gpu, 0));
}

TEST_F(ForeignGraphsTest, AForeignCaptureIsNotForgottenOverAnAnnouncedOne) {
  gpu.begin_capture(copy);
  capture_announced();
  gpu.instantiate_graph();
  EXPECT_FALSE(is_device_idle(gpu, 0));
}

TEST_F(ForeignGraphsTest, OneThatBeginsDuringAnAnnouncedCaptureIsSeenAfterIt) {
  {
    const std::shared_ptr<void> announcement = gpu.foreign_graphs().announce_capture();
    gpu.begin_capture(compute);
    gpu.begin_capture(copy);
    gpu.end_capture(compute);
  }
  EXPECT_FALSE(is_device_idle(gpu, 0));
}

TEST_F(ForeignGraphsTest, GraphsThatWereNeverInstantiatedDoNotAddUpToHideOne) {
  capture_announced();
  capture_announced();
  gpu.begin_capture(copy);
  gpu.end_capture(copy);
  gpu.instantiate_graph();
  gpu.begin_capture(copy);
  EXPECT_FALSE(is_device_idle(gpu, 0));
}

TEST(ForeignGraphsWithoutACountTest, ACaptureMayAlwaysBeUnderWay) {
  ForeignGraphs graphs([] { return std::nullopt; });
  EXPECT_FALSE(graphs.unless_capturing([] { FAIL(); }));
}

}  // namespace
}  // namespace keel
