// Chooses an engine. Every function here is pure, so the same call on the same card always gets
// the same plan, and with it the same bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ops/plan.h"

namespace keel {

constexpr std::int64_t kShortestRow = 16;
constexpr std::int64_t kLongestRow = 8192;
/// The most dimensions that one cuFFT plan transforms.
constexpr std::size_t kMostCufftDimensions = 3;

/// The key of Keel's kernel for contiguous rows of this length, if the card can run one.
std::optional<PlanKey> plan_rows(Kind kind, Precision precision, std::int64_t length,
                                 const DeviceProperties& card);

/// The key of a cuFFT plan for a dense batch.
PlanKey plan_dense(Kind kind, Precision precision, std::span<const std::int64_t> lengths,
                   std::int64_t batch);

/// The same as cuFFT can take it: the last three dimensions, and then the spectrum's three before
/// those, moved to the end, and so on.
std::vector<PlanKey> split_dense(const PlanKey& key);

/// What one stage keeps on the card, which neither cuFFT nor the driver reports. It errs on the
/// high side for Keel's kernels, which are code alone, so that plans of both engines compare by
/// length.
std::size_t estimate_memsize(const PlanKey& key);

}  // namespace keel
