"""The transforms that are timed: common ones, and those where torch.fft loses the most."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

# The most time that each class of transform may take, as a multiple of the roofline.
ROWS, MIDDLE, SMALL_PLANES, PLANES, VOLUMES = 1.25, 1.7, 1.6, 2.6, 3.7
SHORT_ROWS, CLUSTERS, LONG_MIDDLE = 1.2, 1.6, 2.1


@dataclass(frozen=True)
class Row:
    """For an inverse real transform, `shape` and `dtype` are the result's."""

    function: str
    shape: tuple[int, ...]
    dtype: torch.dtype
    max_over_roofline: float | None
    options: dict[str, Any] = field(default_factory=dict)
    note: str = ""

    @property
    def name(self) -> str:
        if len(self.shape) == 2:
            size = f"n={self.options.get('n', self.shape[1])}"
        else:
            size = "x".join(map(str, self.shape))
        return " ".join(filter(None, (self.function, size, self.note)))

    def make_input(self) -> Tensor:
        if self.dtype == torch.complex32:
            return torch.randn(self.shape, dtype=torch.complex64, device="cuda").to(self.dtype)
        data = torch.randn(self.shape, dtype=self.dtype, device="cuda")
        if not self.function.startswith("irfft"):
            return data
        spectrum: Tensor = getattr(torch.fft, self.function[1:])(data, **self.options)
        return spectrum.contiguous()


def _complex(function: str, n: int, max_over_roofline: float | None = None) -> Row:
    return Row(function, (2**25 // n, n), torch.complex64, max_over_roofline)


def _real(suffix: str, shape: tuple[int, ...], max_over_roofline: float | None) -> list[Row]:
    return [Row(f"{way}rfft{suffix}", shape, torch.float32, max_over_roofline) for way in ("", "i")]


_CHANNELS_LAST = {"dim": (1, 2), "norm": "ortho"}
AWKWARD = [_complex("fft", n) for n in (127, 1009, 4099)]
TABLE = [
    *(_complex("fft", n, ROWS) for n in (64, 1024, 4096, 16384)),
    _complex("fft", 65536, CLUSTERS),
    _complex("fft", 1048576),
    _complex("fft", 1000, ROWS),
    *AWKWARD,
    _complex("ifft", 1024, ROWS),
    _complex("ifft", 65536, CLUSTERS),
    Row("ifft", (16384, 1024), torch.complex128, ROWS, note="complex128"),
    Row("fft", (32768, 1024), torch.float32, ROWS, note="of real values"),
    *(row for n in (400, 1024, 4096) for row in _real("", (2**26 // n, n), ROWS)),
    *_real("", (2048, 32768), CLUSTERS),
    Row("rfft", (16384, 2048), torch.float32, ROWS, {"n": 4096}, "padded from 2048"),
    Row("fft", (64, 512, 768), torch.complex64, MIDDLE, {"dim": 1}, "dim=1"),
    Row("rfft", (32, 2048, 768), torch.float32, MIDDLE, {"dim": 1}, "dim=1"),
    *_real("2", (128, 64, 64, 64), SMALL_PLANES),
    *_real("2", (32, 32, 128, 128), SMALL_PLANES),
    *_real("2", (16, 32, 256, 256), CLUSTERS),
    *_real("2", (32, 1024, 1024), PLANES),
    Row("rfft2", (256, 14, 14, 384), torch.float32, SMALL_PLANES, _CHANNELS_LAST, "NHWC"),
    Row("rfft2", (4, 90, 180, 768), torch.float32, PLANES, _CHANNELS_LAST, "NHWC"),
    Row("ifft2", (8, 15, 640, 368), torch.complex64, PLANES, {"norm": "ortho"}),
    Row("fft2", (2048, 128, 128), torch.complex64, SMALL_PLANES),
    Row("fftn", (256, 256, 256), torch.complex64, VOLUMES),
    *_real("n", (512, 512, 512), VOLUMES),
    Row("rfft", (16384, 4096), torch.bfloat16, ROWS, note="bfloat16"),
]
# The targets for the means were set on the rows above, so these count only in the published means.
FURTHER = [
    *(_complex("fft", n, SHORT_ROWS) for n in (11, 48)),
    _complex("fft", 32768, CLUSTERS),
    *(_complex("fft", n) for n in (100003, 2**24)),
    *(
        Row("fft", (2**25 // n, n), torch.complex32, SHORT_ROWS, note="float16")
        for n in (256, 1024)
    ),
    *(
        Row("fft", (2**17 // n, n, 256), torch.complex64, LONG_MIDDLE, {"dim": 1}, "dim=1")
        for n in (8192, 16384)
    ),
    Row("fft2", (512, 256, 256), torch.complex64, CLUSTERS),
]
