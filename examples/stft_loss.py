"""The multi-resolution STFT loss that vocoders are trained with, and its gradient.

python examples/stft_loss.py
"""

from collections.abc import Callable

import torch
from torch import Tensor

from comparison import DEVICE, Comparison, with_gradients
from torch_keel import signal

EPS = 1e-7
# n_fft, hop_length and the window.
RESOLUTIONS = [
    (n_fft, hop, torch.hann_window(width, device=DEVICE))
    for n_fft, hop, width in ((512, 50, 240), (1024, 120, 600), (2048, 240, 1200))
]

Magnitudes = Callable[[Tensor, int, int, Tensor], Tensor]


def stock_magnitudes(audio: Tensor, n_fft: int, hop: int, window: Tensor) -> Tensor:
    spectra = torch.stft(audio, n_fft, hop, len(window), window, return_complex=True)
    return (spectra.real.square() + spectra.imag.square() + EPS).sqrt()


def keel_magnitudes(audio: Tensor, n_fft: int, hop: int, window: Tensor) -> Tensor:
    return signal.spectrogram(audio, n_fft, hop, len(window), window, power=1.0, eps=EPS)


def loss(magnitudes: Magnitudes, audio: Tensor, target: Tensor) -> Tensor:
    """Spectral convergence, and the distance between the logarithms."""
    terms = []
    for resolution in RESOLUTIONS:
        got, want = magnitudes(audio, *resolution), magnitudes(target, *resolution)
        terms.append((got - want).norm() / want.norm() + (got.log() - want.log()).abs().mean())
    return torch.stack(terms).mean()


def compare(batch: int) -> Comparison:
    audio = torch.randn(batch, 4 * 24_000, device=DEVICE, requires_grad=True)
    target = torch.randn_like(audio)
    return Comparison(
        with_gradients(lambda: loss(stock_magnitudes, audio, target), audio),
        with_gradients(lambda: loss(keel_magnitudes, audio, target), audio),
    )


if __name__ == "__main__":
    compare(batch=2).show()
