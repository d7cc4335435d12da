#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ops/passes/schedule.h"
#include "runtime/driver.h"

namespace keel {

enum class Engine { keel, cufft };

/// All that a plan depends on. Direction and scale are given at each launch instead.
struct PlanKey {
  Engine engine = Engine::cufft;
  Kind kind = Kind::complex_to_complex;
  Precision precision = Precision::float32;  ///< That it is computed in.
  std::vector<std::int64_t> lengths;
  std::int64_t batch = 0;           ///< Zero for Keel's kernels, which serve any.
  std::vector<PassShape> passes{};  ///< None for cuFFT.

  bool operator==(const PlanKey&) const = default;

  struct Hash {
    std::size_t operator()(const PlanKey& key) const;
  };
};

/// Such as "cufft real_to_half float32 64x64, batch 8".
std::string to_string(const PlanKey& key);

/// What a launch of a signal operator has besides. See Cutting and Gains.
struct Extras {
  const void* window = nullptr;
  const void* factors = nullptr;  ///< A convolution's taps, or a spectrogram's gradient.
  void* margins = nullptr;
  double power = 2;
  double eps = 0;
  double input_edge = 1;
  double output_edge = 1;
};

/// One call's data. Keel's kernels apply all of it.
///
/// cuFFT reads only the first five members: it takes dense, whole, unscaled transforms on pointers
/// aligned as complex values. Its real_to_half goes forward only. Its half_to_real goes backward
/// only, needs a truly Hermitian input, and overwrites it.
struct Launch {
  const void* input = nullptr;
  void* output = nullptr;
  /// The plan's `work_size()` bytes, or the schedule's, that no other queued launch uses.
  void* work = nullptr;
  bool inverse = false;
  std::size_t stage = 0;  ///< Of those that `split_dense` gives.

  const Schedule* schedule = nullptr;
  double scale = 1;
  /// A further factor on the bins of a half spectrum other than its first and last.
  double interior_gain = 1;
  Extras extras{};
};

/// A transform that is ready to be queued, by one thread at a time. It must outlive its queued
/// work; SharedPlan sees to both.
class Plan {
 public:
  Plan() = default;
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  virtual ~Plan() = default;

  /// The device bytes that it keeps, with an estimate of those that CUDA hides. Never zero.
  virtual std::size_t memsize() const = 0;
  /// The scratch bytes that each launch needs. Callers bring them, so streams can share a plan.
  virtual std::size_t work_size() const = 0;
  virtual void launch(const Launch& launch, Stream stream) = 0;
};

}  // namespace keel
