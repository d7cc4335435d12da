#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "runtime/event_manager.h"
#include "runtime/simulated/simulated_driver.h"

namespace keel {

/// A simulated GPU with two streams, and an event manager that polls only when told to. The test
/// fails if the GPU saw any misuse.
class SimulatedTest : public testing::Test {
 protected:
  using Call = SimulatedDriver::Call;
  using Failure = SimulatedDriver::Failure;

  explicit SimulatedTest(SimulatedGpus gpus = {}) : gpu(gpus) {}
  void TearDown() override { EXPECT_EQ(gpu.misuses(), std::vector<std::string>()); }

  SimulatedDriver gpu;
  const Stream compute = gpu.create_stream();
  const Stream copy = gpu.create_stream();
  EventManager events{gpu, 0, Log(), EventManager::Polling::manual};
};

}  // namespace keel
