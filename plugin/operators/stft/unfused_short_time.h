// The short-time operators as compositions of others. These define them, and serve the CPU, the
// lengths that no block holds, and the derivatives that are not fused.
#pragma once

#include "plugin/operators/stft/short_time.h"

namespace keel {

at::Tensor unfused_short_time(const ShortTime& call, const at::Tensor& input,
                              const at::Tensor& window, const at::Tensor& gradient);

/// The window, padded to the length of a frame, in the working precision, on the device of `like`.
at::Tensor whole_window(const ShortTime& call, const at::Tensor& window, const at::Tensor& like);

/// The sum of the squares of a whole window, over all that the frames span.
at::Tensor envelope(const ShortTime& call, const at::Tensor& window);
/// A signal divided by its window envelope, in the working precision.
at::Tensor normalized(const ShortTime& call, const at::Tensor& signal, const at::Tensor& window);

/// The adjoint of padding: adds what lay in the margins to the samples that they were copies of.
void fold_margins(PadMode mode, const at::Tensor& signal, const at::Tensor& early,
                  const at::Tensor& late);

}  // namespace keel
