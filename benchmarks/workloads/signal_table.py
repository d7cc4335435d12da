"""The signal operators' rows, each beside what is written for it in stock PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from torch_keel import fft, signal

Function = Callable[..., Tensor]


@dataclass(frozen=True)
class Row:
    name: str
    make_inputs: Callable[[], Sequence[Tensor]]
    stock: Function
    keel: Function
    min_speed: float | None = None
    max_outputs: float | None = None  # Of extra memory.
    max_over_roofline: float | None = None
    backward: bool = False  # With it, the memory may be half of torch's.


def clips(batch: int, samples: int, n_fft: int) -> Sequence[Tensor]:
    return torch.randn(batch, samples, device="cuda"), torch.hann_window(n_fft, device="cuda")


def short_time_rows(batch: int, samples: int, n_fft: int, hop: int) -> list[Row]:
    def framed(function: Function, **options: object) -> Function:
        return lambda data, window: function(data, n_fft, hop, window=window, **options)

    def spectra() -> Sequence[Tensor]:
        data, window = signals()
        return stft(data, window), window

    def power(data: Tensor, window: Tensor) -> Tensor:
        return stft(data, window).abs() ** 2

    name, signals = f"{n_fft}/{hop}", partial(clips, batch, samples, n_fft)
    stft, spectrogram = framed(torch.stft, return_complex=True), framed(signal.spectrogram)
    return [
        Row(f"stft {name}", signals, stft, framed(signal.stft, return_complex=True), 3, 1.1),
        Row(f"istft {name}", spectra, framed(torch.istft), framed(signal.istft), 5, 1.5),
        Row(f"spectrogram {name}", signals, power, spectrogram, 6, 1.1),
        Row(f"spectrogram {name} + backward", signals, power, spectrogram, 3, backward=True),
    ]


def stock_convolution(data: Tensor, kernel: Tensor) -> Tensor:
    length = data.shape[-1]
    spectra = [torch.fft.rfft(operand.float(), 2 * length) for operand in (data, kernel)]
    padded: Tensor = torch.fft.irfft(spectra[0] * spectra[1], 2 * length)
    return padded[..., :length].to(data.dtype)


def convolution_row(
    batch: int,
    length: int,
    speed: float | None,
    *,
    dtype: torch.dtype = torch.float32,
    kernel_dtype: torch.dtype = torch.float32,
    backward: bool = False,
) -> Row:
    def operands() -> Sequence[Tensor]:
        data = torch.randn(batch, 768, length, device="cuda", dtype=dtype)
        kernel = torch.randn(768, length, device="cuda", dtype=kernel_dtype)
        return data, kernel.requires_grad_(backward)

    name = f"fftconv {batch} x 768 x {length}"
    name += " + backward" if backward else " bfloat16" if dtype == torch.bfloat16 else ""
    name += " by bfloat16" if kernel_dtype == torch.bfloat16 else ""
    max_outputs = 1.5 if length <= 8192 and not backward else None
    causal = partial(signal.fftconv, mode="causal")
    return Row(name, operands, stock_convolution, causal, speed, max_outputs, backward=backward)


def stock_dct(data: Tensor) -> Tensor:
    """By Makhoul's method, since PyTorch has no DCT."""
    length = data.shape[-1]
    spectrum: Tensor = torch.fft.fft(torch.cat([data[..., ::2], data[..., 1::2].flip(-1)], -1))
    angles = torch.arange(length, device=data.device) * (-torch.pi / 2 / length)
    return (spectrum * torch.polar(torch.full_like(angles, 2), angles)).real


def image_row(shape: Sequence[int], size: Sequence[int]) -> Row:
    """PyTorch's side is given lengths at which cuFFT is fast."""
    lengths = [-(-(n + k) // 32) * 32 for n, k in zip(shape[1:], size, strict=True)]
    middle = [slice((k - 1) // 2, (k - 1) // 2 + n) for n, k in zip(shape[1:], size, strict=True)]

    def stock(data: Tensor, kernel: Tensor) -> Tensor:
        product = torch.fft.rfftn(data, lengths) * torch.fft.rfftn(kernel, lengths)
        full: Tensor = torch.fft.irfftn(product, lengths)
        return full[(slice(None), *middle)]

    return Row(
        f"fftconv {' x '.join(map(str, shape))} by {size[0]}",
        lambda: [torch.randn(each, device="cuda") for each in (shape, size)],
        stock,
        lambda data, kernel: signal.fftconv(data, kernel, "same", len(size)),
        min_speed=1,
    )


def spectral_row(batch: int, width: int, side: int, modes: int) -> Row:
    def operands() -> Sequence[Tensor]:
        weight = torch.randn(width, width, 2 * modes, modes, dtype=torch.cfloat, device="cuda")
        weight[..., 0] = 0  # Otherwise cuFFT's inverse would be undefined.
        return torch.randn(batch, width, side, side, device="cuda"), weight.requires_grad_()

    def stock(data: Tensor, weight: Tensor) -> Tensor:
        spectrum = torch.fft.rfft2(data)
        mixed = torch.zeros_like(spectrum)
        for rows, part in zip((slice(-modes, None), slice(modes)), weight.chunk(2, 2), strict=True):
            mixed[..., rows, :modes] = torch.einsum(
                "bixy,ioxy->boxy", spectrum[..., rows, :modes], part
            )
        result: Tensor = torch.fft.irfft2(mixed)
        return result

    name = f"spectral_conv {batch} x {width} x {side} x {side} + backward"
    return Row(name, operands, stock, lambda *given: signal.spectral_conv(*given), 5, backward=True)


TABLE = [
    *short_time_rows(64, 480_000, 400, 160),
    *short_time_rows(64, 220_500, 1024, 256),
    *short_time_rows(32, 441_000, 4096, 1024),
    # A vocoder's short frames, which have no target but to be no slower.
    *(replace(row, min_speed=1, max_outputs=None) for row in short_time_rows(64, 220_500, 16, 4)),
    convolution_row(64, 256, 5),
    convolution_row(64, 1024, 5),
    convolution_row(16, 4096, 4),
    convolution_row(8, 8192, 3),
    convolution_row(2, 32768, 5),
    convolution_row(2, 65536, None),
    convolution_row(64, 1024, 3, backward=True),
    convolution_row(64, 1024, 14, dtype=torch.bfloat16),
    convolution_row(64, 1024, 14, dtype=torch.bfloat16, kernel_dtype=torch.bfloat16),
    Row(
        "dct 1024",
        lambda: [torch.randn(2**16, 1024, device="cuda")],
        stock_dct,
        fft.dct,
        max_outputs=1,
        max_over_roofline=1.3,
    ),
    image_row((64, 1024, 1024), (33, 33)),
    image_row((4, 200, 200, 200), (15, 15, 15)),
    spectral_row(32, 32, 128, 16),
]
