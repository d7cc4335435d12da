#include "plugin/operators/stft/stft.h"

#include <ATen/ops/view_as_real.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "plugin/compat/dispatch_state.h"
#include "plugin/operators/common/definitions.h"
#include "plugin/operators/common/result_dtypes.h"
#include "plugin/operators/stft/short_time.h"
#include "plugin/state/process_state.h"

namespace keel {
namespace {

/// In the order of PadMode.
constexpr std::array<std::string_view, 4> kPadModeNames{"constant", "reflect", "replicate",
                                                        "circular"};

/// What all three operators make of their first arguments.
struct Framed {
  Framed(const char* name, const at::Tensor& given, std::int64_t n_fft, Integer hop_length,
         Integer win_length, const Window& given_window)
      : name(name), input(given), window(given_window.value_or(at::Tensor())) {
    ProcessState::instance().check_usable();
    TORCH_CHECK_TYPE(input.defined(), name, " expects a tensor, but got None");
    call.length = n_fft;
    call.hop = hop_length.value_or(n_fft / 4);
    call.window_length = win_length.value_or(n_fft);
    TORCH_CHECK(input.is_floating_point() || input.is_complex(), name,
                ": expected a tensor of floating point or complex values");
    TORCH_CHECK(input.dim() > 0, name, ": expected a tensor with at least one dimension");
    TORCH_CHECK(n_fft > 0, name, ": expected 0 < n_fft, but got n_fft=", n_fft);
    TORCH_CHECK(call.hop > 0, name, ": expected hop_length > 0, but got hop_length=", call.hop);
    TORCH_CHECK(call.window_length > 0 && call.window_length <= n_fft, name,
                ": expected 0 < win_length <= n_fft, but got win_length=", call.window_length);
    call.precision = result_precision(input);
    if (window.defined()) take_window();
    const bool is_complex = input.is_complex() || (window.defined() && window.is_complex());
    input = readable_as(input, call.precision, is_complex);
  }

  /// Sets the kind, the padding and the number of frames of an analysis.
  void set_framing(bool center, std::string_view pad_mode, bool normalized, bool onesided,
                   bool aligned) {
    call.kind = onesided ? Kind::r2c : Kind::r2c_twosided;
    if (input.is_complex()) call.kind = Kind::c2c;
    call.scaling = normalized ? Scaling::root_n : Scaling::none;
    call.samples = input.sym_size(-1);
    if (center) pad(pad_mode);
    c10::SymInt whole = call.samples + 2 * call.before;
    TORCH_SYM_CHECK(whole.sym_ge(call.length), name, ": expected 0 < n_fft <= ", whole,
                    ", but got n_fft=", call.length);
    if (aligned) {
      call.before = (call.length - call.window_length) / 2;
      whole += call.length - call.window_length;
    }
    call.frames = (whole - call.length) / call.hop + 1;
  }

  const char* name;
  at::Tensor input;
  at::Tensor window;
  ShortTime call;

 private:
  void take_window() {
    TORCH_CHECK(window.device() == input.device(), name,
                " input and window must be on the same device", " but got self on ", input.device(),
                " and window on ", window.device());
    TORCH_CHECK(window.dim() == 1 && window.sym_size(0) == call.window_length, name,
                ": expected a 1D window tensor of size equal to win_length=", call.window_length,
                ", but got window with size ", window.sym_sizes());
    if (window.is_floating_point() || window.is_complex()) {
      call.precision = c10::promoteTypes(call.precision, result_precision(window));
    }
  }

  void pad(std::string_view mode) {
    const auto* const found = std::ranges::find(kPadModeNames, mode);
    TORCH_CHECK(found != kPadModeNames.end(), name, ": pad_mode=\"", mode,
                "\" is not a mode. Choose reflect, constant, replicate or circular.");
    call.padding = static_cast<PadMode>(found - kPadModeNames.begin());
    call.before = call.length / 2;
    const std::array<std::int64_t, 4> min_samples{0, call.before + 1, 1, call.before};
    const std::int64_t needed = min_samples.at(static_cast<int>(call.padding));
    TORCH_SYM_CHECK(call.samples.sym_ge(needed), name, ": pad_mode=\"", mode, "\" needs at least ",
                    needed, " samples at n_fft=", call.length, ", but got ", call.samples,
                    ". Use pad_mode=\"constant\".");
  }
};

/// Swaps the last two dimensions of a result that nobody else has. In place, it stays a tensor
/// that is no view, as PyTorch's result is. PyTorch 2.16 cannot trace that for sizes that depend on
/// data, so there it is a view.
at::Tensor transposed_result(const at::Tensor& result) {
  const bool sizes_are_known = std::ranges::all_of(result.sym_sizes(), &c10::SymInt::has_hint);
  return sizes_are_known ? result.transpose_(-2, -1) : result.mT();
}

at::Tensor through_filterbank(const at::Tensor& values, const at::Tensor& filterbank) {
  TORCH_CHECK(filterbank.dim() == 2 && filterbank.sym_size(1) == values.sym_size(-1),
              "spectrogram: expected a filterbank of (bands, ", values.sym_size(-1), "), but got ",
              filterbank.sym_sizes(), ". Transpose one that has a row for each bin.");
  TORCH_CHECK(!filterbank.is_complex(), "spectrogram: expected a real filterbank, but got ",
              filterbank.scalar_type());
  TORCH_CHECK(filterbank.device() == values.device(), "spectrogram: the filterbank is on ",
              filterbank.device(), ", but the signal is on ", values.device(), '.');
  const at::Tensor weights = filterbank.to(values.scalar_type());
  // Selective checkpointing may save what `mm` returns, which must then stay as it is.
  return values.dim() == 2 ? weights.mm(values.t()) : transposed_result(values.matmul(weights.t()));
}

at::Tensor spectrogram(const at::Tensor& input, std::int64_t n_fft, Integer hop_length,
                       Integer win_length, const Window& window, bool center,
                       std::string_view pad_mode, bool normalized, double power, double eps,
                       const std::optional<at::Tensor>& filterbank) {
  Framed framed("spectrogram", input, n_fft, hop_length, win_length, window);
  TORCH_CHECK(std::isfinite(power) && power > 0,
              "spectrogram: expected a finite power > 0, but got ", power);
  TORCH_CHECK(std::isfinite(eps) && eps >= 0, "spectrogram: expected a finite eps >= 0, but got ",
              eps);
  framed.set_framing(center, pad_mode, normalized, /*onesided=*/true, /*aligned=*/false);
  ShortTime& call = framed.call;
  call.mode = StftMode::spectrogram;
  call.precision = working_dtype(call.precision);
  call.power = power;
  call.eps = eps;
  const compat::WithoutAutocast as_typed;
  const at::Tensor values = call(framed.input, framed.window);
  return filterbank ? through_filterbank(values, *filterbank) : transposed_result(values);
}

/// The bins that the inverse reads, as (..., frames, bins).
at::Tensor take_bins(Framed& framed, Switch onesided, bool return_complex) {
  ShortTime& call = framed.call;
  const c10::SymInt bins = framed.input.sym_size(-2);
  const bool is_onesided_input = onesided ? *onesided : bins != call.length;
  TORCH_SYM_CHECK(
      bins.sym_eq(is_onesided_input ? call.length / 2 + 1 : call.length),
      "istft: expected the frequency dimension of the input tensor to match ",
      is_onesided_input ? "n_fft / 2 + 1 when onesided=True" : "n_fft when onesided=False",
      ", but got ", bins, " at n_fft=", call.length);
  TORCH_CHECK(!return_complex || !is_onesided_input,
              "Cannot have onesided output if window or input is complex");
  TORCH_CHECK(return_complex || !framed.window.defined() || !framed.window.is_complex(),
              "Complex windows are incompatible with return_complex=False");
  call.kind = return_complex ? Kind::c2c : Kind::c2r;
  return framed.input.narrow(-2, 0, call.bins()).mT();
}

/// The operator that prepares a call and runs it.
template <typename... Arguments>
auto as_operator(PreparedStft (*prepare)(Arguments...)) {
  return [prepare](Arguments... arguments) {
    return prepare(std::forward<Arguments>(arguments)...).run();
  };
}

}  // namespace

at::Tensor PreparedStft::run() const {
  const compat::WithoutAutocast as_typed;
  at::Tensor result = call(input, window);
  if (call.mode == StftMode::analysis) result = transposed_result(result);
  return as_real ? at::view_as_real(result) : result;
}

PreparedStft prepare_stft(const at::Tensor& input, std::int64_t n_fft, Integer hop_length,
                          Integer win_length, const Window& window, bool center,
                          std::string_view pad_mode, bool normalized, Switch onesided,
                          Switch return_complex, Switch align_to_window) {
  Framed framed("stft", input, n_fft, hop_length, win_length, window);
  const bool is_complex = framed.input.is_complex();
  TORCH_CHECK(return_complex || is_complex,
              "stft requires the return_complex parameter be given for real inputs.");
  TORCH_CHECK(!is_complex || !onesided.value_or(false),
              "Cannot have onesided output if window or input is complex");
  TORCH_CHECK(!center || !align_to_window,
              "stft align_to_window should only be set when center = false.");
  framed.set_framing(center, pad_mode, normalized, onesided.value_or(true),
                     align_to_window.value_or(false));
  return {framed.call, framed.input, framed.window, /*as_real=*/!return_complex.value_or(true)};
}

PreparedStft prepare_istft(const at::Tensor& input, std::int64_t n_fft, Integer hop_length,
                           Integer win_length, const Window& window, bool center, bool normalized,
                           Switch onesided, std::optional<c10::SymInt> length, bool return_complex,
                           std::optional<std::string_view> padding) {
  Framed framed("istft", input, n_fft, hop_length, win_length, window);
  ShortTime& call = framed.call;
  TORCH_CHECK(input.is_complex(),
              "istft requires a complex-valued input tensor matching the output "
              "from stft with return_complex=True.");
  TORCH_CHECK(input.dim() > 1, "istft: expected a tensor of (..., bins, frames), but got ",
              input.sym_sizes());
  TORCH_CHECK(call.hop <= call.window_length, "istft: expected 0 < hop_length <= win_length");
  TORCH_CHECK(!padding || *padding == "same", "istft: padding=\"", padding.value_or(""),
              "\" is not a padding. Choose \"same\", or None to follow center.");
  call.mode = StftMode::synthesis;
  call.normalizes = true;
  call.scaling = normalized ? Scaling::root_n : Scaling::n;
  call.frames = input.sym_size(-1);
  TORCH_SYM_CHECK(call.frames.sym_ge(1), "istft: input tensor cannot be empty.");
  const at::Tensor spectra = take_bins(framed, onesided, return_complex);

  call.before = padding ? (n_fft - call.hop) / 2 : center ? n_fft / 2 : 0;
  call.samples = padding ? call.frames * call.hop : call.span() - 2 * call.before;
  if (length) call.samples = std::move(*length);
  TORCH_SYM_CHECK(call.samples.sym_ge(1), "istft: the result would have ", call.samples,
                  " samples. Give more frames, or a length above 0.");
  return {call, spectra, framed.window};
}

void define_stft_operators(torch::Library& library) {
  define_short_time(library);
  const std::string framing =
      "(Tensor self, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, "
      "bool center=True, ";
  const std::string analysis = framing + "str pad_mode=\"reflect\", bool normalized=False, ";
  define_composite(library, "stft",
                   analysis +
                       "bool? onesided=None, bool? return_complex=None, "
                       "bool? align_to_window=None) -> Tensor",
                   as_operator(prepare_stft));
  define_composite(
      library, "spectrogram",
      analysis + "*, float power=2.0, float eps=0.0, Tensor? filterbank=None) -> Tensor",
      &spectrogram);
  define_composite(library, "istft",
                   framing +
                       "bool normalized=False, bool? onesided=None, SymInt? length=None, "
                       "bool return_complex=False, *, str? padding=None) -> Tensor",
                   as_operator(prepare_istft));
}

}  // namespace keel
