"""What the soak's threads do. Each round checks its own results.

Another thread may be capturing a graph, so none of these waits for the whole device or draws from
the GPU's generator.
"""

import copy
import time
from contextlib import suppress
from functools import partial
from random import Random

import torch
from torch import Tensor, nn

from soaking.laps import Activity
from torch_keel import events, fft, signal

# More than the plan cache holds.
_LENGTHS = (64, 96, 127, 256, 400, 1000, 1009, 1024, 4096, 4099, 6000, 16384, 65536, 65537)


def _filled(random: Random, device: torch.device, max_bits: int) -> tuple[Tensor, int]:
    value, count = random.getrandbits(31), int(2 ** random.uniform(4, max_bits))
    return torch.full((count,), value, dtype=torch.int32, device=device), value


def _check(tensor: Tensor, value: int) -> None:
    found = [int(each) for each in tensor.aminmax()]
    if found != [value, value]:
        raise AssertionError(f"A tensor that was filled with {value} has values in {found}.")


def _check_close(got: Tensor, expected: Tensor) -> None:
    """`assert_close` would turn running out of memory into another error."""
    if not (error := float((got - expected).abs().max())) < 1e-4:
        raise AssertionError(f"A result of {list(got.shape)} is off by {error}.")


def _noise(random: Random, *shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(random.getrandbits(32)))


class Training:
    """The same few steps, which must have the losses that they had with the GPU at rest."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._layers = nn.Sequential(nn.Linear(256, 512), nn.GELU(), nn.Linear(512, 256))
        self._batches = [torch.randn(rows, 256) for rows in (512, 96, 2048, 700)]
        self._losses = self._train()

    def _train(self) -> list[float]:
        layers = copy.deepcopy(self._layers).to(self._device)
        taps = torch.full((33,), 1 / 33, device=self._device, requires_grad=True)
        optimizer = torch.optim.SGD([*layers.parameters(), taps], lr=0.1, momentum=0.9)
        losses = []
        for batch in self._batches:
            signals = batch.to(self._device)
            guess = signal.fftconv(layers(signals), taps, "causal")
            loss = (fft.rfft(guess, norm="ortho").abs() - signals[:, :129]).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return losses

    def __call__(self, random: Random) -> None:
        torch.testing.assert_close(self._train(), self._losses, rtol=0, atol=0)


def churn_blocks(device: torch.device, random: Random) -> None:
    """Frees in no order, so that large blocks have to be pieced together."""
    live = [_filled(random, device, 24) for _ in range(16)]
    while live:
        _check(*live.pop(random.randrange(len(live))))
        if random.random() < 0.6:
            live.append(_filled(random, device, 24))


def churn_plans(device: torch.device, random: Random) -> None:
    length = random.choice(_LENGTHS)
    line = _noise(random, length)
    rows = line.to(device).repeat(random.choice((1, 3, 2**22 // length)), 1)
    spectra = fft.rfft(rows, norm="ortho")
    _check_close(spectra, torch.fft.rfft(line, norm="ortho").to(device))
    _check_close(fft.irfft(spectra, length, norm="ortho"), rows)


def pass_between_streams(device: torch.device, other: torch.cuda.Stream, random: Random) -> None:
    """The tensor is freed, and others are filled, before the other stream has read it."""
    tensor, value = _filled(random, device, 24)
    other.wait_stream(torch.cuda.current_stream())
    tensor.record_stream(other)
    with torch.cuda.stream(other):
        torch.cuda._sleep(random.randrange(10**7))
        copied = tensor.clone()
    del tensor
    for _ in range(4):
        _filled(random, device, 24)
    with torch.cuda.stream(other):
        _check(copied, value)


def call_back(device: torch.device, random: Random) -> None:
    futures = []
    for _ in range(8):
        tensor, value = _filled(random, device, 18)
        events.keep_alive(tensor)
        futures.append(events.after(partial(_check, tensor.to("cpu", non_blocking=True), value)))
    for future in futures:
        future.result(timeout=60)


def replay_a_graph(device: torch.device, random: Random) -> None:
    """The graph has to outlive its plans, which other threads evict."""
    # Its last page keeps some room: PyTorch aborts if `capture_begin` itself runs out of memory.
    signals = torch.zeros(random.randint(1024, 4000), 1024, device=device)

    def tripled() -> Tensor:
        return fft.irfft(fft.rfft(signals) * 3)

    tripled()
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        result = tripled()
    for _ in range(20):
        signals.copy_(_noise(random, 1024).to(device))
        graph.replay()
        _check_close(result, signals * 3)


def run_out(device: torch.device, random: Random) -> None:
    """Fills the limit, so that other threads' requests fail too, and then leaves them in peace."""
    ballast = []
    for max_bits in (28, 24, 20):
        with suppress(torch.OutOfMemoryError):
            while True:
                ballast.append(_filled(random, device, max_bits))
    time.sleep(0.02)
    while ballast:
        _check(*ballast.pop())
    time.sleep(0.2)


def all_on(device: torch.device) -> dict[str, Activity]:
    return {
        "training": Training(device),
        "blocks": partial(churn_blocks, device),
        "plans": partial(churn_plans, device),
        "streams": partial(pass_between_streams, device, torch.cuda.Stream(device)),
        "callbacks": partial(call_back, device),
        "graphs": partial(replay_a_graph, device),
        "running out": partial(run_out, device),
    }
