// The general case. Copies bring a transform of any layout down to the plain, dense ones that cuFFT
// and ATen's CPU transforms do; each copy is skipped where the data already fits.
#pragma once

#include <functional>

#include "plugin/operators/output_layout.h"
#include "plugin/operators/transform.h"

namespace keel {

/// Transforms the last one to three dimensions of a contiguous tensor, unscaled, within the limits
/// that `Launch` lists for cuFFT. The kind is complex_to_complex or one-sided, and the stages are
/// those of `split_dense`.
using DenseEngine = std::function<at::Tensor(
    const at::Tensor& input, Kind kind, c10::IntArrayRef lengths, bool inverse, std::size_t stage)>;
/// Gives the engine for all the stages of one transform, of any number of last dimensions.
using MakeEngine = DenseEngine (*)(const at::Tensor& input, Kind kind, c10::IntArrayRef lengths);

at::Tensor staged_transform(const at::Tensor& input, const Transform& transform,
                            const OutputLayout& layout, MakeEngine make_engine);

/// The passes over memory that this would make, counting the engine's as one for each dimension.
std::size_t staged_passes(const at::Tensor& input, const Transform& transform,
                          const OutputLayout& layout);

}  // namespace keel
