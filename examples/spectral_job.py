"""Estimates room impulse responses by gradient descent through an FFT convolution.

Each of 64 rooms has a clip of ten seconds at 16 kHz, and a recording of it. Nearly all of a step's
time goes to the transforms and their backward passes. Without a GPU, a much smaller problem runs.
"""

import time

import torch
from torch import Tensor

if torch.cuda.is_available():
    DEVICE, ROOMS, SAMPLES, TAPS, STEPS = "cuda", 64, 160_000, 4000, 500
else:
    DEVICE, ROOMS, SAMPLES, TAPS, STEPS = "cpu", 2, 1600, 40, 100


def convolve(clips: Tensor, responses: Tensor) -> Tensor:
    n = clips.size(-1) + responses.size(-1) - 1
    result: Tensor = torch.fft.irfft(torch.fft.rfft(clips, n) * torch.fft.rfft(responses, n), n)
    return result


def main() -> None:
    torch.manual_seed(0)
    clips = torch.randn(ROOMS, SAMPLES, device=DEVICE)
    decay = torch.logspace(0, -3, TAPS, device=DEVICE)
    recordings = convolve(clips, torch.randn(ROOMS, TAPS, device=DEVICE) * decay)
    recordings += 0.1 * torch.randn_like(recordings)
    responses = torch.zeros(ROOMS, TAPS, device=DEVICE, requires_grad=True)

    losses, seconds = [], []
    for _ in range(STEPS):
        start = time.perf_counter()
        loss = torch.nn.functional.mse_loss(convolve(clips, responses), recordings)
        (gradient,) = torch.autograd.grad(loss, responses)
        with torch.no_grad():
            responses -= 0.05 * ROOMS * gradient
        losses.append(loss.item())  # This waits for the GPU, so the clock sees the whole step.
        seconds.append(time.perf_counter() - start)
    median = sorted(seconds)[STEPS // 2]
    print(f"Loss {losses[0]:.2f} -> {losses[-1]:.5f} in {STEPS} steps of {median * 1e3:.2f} ms.")


if __name__ == "__main__":
    main()
