#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ops/common/kind.h"
#include "ops/plan/kernel_spec.h"
#include "runtime/driver.h"

namespace keel {

enum class Engine { keel, cufft };

/// All that a plan depends on. Direction and scale are given at each launch instead.
struct PlanKey {
  Engine engine = Engine::cufft;
  Kind kind = Kind::c2c;
  Precision precision = Precision::float32;  ///< The working precision.
  std::vector<std::int64_t> lengths{};
  std::int64_t batch = 0;             ///< Zero for Keel's kernels, which serve any.
  std::vector<KernelSpec> kernels{};  ///< One for each launch. None for cuFFT.

  bool operator==(const PlanKey&) const = default;

  struct Hash {
    std::size_t operator()(const PlanKey& key) const;
  };
};

/// Such as "cufft r2c float32 64x64, batch 8".
std::string to_string(const PlanKey& key);

/// The device memory of one call.
struct Buffers {
  static constexpr std::size_t kMaxOperands = 10;
  /// An operator's further tensors, in the order that its planner documents.
  using Operands = std::array<const void*, kMaxOperands>;

  const void* input = nullptr;
  void* output = nullptr;
  /// As many bytes as the Program or the Plan asks for, that no other queued launch uses.
  void* workspace = nullptr;
  Operands operands{};
};

struct Program;

/// One call of a plan.
struct Launch {
  Buffers buffers{};
  const Program* program = nullptr;  ///< For Keel's kernels.
  bool inverse = false;              ///< For cuFFT.
  std::size_t subplan = 0;           ///< For cuFFT: an index into `cufft_subplans`.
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
  /// The workspace that each launch needs. Callers bring it, so that streams can share a plan.
  virtual std::size_t workspace_size() const = 0;
  virtual void launch(const Launch& launch, Stream stream) = 0;
};

}  // namespace keel
