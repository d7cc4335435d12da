#include "plugin/operators/stft/window_check.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "plugin/compat/torch_errors.h"
#include "plugin/operators/common/gpu_launch.h"
#include "plugin/state/process_state.h"

namespace keel {
namespace {

constexpr double kMinEnvelope = 1e-11;  // As in torch.istft.

/// The smallest magnitude of the overlapped squared windows, over the samples that the result takes
/// from frames. It is NaN if any is, as in PyTorch. The time is linear in the length of a frame.
template <typename Value>
double min_envelope(const ShortTime& call, const at::Tensor& window) {
  const at::Tensor dense = window.to(c10::CppTypeToScalarType<Value>::value).contiguous();
  const Value* const values = dense.const_data_ptr<Value>();
  const std::int64_t length = call.length;
  const std::int64_t hop = call.hop;

  // The envelope of endless frames that start at sample 0. From `length` on it repeats each hop.
  std::vector<Value> sums(std::max(length, hop));
  const std::int64_t left = (length - call.window_length) / 2;
  for (std::int64_t i = 0; i < call.window_length; ++i) sums[left + i] = values[i] * values[i];
  // That of endless frames whose last starts at sample 0.
  std::vector<Value> ending = sums;
  for (std::int64_t i = length - 1; i >= hop; --i) ending[i - hop] += ending[i];
  for (std::int64_t i = hop; i < length; ++i) sums[i] += sums[i - hop];
  const std::int64_t last_period = std::ssize(sums) - hop;
  const auto endless = [&](std::int64_t sample) {
    if (sample < 0) return Value(0);
    return sums[sample < length ? sample : last_period + (sample - last_period) % hop];
  };

  // The frames that the call lacks are the same endless ones, from this sample on.
  const std::int64_t first_missing = call.frames.expect_int() * hop;
  const std::int64_t end =
      std::min(call.before + call.samples.expect_int(), call.span().expect_int());
  const std::int64_t first_repeat = std::max(call.before, last_period) + hop;
  double minimum = std::numeric_limits<double>::infinity();
  for (std::int64_t sample = call.before; sample < end; ++sample) {
    if (sample >= first_repeat && sample < first_missing) {
      sample = first_missing - 1;
      continue;
    }
    // The difference would lose a small weight at the end beside large ones.
    const bool is_in_tail = sample >= first_missing && sample + hop >= length;
    const double weight = std::abs(is_in_tail ? ending[sample - first_missing + hop]
                                              : endless(sample) - endless(sample - first_missing));
    if (std::isnan(weight)) return weight;
    minimum = std::min(minimum, weight);
  }
  return minimum;
}

}  // namespace

WindowCheck::WindowCheck(const ShortTime& call, const at::Tensor& window) : call_(call) {
  if (!window.defined()) {
    window_ = at::ones({call.window_length}, at::kDouble);
  } else if (!window.is_cuda()) {
    window_ = window;
  } else if (!is_capturing(window.device())) {
    window_ = window.resolve_conj().resolve_neg().contiguous();
    ProcessState& runtime = ProcessState::instance();
    const Stream stream = runtime.services().torch_cuda().current_stream(window.get_device());
    ready_ = with_torch_errors([&] { return runtime.device(stream.device).events.mark(stream); });
  }
}

at::Tensor WindowCheck::window_on_host() const {
  if (!ready_) return window_;
  at::Tensor copy = at::empty(window_.sizes(), window_.scalar_type());
  const c10::DeviceIndex device = window_.get_device();
  ProcessState& runtime = ProcessState::instance();
  with_torch_errors([&] {
    runtime.driver().wait_for_event(device, *ready_->event);
    runtime.driver().read({static_cast<std::byte*>(copy.mutable_data_ptr()), copy.nbytes()},
                          reinterpret_cast<Address>(window_.const_data_ptr()),
                          runtime.device(device).read_stream());
  });
  return copy;
}

void WindowCheck::finish() const {
  if (!window_.defined()) return;
  const at::Tensor window = window_on_host();
  const double minimum = window.is_complex() ? min_envelope<c10::complex<double>>(call_, window)
                                             : min_envelope<double>(call_, window);
  TORCH_CHECK(std::isnan(minimum) || minimum >= kMinEnvelope,
              "istft: window overlap add min: ", minimum, " is below ", kMinEnvelope,
              ", so some samples cannot be recovered. Use a shorter hop_length, center=True, or a "
              "window that is not zero at its ends.");
}

}  // namespace keel
