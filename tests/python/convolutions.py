"""What `fftconv` must give."""

import torch

MODES = ["full", "same", "valid", "causal", "circular"]


def by_definition(data, kernel, mode):
    samples, taps = data.shape[-1], kernel.shape[-1]
    whole = samples + taps - 1
    size = 1 << whole.bit_length()  # Some processors' transforms lose a digit at other lengths.
    full = torch.fft.ifft(torch.fft.fft(data, size) * torch.fft.fft(kernel, size))[..., :whole]
    if not (data.is_complex() or kernel.is_complex()):
        full = full.real
    if mode == "circular":
        periods = torch.nn.functional.pad(full, (0, -whole % samples))
        return periods.unflatten(-1, (-1, samples)).sum(-2)
    start, count = {
        "full": (0, whole),
        "same": ((taps - 1) // 2, samples),
        "valid": (min(samples, taps) - 1, abs(samples - taps) + 1),
        "causal": (0, samples),
    }[mode]
    return full.narrow(-1, start, count)
