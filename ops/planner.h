// Chooses an engine. Every function here is pure, so the same call on the same GPU always gets
// the same plan, and with it the same bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ops/plan.h"

namespace keel {

constexpr std::int64_t kFewestValuesToCompile = 1 << 18;
/// The most dimensions that one cuFFT plan transforms.
constexpr std::size_t kMostCufftDimensions = 3;

struct Choice {
  const char* reason = nullptr;        ///< It follows "because".
  std::optional<Schedule> schedule{};  ///< Nothing if cuFFT is to do it.
};

/// Why a GPU can run none of Keel's kernels, or null.
const char* why_no_kernels(const DeviceProperties& gpu);

/// With `force_kernels`, Keel's kernels take all that they can, however small.
Choice choose_engine(const Problem& problem, const DeviceProperties& gpu, bool force_kernels);

/// The keys of Keel's kernels for a signal operator's schedule, and for a transform's.
PlanKey plan_fused(const Schedule& schedule);
PlanKey plan_passes(const Problem& problem, const Schedule& schedule);

/// The key of a cuFFT plan for a dense batch.
PlanKey plan_dense(Kind kind, Precision precision, std::span<const std::int64_t> lengths,
                   std::int64_t batch);

/// The same as cuFFT can take it: the last three dimensions, and then the spectrum's three before
/// those, moved to the end, and so on.
std::vector<PlanKey> split_dense(const PlanKey& key);

/// What one of those stages keeps on the GPU, which neither cuFFT nor the driver reports.
std::size_t estimate_memsize(const PlanKey& key);

/// cuFFT waits for the whole GPU when it has computed the tables of Bluestein's method.
bool planning_waits_for_device(const PlanKey& key);

}  // namespace keel
