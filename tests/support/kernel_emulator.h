// Runs Keel's kernels on the host, from the same sources, schedules and tables as on a GPU.
//
// Between two barriers a block's threads run one after another. Running them in both orders shows
// any barrier that is missing, and AddressSanitizer finds stray accesses.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "ops/plan.h"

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

enum class ThreadOrder { rising, falling };

void run(const Launch& launch, std::size_t shared_bytes, ThreadOrder order);

}  // namespace keel::emulator
