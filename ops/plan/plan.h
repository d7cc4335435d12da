#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ops/common/kind.h"
#include "ops/plan/kernel_spec.h"
#include "runtime/driver.h"

namespace keel {

enum class Engine { keel, cufft };

struct Program;

/// Makes constants that are too large to compute on the host, once for each plan.
struct Setup {
  std::shared_ptr<const Program> program;  ///< It writes `Buffer::constants`, with general kernels.
  std::size_t constants_size = 0;
  std::vector<std::int64_t> lengths{};  ///< In order. With the key's kernels, they decide the rest.

  bool operator==(const Setup& other) const { return lengths == other.lengths; }
};

/// The most dimensions that one cuFFT plan transforms.
constexpr std::size_t kMaxCufftDimensions = 3;

/// Where cuFFT finds transforms that are not dense, in elements.
struct LineStrides {
  std::int64_t stride;    ///< From one point to the next.
  std::int64_t distance;  ///< From one transform to the next.
  /// The sizes of the array that one transform lies in: one for each length, and then zeros.
  std::array<long long, kMaxCufftDimensions> embedding{};

  bool operator==(const LineStrides&) const = default;
};

/// All that a plan depends on. Direction and scale are given at each launch instead.
struct PlanKey {
  Engine engine = Engine::cufft;
  Kind kind = Kind::c2c;
  Precision precision = Precision::float32;  ///< The working precision.
  std::vector<std::int64_t> lengths{};
  std::int64_t batch = 0;                     ///< Zero for Keel's kernels, which serve any.
  std::vector<KernelSpec> kernels{};          ///< One for each launch of Keel's.
  std::vector<KernelSpec> general_kernels{};  ///< Those of `Program::by_passes`, if any.
  Setup setup{};
  /// For cuFFT: the input's and the output's.
  std::optional<std::array<LineStrides, 2>> strides{};
  /// For a transform that takes several calls of cuFFT's: the key of each, in order.
  std::vector<PlanKey> subplans{};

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
  void* constants = nullptr;  ///< The plan sets this. See Setup.
};

/// One call of a plan.
struct Launch {
  Buffers buffers{};
  const Program* program = nullptr;  ///< For Keel's kernels.
  std::size_t bytes = 0;             ///< Of the input and the output.
  bool needs_specialized = false;    ///< It waits for specialized kernels.
  bool inverse = false;              ///< For cuFFT.
  std::size_t subplan = 0;           ///< For cuFFT: an index into `cufft_subplans`.
  bool preserves_input = false;      ///< For cuFFT's C2R, which then works on a copy.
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
  /// Chooses how `launch` will run, and returns the workspace that this needs. The plan never needs
  /// more for it later.
  virtual std::size_t prepare(const Launch& /*launch*/, Stream /*stream*/) {
    return workspace_size();
  }
  /// The compiling that `specialize` would wait for. The result uses nothing of the plan's, so it
  /// may be called while another thread launches.
  virtual std::function<void()> compilation() {
    return [] {};
  }
  /// Waits until it is as fast as it will get, for the compiler and for the GPU.
  virtual void specialize() {}
  virtual void launch(const Launch& launch, Stream stream) = 0;
};

}  // namespace keel
