#include "runtime/device_wide.h"
#include "tests/support/simulated_test.h"

namespace keel {
namespace {

class ForeignGraphsTest : public SimulatedTest {
 protected:
  void capture_announced() {
    const std::shared_ptr<void> announcement = card.foreign_graphs().announce_capture();
    EXPECT_FALSE(is_device_idle(card, 0));
    card.begin_capture(compute);
    card.end_capture(compute);
  }
};

TEST_F(ForeignGraphsTest, AnAnnouncedGraphIsNotForeignWheneverItIsInstantiated) {
  capture_announced();
  card.instantiate_graph();
  capture_announced();
  EXPECT_TRUE(is_device_idle(card, 0));
  card.instantiate_graph();
  EXPECT_TRUE(is_device_idle(card, 0));
}

TEST_F(ForeignGraphsTest, AGraphThatWasNeverInstantiatedHidesNoForeignCapture) {
  capture_announced();
  card.begin_capture(copy);
  EXPECT_FALSE(is_device_idle(card, 0));
}

TEST_F(ForeignGraphsTest, AForeignCaptureIsNotForgottenOverAnAnnouncedOne) {
  card.begin_capture(copy);
  capture_announced();
  card.instantiate_graph();
  EXPECT_FALSE(is_device_idle(card, 0));
}

TEST_F(ForeignGraphsTest, OneThatBeginsDuringAnAnnouncedCaptureIsSeenAfterIt) {
  {
    const std::shared_ptr<void> announcement = card.foreign_graphs().announce_capture();
    card.begin_capture(compute);
    card.begin_capture(copy);
    card.end_capture(compute);
  }
  EXPECT_FALSE(is_device_idle(card, 0));
}

TEST_F(ForeignGraphsTest, GraphsThatWereNeverInstantiatedDoNotAddUpToHideOne) {
  capture_announced();
  capture_announced();
  card.begin_capture(copy);
  card.end_capture(copy);
  card.instantiate_graph();
  card.begin_capture(copy);
  EXPECT_FALSE(is_device_idle(card, 0));
}

TEST(ForeignGraphsWithoutACountTest, ACaptureMayAlwaysBeUnderWay) {
  ForeignGraphs graphs([] { return std::nullopt; });
  EXPECT_FALSE(graphs.unless_capturing([] { FAIL(); }));
}

}  // namespace
}  // namespace keel
