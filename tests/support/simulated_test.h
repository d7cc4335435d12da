#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "runtime/event_manager.h"
#include "runtime/simulated/simulated_driver.h"

namespace keel {

/// A simulated card with two streams, and an event manager that polls only when told to. The test
/// fails if the card saw any misuse.
class SimulatedTest : public testing::Test {
 protected:
  using Call = SimulatedDriver::Call;
  using Failure = SimulatedDriver::Failure;

  explicit SimulatedTest(SimulatedCards cards = {}) : card(cards) {}
  void TearDown() override { EXPECT_EQ(card.misuses(), std::vector<std::string>()); }

  SimulatedDriver card;
  const Stream compute = card.create_stream();
  const Stream copy = card.create_stream();
  EventManager events{card, 0, Log(), EventManager::Polling::manual};
};

}  // namespace keel
