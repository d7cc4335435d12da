#include "plugin/operators/stft/unfused_short_time.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/real.h>
#include <ATen/ops/unfold_backward.h>
#include <ATen/ops/where.h>

#include <limits>

#include "plugin/operators/common/result_dtypes.h"

namespace keel {
namespace {

/// The zeros after the signal. It is negative where the frames end before the signal does.
c10::SymInt zeros_after(const ShortTime& call) { return call.span() - call.before - call.samples; }

/// Not by ATen's pad, whose gradient adds with atomics.
at::Tensor padded(const ShortTime& call, const at::Tensor& signal) {
  if (call.padding == PadMode::constant) {
    return at::constant_pad_nd_symint(signal, {call.before, zeros_after(call)});
  }
  const auto margin_at = [&](c10::SymInt start) {
    return signal.narrow_symint(-1, std::move(start), call.before);
  };
  if (call.padding == PadMode::reflect) {
    return at::cat(
        {margin_at(1).flip(-1), signal, margin_at(call.samples - 1 - call.before).flip(-1)}, -1);
  }
  if (call.padding == PadMode::circular)
    return at::cat({margin_at(call.samples - call.before), signal, margin_at(0)}, -1);
  c10::SymDimVector sizes(signal.sym_sizes().begin(), signal.sym_sizes().end());
  sizes.back() = call.before;
  return at::cat({signal.narrow(-1, 0, 1).expand_symint(sizes), signal,
                  signal.narrow(-1, -1, 1).expand_symint(sizes)},
                 -1);
}

/// From all that the frames span to the signal's own samples, with `beyond` where no frame is.
at::Tensor cropped(const ShortTime& call, const at::Tensor& span, double beyond) {
  return at::constant_pad_nd_symint(span, {-call.before, -zeros_after(call)}, beyond);
}

at::Tensor overlap_added(const ShortTime& call, const at::Tensor& frames) {
  c10::SymDimVector sizes(frames.sym_sizes().begin(), frames.sym_sizes().end() - 1);
  sizes.back() = call.span();
  return at::unfold_backward_symint(frames, sizes, frames.dim() - 2, call.length, call.hop);
}

at::Tensor analysed(const ShortTime& call, const at::Tensor& signal, const at::Tensor& window) {
  const at::Tensor frames =
      padded(call, in_working_dtype(signal)).unfold(-1, call.length, call.hop);
  return call.transform(signal.dim())(frames.mul(whole_window(call, window, signal)));
}

at::Tensor synthesised(const ShortTime& call, const at::Tensor& spectra, const at::Tensor& window) {
  const at::Tensor frames = call.transform(spectra.dim() - 1)(spectra);
  const at::Tensor sums = overlap_added(call, frames.mul(whole_window(call, window, spectra)));
  at::Tensor signal = cropped(call, sums, 0);
  if (call.padding != PadMode::constant) {
    const at::Tensor late = at::constant_pad_nd_symint(sums, {0, call.before - zeros_after(call)});
    fold_margins(call.padding, signal, sums.narrow(-1, 0, call.before),
                 late.narrow_symint(-1, call.before + call.samples, call.before));
  }
  if (call.normalizes) signal = normalized(call, signal, window);
  return signal.to(real_or_complex(call.precision, !signal.is_complex()));
}

at::Tensor energy_of(const ShortTime& call, const at::Tensor& spectra) {
  return at::real(spectra).square().add(at::imag(spectra).square()).add(call.eps);
}

/// `energy` to a power, with no derivative on silence, where it is `quiet`.
at::Tensor raised(const at::Tensor& energy, double exponent, const at::Tensor& quiet) {
  const double min_normal = energy.scalar_type() == at::kDouble ? std::numeric_limits<double>::min()
                                                                : std::numeric_limits<float>::min();
  const at::Tensor is_silent = energy.lt(min_normal);
  return at::where(is_silent, quiet, energy.masked_fill(is_silent, 1).pow(exponent));
}

at::Tensor powers(const ShortTime& call, const at::Tensor& spectra) {
  at::Tensor energy = energy_of(call, spectra);
  if (call.power == 2) return energy;

  return raised(energy, call.power / 2, energy.detach().pow(call.power / 2));
}

at::Tensor power_gradients(const ShortTime& call, const at::Tensor& spectra) {
  if (call.power == 2) return spectra.mul(2);
  const at::Tensor energy = energy_of(call, spectra);
  return spectra.mul(raised(energy, call.power / 2 - 1, energy.new_zeros({}))).mul(call.power);
}

}  // namespace

at::Tensor unfused_short_time(const ShortTime& call, const at::Tensor& input,
                              const at::Tensor& window, const at::Tensor& gradient) {
  if (call.mode == StftMode::analysis) return analysed(call, input, window);
  if (call.mode == StftMode::synthesis) return synthesised(call, input, window);
  const ShortTime analysis = call.analysis();
  const at::Tensor spectra = analysis(input, window);
  if (call.mode == StftMode::spectrogram) return powers(call, spectra);
  return analysis.adjoint(input.scalar_type())(power_gradients(call, spectra).mul(gradient),
                                               window);
}

at::Tensor whole_window(const ShortTime& call, const at::Tensor& window, const at::Tensor& like) {
  const at::ScalarType dtype = working_dtype(call.precision);
  at::Tensor taper = window.defined()
                         ? window.to(real_or_complex(dtype, !window.is_complex()))
                         : like.new_ones({call.window_length}, like.options().dtype(dtype));
  const std::int64_t missing = call.length - call.window_length;
  return missing == 0 ? taper : at::constant_pad_nd(taper, {missing / 2, missing - missing / 2});
}

at::Tensor envelope(const ShortTime& call, const at::Tensor& window) {
  return overlap_added(call, window.square().expand_symint({call.frames, call.length}));
}

at::Tensor normalized(const ShortTime& call, const at::Tensor& signal, const at::Tensor& window) {
  return in_working_dtype(signal).div(
      cropped(call, envelope(call, whole_window(call, window, signal)), 1));
}

void fold_margins(PadMode mode, const at::Tensor& signal, const at::Tensor& early,
                  const at::Tensor& late) {
  const c10::SymInt size = signal.sym_size(-1);
  const c10::SymInt margin = early.sym_size(-1);
  const auto add_at = [&](c10::SymInt start, const at::Tensor& sums) {
    signal.narrow_symint(-1, std::move(start), sums.sym_size(-1)).add_(sums);
  };
  if (mode == PadMode::reflect) {
    add_at(1, early.flip(-1));
    add_at(size - 1 - margin, late.flip(-1));
  } else if (mode == PadMode::replicate) {
    add_at(0, early.sum(-1, /*keepdim=*/true));
    add_at(size - 1, late.sum(-1, /*keepdim=*/true));
  } else {
    add_at(size - margin, early);
    add_at(0, late);
  }
}

}  // namespace keel
