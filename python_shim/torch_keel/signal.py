"""Signal operators, built on Keel's transforms."""

import torch
from torch import Tensor

from torch_keel import _library  # noqa: F401  (It registers torch.ops.keel.)

__all__ = ["stft"]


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
