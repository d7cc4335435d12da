"""The discrete cosine transforms of `torch_keel.fft`."""

import torch
from torch import Tensor

from torch_keel.fft._transforms import Ints, as_sequence


def dct(
    x: Tensor, type: int = 2, n: int | None = None, dim: int = -1, norm: str | None = None
) -> Tensor:
    """As `scipy.fft.dct`: the cosine transform of type 1 to 4, padded or cropped to `n` points."""
    result: Tensor = torch.ops.keel.dct.default(x, type, n, dim, norm)
    return result


def idct(
    x: Tensor, type: int = 2, n: int | None = None, dim: int = -1, norm: str | None = None
) -> Tensor:
    """The inverse of `dct` with the same `type` and `norm`."""
    result: Tensor = torch.ops.keel.idct.default(x, type, n, dim, norm)
    return result


def dctn(
    x: Tensor, type: int = 2, s: Ints = None, dim: Ints = None, norm: str | None = None
) -> Tensor:
    """`dct` along each of `dim`. The default is the last `len(s)` dimensions, or all."""
    result: Tensor = torch.ops.keel.dctn.default(x, type, as_sequence(s), as_sequence(dim), norm)
    return result


def idctn(
    x: Tensor, type: int = 2, s: Ints = None, dim: Ints = None, norm: str | None = None
) -> Tensor:
    """The inverse of `dctn` with the same `type` and `norm`."""
    result: Tensor = torch.ops.keel.idctn.default(x, type, as_sequence(s), as_sequence(dim), norm)
    return result
