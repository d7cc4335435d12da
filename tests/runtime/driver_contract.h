// What every Driver must do. The same tests run on the simulated card and on a real one, which
// keeps the simulation honest.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>

#include "runtime/driver.h"
#include "tests/support/gpu.h"

namespace keel {

/// A driver, and the things that a program does with device 0 behind its back.
class TestCard {
 public:
  virtual ~TestCard() = default;

  virtual Driver& driver() = 0;
  virtual Stream create_stream() = 0;
  /// Queues work that does not finish until `let_finish`.
  virtual void hold(Stream stream) = 0;
  virtual void let_finish(Stream stream) = 0;
  virtual bool share_memory(Address one, Address other) = 0;
  virtual void begin_capture(Stream stream) = 0;
  /// Gives the function that destroys the graph.
  virtual std::function<void()> end_capture(Stream stream) = 0;
};

/// Gives null where there is no such card.
using MakeCard = std::unique_ptr<TestCard> (*)();

class DriverContract : public testing::TestWithParam<MakeCard> {
 protected:
  void SetUp() override {
    if (!card) skip_without_card();
  }

  Driver& driver() { return card->driver(); }

  const std::unique_ptr<TestCard> card = GetParam()();
};

}  // namespace keel
