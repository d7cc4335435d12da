"""Signal operators, fused with their transforms."""

import torch
from torch import Tensor

from torch_keel import _dispatch  # noqa: F401  (It registers torch.ops.keel, with its rules.)
from torch_keel._compile import torchscript

__all__ = ["fftconv", "fftcorr", "istft", "spectral_conv", "spectrogram", "stft"]


def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """As `torch.stft`, with any leading dimensions."""
    spectra: Tensor = torch.ops.keel.stft.default(
        input, n_fft, hop_length, win_length, window, center, pad_mode, normalized, onesided,
        return_complex, align_to_window,
    )  # fmt: skip
    return spectra


def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
    *,
    padding: str | None = None,
) -> Tensor:
    """As `torch.istft`, with any leading dimensions.

    `padding="same"` takes the place of `center`: it trims `(n_fft - hop_length) // 2` samples from
    the start, and gives `hop_length` samples for each frame.
    """
    signal: Tensor = torch.ops.keel.istft.default(
        input, n_fft, hop_length, win_length, window, center, normalized, onesided, length,
        return_complex, padding=padding,
    )  # fmt: skip
    return signal


def spectrogram(
    x: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    *,
    power: float = 2.0,
    eps: float = 0.0,
    filterbank: Tensor | None = None,
) -> Tensor:
    """`(|z|^2 + eps)^(power / 2)` of `z = stft(...)`, as (..., bins, frames).

    A `filterbank` of (bands, bins) then gives (..., bands, frames).
    """
    values: Tensor = torch.ops.keel.spectrogram.default(
        x, n_fft, hop_length, win_length, window, center, pad_mode, normalized,
        power=power, eps=eps, filterbank=filterbank,
    )  # fmt: skip
    return values


def fftconv(x: Tensor, kernel: Tensor, mode: str = "full", ndim: int = 1) -> Tensor:
    """The convolution along the last `ndim` dimensions, in the type of `x`. The others broadcast.

    "full", "same" and "valid" are as in `scipy.signal.fftconvolve`. "causal" is the start of
    "full", as long as `x`, and "circular" takes `x` as one period.
    """
    result: Tensor = torch.ops.keel.fftconv.default(x, kernel, mode, ndim)
    return result


def fftcorr(x: Tensor, kernel: Tensor, mode: str = "full", ndim: int = 1) -> Tensor:
    """The cross-correlation along the last `ndim` dimensions, as `scipy.signal.correlate` has it.

    It is `fftconv` with the kernel reversed and conjugated, in mode "full", "same" or "valid".
    """
    result: Tensor = torch.ops.keel.fftcorr.default(x, kernel, mode, ndim)
    return result


def spectral_conv(x: Tensor, weight: Tensor) -> Tensor:
    """The layer of a Fourier neural operator: it mixes the channels of the lowest modes.

    Args:
        x: Real values of shape (batch, in, *grid).
        weight: Of shape (in, out, *modes). Its last dimension has the frequencies from 0, and each
            other with m modes has those from `-(m // 2)`, as after `fftshift`.

    Returns:
        Values of shape (batch, out, *grid), in the precision of `x`.
    """
    result: Tensor = torch.ops.keel.spectral_conv.default(x, weight)
    return result


torchscript.register_as_operators(stft, istft, spectrogram, fftconv, fftcorr, spectral_conv)
