"""A Hyena-style block, which mixes a sequence by gated convolutions as long as itself.

python examples/hyena_block.py
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from comparison import DEVICE, Comparison, with_gradients
from torch_keel import signal


def stock_convolution(values: Tensor, kernel: Tensor) -> Tensor:
    length = values.shape[-1]
    product = torch.fft.rfft(values, 2 * length) * torch.fft.rfft(kernel, 2 * length)
    padded: Tensor = torch.fft.irfft(product, 2 * length)
    return padded[..., :length]


def keel_convolution(values: Tensor, kernel: Tensor) -> Tensor:
    return signal.fftconv(values, kernel, mode="causal")


class HyenaBlock(nn.Module):
    """On (batch, width, length). A small network gives each channel's kernel from the time."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.into = nn.Conv1d(width, 3 * width, 1)
        self.short = nn.Conv1d(3 * width, 3 * width, 3, padding=2, groups=3 * width)
        self.implicit = nn.Sequential(nn.Linear(1, 64), nn.Tanh(), nn.Linear(64, width))
        self.decay = nn.Parameter(torch.linspace(3, 30, width))
        self.out = nn.Conv1d(width, width, 1)

    def forward(self, data: Tensor, convolve: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        length = data.shape[-1]
        time = torch.linspace(0, 1, length, device=data.device)[:, None]
        kernel = (self.implicit(time) * torch.exp(-self.decay * time)).T
        values, before, after = self.short(self.into(data))[..., :length].chunk(3, dim=1)
        mixed: Tensor = self.out(convolve(values * before, kernel) * after)
        return data + mixed


def compare(batch: int, width: int = 768, length: int = 4096) -> Comparison:
    block = HyenaBlock(width).to(DEVICE)
    data = torch.randn(batch, width, length, device=DEVICE, requires_grad=True)
    return Comparison(
        with_gradients(lambda: block(data, stock_convolution), data, *block.parameters()),
        with_gradients(lambda: block(data, keel_convolution), data, *block.parameters()),
    )


if __name__ == "__main__":
    compare(batch=2, width=32).show()
