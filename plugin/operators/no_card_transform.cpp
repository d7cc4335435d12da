#include <atomic>

#include "plugin/operators/card_transform.h"

namespace keel {

void transform_on_card_into(const at::Tensor& /*input*/, const Transform& /*transform*/,
                            const at::Tensor& /*output*/) {
  TORCH_CHECK(false, "Keel was built without CUDA, so it cannot transform a CUDA tensor.");
}

bool override_torch_fft(bool enabled) {
  static std::atomic<bool> is_on = false;
  return is_on.exchange(enabled);
}

void force_kernels(bool /*enabled*/) {}

}  // namespace keel
