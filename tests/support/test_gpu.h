// Lets the same tests run on the simulated GPU and on a real one, which keeps the simulation
// honest.
#pragma once

#include <gtest/gtest.h>

#include <memory>

#include "runtime/driver.h"
#include "tests/support/gpu.h"

namespace keel {

/// A driver, and the things that a program does with device 0 behind its back.
class TestGpu {
 public:
  virtual ~TestGpu() = default;

  virtual Driver& driver() = 0;
  Stream create_stream() { return driver().create_stream(0); }
  /// Queues work that does not finish until `let_finish`. One stream can be held at a time.
  virtual void hold(Stream stream) = 0;
  virtual void let_finish(Stream stream) = 0;
  /// The same, and waits for that.
  virtual void finish(Stream stream) = 0;
  virtual bool has_context() = 0;
  virtual bool share_memory(Address one, Address other) = 0;
  virtual void begin_capture(Stream stream) = 0;
  /// Queues some work, or captures one node.
  virtual void launch(Stream stream) = 0;
  /// Instantiates the graph, and destroys it. Throws if the capture was broken.
  virtual void end_capture(Stream stream) = 0;
  /// Makes a green context of device 0 current, or the primary one again.
  virtual void use_green_context(bool green) = 0;
};

std::unique_ptr<TestGpu> make_simulated_gpu();
/// Null where there is none.
std::unique_ptr<TestGpu> make_real_gpu();

class OnEachGpu : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    if (!gpu) skip_without_gpu();
  }

  Driver& driver() { return gpu->driver(); }

  const std::unique_ptr<TestGpu> gpu = GetParam() ? make_real_gpu() : make_simulated_gpu();
};

}  // namespace keel

#define KEEL_ON_EACH_GPU(Suite)                                       \
  INSTANTIATE_TEST_SUITE_P(Simulated, Suite, testing::Values(false)); \
  INSTANTIATE_TEST_SUITE_P(Cuda, Suite, testing::Values(true))
