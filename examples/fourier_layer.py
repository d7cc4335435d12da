"""A layer of a two-dimensional Fourier neural operator. Only the module of its transforms changes.

python examples/fourier_layer.py
"""

from types import ModuleType

import torch
from torch import Tensor, nn

from comparison import DEVICE, Comparison, with_gradients
from torch_keel import fft


def of_a_real_field(modes: Tensor) -> Tensor:
    """Make the first column its own conjugate mirror image, about the middle row.

    Keel and the CPU do so in effect, but otherwise cuFFT's inverse is undefined.
    """
    first = modes[..., :1]
    return torch.cat([(first + first.flip(-2).conj()) / 2, modes[..., 1:]], dim=-1)


class FourierLayer(nn.Module):
    """On (batch, width, rows, columns). It mixes the channels of the lowest modes."""

    def __init__(self, width: int, modes: int) -> None:
        super().__init__()
        self.modes = modes
        self.weights = nn.Parameter(
            torch.randn(width, width, 2 * modes - 1, modes, dtype=torch.cfloat) / width
        )
        self.bypass = nn.Conv2d(width, width, 1)

    def forward(self, field: Tensor, transforms: ModuleType) -> Tensor:
        modes, grid = self.modes, field.shape[-2:]
        spectrum = transforms.rfft2(field)[..., :modes]
        low = torch.cat([spectrum[..., 1 - modes :, :], spectrum[..., :modes, :]], dim=-2)
        mixed = of_a_real_field(torch.einsum("bixy,ioxy->boxy", low, self.weights))
        falling, rising = mixed.split([modes - 1, modes], dim=-2)
        between = mixed.new_zeros(*field.shape[:2], grid[0] - mixed.shape[-2], modes)
        smooth = transforms.irfft2(torch.cat([rising, between, falling], dim=-2), s=grid)
        return nn.functional.gelu(smooth + self.bypass(field))


def compare(batch: int) -> Comparison:
    layer = FourierLayer(width=32, modes=16).to(DEVICE)
    field = torch.randn(batch, 32, 128, 128, device=DEVICE, requires_grad=True)
    return Comparison(
        with_gradients(lambda: layer(field, torch.fft), field, *layer.parameters()),
        with_gradients(lambda: layer(field, fft), field, *layer.parameters()),
    )


if __name__ == "__main__":
    compare(batch=2).show()
