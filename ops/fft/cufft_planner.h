// What can be known of a cuFFT plan without cuFFT.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ops/fft/problem.h"
#include "ops/plan/plan.h"

namespace keel {

/// The key of a cuFFT plan for a dense batch.
PlanKey cufft_key(Kind kind, Precision precision, std::span<const std::int64_t> lengths,
                  std::int64_t batch);

/// The plan that does a C2C or an R2C where it lies, if its transforms are evenly spaced parts
/// of a larger array, and nothing has to be padded, cropped or converted.
std::optional<PlanKey> strided_cufft_key(const Problem& problem, bool computes_in_half = false);

/// One key for calls that follow each other. Only the first may be an R2C, and the last a C2R.
PlanKey join_cufft_keys(std::vector<PlanKey> subplans);

/// The keys that were joined, or else this one.
std::span<const PlanKey> cufft_subplans(const PlanKey& key);

/// The bytes of all the spectra that a subplan reads or writes.
std::size_t spectrum_bytes(const PlanKey& key);

/// What one subplan keeps on the GPU, which neither cuFFT nor the driver reports.
std::size_t estimate_memsize(const PlanKey& key);

/// cuFFT waits for the whole GPU when it has computed the tables of Bluestein's algorithm.
bool planning_waits_for_device(const PlanKey& key);

}  // namespace keel
