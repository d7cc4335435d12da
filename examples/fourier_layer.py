"""A layer of a two-dimensional Fourier neural operator. Only the module of its transforms changes.

python examples/fourier_layer.py
"""

from types import ModuleType

import torch
from torch import Tensor, nn

from comparison import DEVICE, Comparison, with_gradients
from torch_keel import fft


class FourierLayer(nn.Module):
    """On (batch, width, rows, columns). It mixes the channels of the lowest modes."""

    def __init__(self, width: int, modes: int) -> None:
        super().__init__()
        self.modes = modes
        self.weights = nn.Parameter(
            torch.randn(width, width, 2 * modes, modes, dtype=torch.cfloat) / width
        )
        self.bypass = nn.Conv2d(width, width, 1)

    def forward(self, field: Tensor, transforms: ModuleType) -> Tensor:
        modes, grid = self.modes, field.shape[-2:]
        spectrum = transforms.rfft2(field)[..., :modes]
        low = torch.cat([spectrum[..., :modes, :], spectrum[..., -modes:, :]], dim=-2)
        rising, falling = torch.einsum("bixy,ioxy->boxy", low, self.weights).chunk(2, dim=-2)
        between = rising.new_zeros(*field.shape[:2], grid[0] - 2 * modes, modes)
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
