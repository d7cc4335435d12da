"""Random short-time problems, and torch's answers for any leading dimensions."""

from dataclasses import dataclass

import torch
from hypothesis import strategies as st

# Packed, odd and Bluestein lengths, from one step to three. They are few because each is a kernel.
GEOMETRIES = [(1, 1), (2, 1), (4, 1), (15, 4), (16, 16), (16, 23), (37, 9), (64, 7), (400, 160)]


@dataclass
class Framing:
    options: dict
    shape: tuple
    dtype: torch.dtype
    onesided: bool | None
    windowed: bool
    layout: str

    def signal(self, device):
        return laid_out(self.shape, self.layout, self.dtype, device)

    def window(self, device):
        if not self.windowed:
            return None
        width = self.options["win_length"]
        return torch.rand(width, dtype=self.dtype.to_real(), device=device) + 0.5


def laid_out(shape, layout, dtype, device):
    """Random values that need a gradient."""
    if layout == "transposed":
        values = torch.randn(shape[::-1], dtype=dtype, device=device)
        values = values.permute(*reversed(range(len(shape))))
    else:
        more = layout == "sliced"
        values = torch.randn(*shape[:-1], shape[-1] + more, dtype=dtype, device=device)[..., more:]
    return values.detach().requires_grad_()


layouts = st.sampled_from(["dense", "sliced", "transposed"])
dtypes = st.sampled_from([torch.float32, torch.float32, torch.float64, torch.complex64])
batches = st.lists(st.integers(1, 3), max_size=3).map(tuple)


@st.composite
def framings(draw):
    n_fft, hop = draw(st.sampled_from(GEOMETRIES))
    options = {
        "n_fft": n_fft,
        "hop_length": hop,
        "win_length": n_fft - draw(st.integers(0, max(0, n_fft - hop))),
        "center": draw(st.booleans()),
        "pad_mode": draw(st.sampled_from(["reflect", "constant", "replicate", "circular"])),
        "normalized": draw(st.booleans()),
    }
    fewest = n_fft // 2 + 1 if options["center"] else n_fft
    samples = fewest + draw(st.integers(0, 12) | st.integers(0, 90 * min(hop, 50)))
    dtype = draw(dtypes)
    onesided = None if dtype.is_complex else draw(st.sampled_from([None, None, False]))
    shape = (*draw(batches), samples)
    return Framing(options, shape, dtype, onesided, draw(st.booleans()), draw(layouts))


def torch_stft(data, **options):
    spectra = torch.stft(data.reshape(-1, data.shape[-1]), **options)
    return spectra.reshape(*data.shape[:-1], *spectra.shape[1:])


def torch_istft(spectra, **options):
    data = torch.istft(spectra.reshape(-1, *spectra.shape[-2:]), **options)
    return data.reshape(*spectra.shape[:-2], -1)
