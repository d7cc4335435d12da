// Runs a Program on the host, with the same device code, parameters, grids and tables as on a GPU.
// AddressSanitizer then finds a kernel's stray accesses.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "ops/plan/program.h"
#include "tests/support/emulated_block.h"

namespace keel::emulator {

/// Stands in for float16 and bfloat16. It has their size, and counts in 256ths.
class Short {
 public:
  Short() = default;
  explicit Short(double value)
      : count_(std::isnan(value) ? kNan : static_cast<std::int16_t>(std::lround(value * 256))) {}
  explicit operator float() const {
    return count_ == kNan ? std::numeric_limits<float>::quiet_NaN()
                          : static_cast<float>(count_) / 256;
  }

 private:
  static constexpr std::int16_t kNan = std::numeric_limits<std::int16_t>::min();
  std::int16_t count_;
};

/// Runs all the blocks of one launch. emulated_device.h makes these.
using HostKernel = void (*)(const Kernel& kernel, const void* params, unsigned blocks,
                            ThreadOrder order);

/// For a kernel that a test defines. `entry` is its `BlockKernel::entry`.
void add_host_kernel(const std::string& entry, HostKernel kernel);

/// Runs a program as its plan would on such a target, with a workspace and constants of its own.
void run(const Program& program, Buffers buffers, Target target, ThreadOrder order);

}  // namespace keel::emulator
