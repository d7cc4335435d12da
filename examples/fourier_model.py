"""A small Fourier neural operator that learns how heat drifts and spreads on a ring.

The data is generated, on grids and in batches that change at every step. The model takes its
transforms as a module, so the same code runs on `torch.fft` and on `torch_keel.fft`.
"""

import math
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType

import torch
from torch import Tensor, nn

MODES = 32
GRIDS = (512, 1024, 2048, 3000, 4096)

Batch = tuple[Tensor, Tensor]


class SpectralLayer(nn.Module):
    def __init__(self, width: int, fft: ModuleType) -> None:
        super().__init__()
        self.fft = fft
        self.spectral = nn.Parameter(torch.randn(width, width, MODES, dtype=torch.cfloat) / width)
        self.local = nn.Parameter(torch.randn(width, width) / math.sqrt(width))

    def forward(self, field: Tensor) -> Tensor:
        modes = self.fft.rfft(field)[..., :MODES]
        mixed = torch.einsum("bim,iom->bom", modes, self.spectral).contiguous()
        # A real field's mean is real. torch.fft on a GPU does not always ignore the other part.
        mixed.imag[..., 0] = 0
        smooth = self.fft.irfft(mixed, n=field.shape[-1])
        return nn.functional.gelu(smooth + self.local.expand(len(field), -1, -1).bmm(field))


def fourier_operator(width: int, fft: ModuleType) -> nn.Module:
    layers = [SpectralLayer(width, fft) for _ in range(4)]
    return nn.Sequential(nn.Conv1d(1, width, 1), *layers, nn.Conv1d(width, 1, 1))


def generate_batch(size: int, grid: int) -> Batch:
    """Random smooth temperatures, and the exact solution some time later."""
    wave = torch.arange(MODES)
    start = torch.randn(size, 1, MODES, dtype=torch.cfloat) / (1 + wave)
    later = start * torch.exp(-0.01 * wave**2 - 0.5j * wave)
    return (
        torch.fft.irfft(start, n=grid, norm="forward"),
        torch.fft.irfft(later, n=grid, norm="forward"),
    )


def prefetched(batches: list[Batch]) -> Iterator[Batch]:
    """Copy each batch to the GPU on a second stream, one step ahead."""
    copying, computing = torch.cuda.Stream(), torch.cuda.current_stream()

    def send(batch: Batch) -> Batch:
        with torch.cuda.stream(copying):
            start, later = (tensor.pin_memory().cuda(non_blocking=True) for tensor in batch)
        return start, later

    ready = send(batches[0])
    for following in [*batches[1:], None]:
        computing.wait_stream(copying)
        current = ready
        for tensor in current:
            tensor.record_stream(computing)
        if following is not None:
            ready = send(following)
        yield current


@dataclass
class Run:
    losses: list[float]
    step_seconds: list[float]


def train(fft: ModuleType, device: str, *, steps: int, width: int, largest_batch: int) -> Run:
    torch.manual_seed(0)
    shapes = random.Random(0)
    model = fourier_operator(width, fft).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    batches = [
        generate_batch(largest_batch * shapes.randint(2, 8) // 8, shapes.choice(GRIDS))
        for _ in range(steps)
    ]
    run = Run([], [])
    began = time.perf_counter()
    for start, later in prefetched(batches) if device == "cuda" else batches:
        loss = nn.functional.mse_loss(model(start), later)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        run.losses.append(loss.item())
        ended = time.perf_counter()
        run.step_seconds.append(ended - began)
        began = ended
    return run
