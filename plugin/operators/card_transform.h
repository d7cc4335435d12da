// What the operators need from a card. A build without CUDA has no_card_transform.cpp instead.
#pragma once

#include "plugin/operators/kernel_site.h"
#include "plugin/operators/output_layout.h"
#include "plugin/operators/transform.h"

namespace keel {

/// These two are below the dispatcher: their tensors are plain ones, on the same card.
at::Tensor transform_on_card(const at::Tensor& input, const Transform& transform,
                             const OutputLayout& layout);
/// `output` has the result's sizes and type. It may have any strides, and overlap the input.
void transform_on_card_into(const at::Tensor& input, const Transform& transform,
                            const at::Tensor& output);

/// The passes that Keel's kernels would make, or 0 if cuFFT would get the transform.
std::size_t kernel_passes_on_gpu(const at::Tensor& input, const Transform& transform);

KernelSite card_site(c10::Device card);
/// Queues the plan on the current stream of the tensors' card.
void launch_on_card(const PlanKey& key, const Launch& launch, const at::Tensor& input,
                    const at::Tensor& output);
/// Whether the card's current stream is.
bool is_capturing(c10::Device card);

/// For tests: Keel's kernels take all that they can, however small.
void force_kernels(bool enabled);

}  // namespace keel
