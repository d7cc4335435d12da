"""The discrete sine transforms of `torch_keel.fft`."""

import torch
from torch import Tensor


def dst(
    x: Tensor, type: int = 2, n: int | None = None, dim: int = -1, norm: str | None = None
) -> Tensor:
    """Computes the discrete sine transform along one dimension, as :func:`scipy.fft.dst` does.

    Args:
        x: A real or complex tensor, with any strides. Complex values are transformed part by part.
        type: The type of the transform: 2 or 3.
        n: The length to zero-pad or crop the input to. Default: its size along ``dim``.
        dim: The dimension to transform. Default: the last.
        norm: ``"backward"`` (the default) scales only the inverse transform, ``"forward"`` only
            the forward one, and ``"ortho"`` makes both orthonormal.

    Returns:
        A tensor of the shape of ``x``, with ``n`` entries along ``dim``. It has the dtype
        of ``x``, except that bfloat16 gives float32, integers give the default dtype, and
        autocast widens half precision to single.

    Example:
        >>> fft.dst(torch.tensor([1.0, 0.0]))
        tensor([1.4142, 2.0000])
    """
    result: Tensor = torch.ops.keel.dst.default(x, type, n, dim, norm)
    return result


def idst(
    x: Tensor, type: int = 2, n: int | None = None, dim: int = -1, norm: str | None = None
) -> Tensor:
    """Computes the inverse of :func:`dst` with the same ``type`` and ``norm``.

    Args:
        x: A real or complex tensor, with any strides. Complex values are transformed part by part.
        type: The type of the transform to invert: 2 or 3.
        n: The length to zero-pad or crop the input to. Default: its size along ``dim``.
        dim: The dimension to transform. Default: the last.
        norm: ``"backward"`` (the default) scales only the inverse transform, ``"forward"`` only
            the forward one, and ``"ortho"`` makes both orthonormal.

    Returns:
        A tensor of the shape of ``x``, with ``n`` entries along ``dim``. It has the dtype
        of ``x``, except that bfloat16 gives float32, integers give the default dtype, and
        autocast widens half precision to single.

    Example:
        >>> fft.idst(fft.dst(torch.tensor([1.5, 2.5, 3.5])))
        tensor([1.5000, 2.5000, 3.5000])
    """
    result: Tensor = torch.ops.keel.idst.default(x, type, n, dim, norm)
    return result
