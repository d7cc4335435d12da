"""The discrete cosine transforms of `torch_keel.fft`."""

import torch
from torch import Tensor

from torch_keel.fft._transforms import Ints, as_sequence


def dct(
    x: Tensor, type: int = 2, n: int | None = None, dim: int = -1, norm: str | None = None
) -> Tensor:
    """Computes the discrete cosine transform along one dimension, as :func:`scipy.fft.dct` does.

    Args:
        x: A real or complex tensor, with any strides. Complex values are transformed part by part.
        type: The type of the transform: 1, 2, 3 or 4. Type 1 needs at least 2 points.
        n: The length to zero-pad or crop the input to. Default: its size along ``dim``.
        dim: The dimension to transform. Default: the last.
        norm: ``"backward"`` (the default) scales only the inverse transform, ``"forward"`` only
            the forward one, and ``"ortho"`` makes both orthonormal.

    Returns:
        A tensor of the shape of ``x``, with ``n`` entries along ``dim``. It has the dtype
        of ``x``, except that bfloat16 gives float32, integers give the default dtype, and
        autocast widens half precision to single.

    Example:
        >>> fft.dct(torch.ones(4), norm="ortho")
        tensor([2., 0., 0., 0.])
    """
    result: Tensor = torch.ops.keel.dct.default(x, type, n, dim, norm)
    return result


def idct(
    x: Tensor, type: int = 2, n: int | None = None, dim: int = -1, norm: str | None = None
) -> Tensor:
    """Computes the inverse of :func:`dct` with the same ``type`` and ``norm``.

    Args:
        x: A real or complex tensor, with any strides. Complex values are transformed part by part.
        type: The type of the transform to invert: 1, 2, 3 or 4.
        n: The length to zero-pad or crop the input to. Default: its size along ``dim``.
        dim: The dimension to transform. Default: the last.
        norm: ``"backward"`` (the default) scales only the inverse transform, ``"forward"`` only
            the forward one, and ``"ortho"`` makes both orthonormal.

    Returns:
        A tensor of the shape of ``x``, with ``n`` entries along ``dim``. It has the dtype
        of ``x``, except that bfloat16 gives float32, integers give the default dtype, and
        autocast widens half precision to single.

    Example:
        >>> fft.idct(fft.dct(torch.tensor([1.5, 2.5, 3.5])))
        tensor([1.5000, 2.5000, 3.5000])
    """
    result: Tensor = torch.ops.keel.idct.default(x, type, n, dim, norm)
    return result


def dctn(
    x: Tensor, type: int = 2, s: Ints = None, dim: Ints = None, norm: str | None = None
) -> Tensor:
    """Computes :func:`dct` along each of several dimensions, as :func:`scipy.fft.dctn` does.

    Args:
        x: A real or complex tensor, with any strides. Complex values are transformed part by part.
        type: The type of the transform: 1, 2, 3 or 4.
        s: The length to zero-pad or crop each of ``dim`` to, or -1 to leave one as it is.
            Default: the input's sizes.
        dim: The dimensions to transform. Default: the last ``len(s)``, or all without ``s``.
        norm: ``"backward"`` (the default) scales only the inverse transform, ``"forward"`` only
            the forward one, and ``"ortho"`` makes both orthonormal.

    Returns:
        A tensor of the shape of ``x``, with the sizes ``s`` along ``dim``. It has the dtype
        of ``x``, except that bfloat16 gives float32, integers give the default dtype, and
        autocast widens half precision to single.

    Example:
        >>> blocks = torch.ones(100, 8, 8)
        >>> coefficients = fft.dctn(blocks, dim=(-2, -1), norm="ortho")
        >>> coefficients.shape, round(coefficients[0, 0, 0].item())
        (torch.Size([100, 8, 8]), 8)
    """
    result: Tensor = torch.ops.keel.dctn.default(x, type, as_sequence(s), as_sequence(dim), norm)
    return result


def idctn(
    x: Tensor, type: int = 2, s: Ints = None, dim: Ints = None, norm: str | None = None
) -> Tensor:
    """Computes the inverse of :func:`dctn` with the same ``type`` and ``norm``.

    Args:
        x: A real or complex tensor, with any strides. Complex values are transformed part by part.
        type: The type of the transform to invert: 1, 2, 3 or 4.
        s: The length to zero-pad or crop each of ``dim`` to, or -1 to leave one as it is.
            Default: the input's sizes.
        dim: The dimensions to transform. Default: the last ``len(s)``, or all without ``s``.
        norm: ``"backward"`` (the default) scales only the inverse transform, ``"forward"`` only
            the forward one, and ``"ortho"`` makes both orthonormal.

    Returns:
        A tensor of the shape of ``x``, with the sizes ``s`` along ``dim``. It has the dtype
        of ``x``, except that bfloat16 gives float32, integers give the default dtype, and
        autocast widens half precision to single.

    Example:
        >>> image = torch.randn(32, 32)
        >>> torch.allclose(fft.idctn(fft.dctn(image)), image, atol=1e-5)
        True
    """
    result: Tensor = torch.ops.keel.idctn.default(x, type, as_sequence(s), as_sequence(dim), norm)
    return result
