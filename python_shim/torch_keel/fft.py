"""`torch.fft`, with the same signatures, computed by Keel's operators."""

import warnings
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Protocol, TypeVar

import torch
from torch import Tensor
from torch.fft import fftfreq, fftshift, ifftshift, rfftfreq

from torch_keel import _library  # noqa: F401  (It registers torch.ops.keel.)
from torch_keel._plan_cache import get_plan_cache
from torch_keel._plan_nodes import Plan1d, PlanNd

__all__ = [
    "Plan1d", "PlanNd",
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "get_plan_cache", "hfft", "hfft2", "hfftn",
    "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "ihfft2", "ihfftn", "irfft", "irfft2",
    "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

_Ints = Sequence[int] | int | None
_Function = TypeVar("_Function", bound=Callable[..., Tensor])


class _OneDimension(Protocol):
    def __call__(
        self,
        input: Tensor,
        n: int | None = ...,
        dim: int = ...,
        norm: str | None = ...,
        *,
        out: Tensor | None = ...,
    ) -> Tensor: ...


class _SeveralDimensions(Protocol):
    def __call__(
        self,
        input: Tensor,
        s: _Ints = ...,
        dim: _Ints = ...,
        norm: str | None = ...,
        *,
        out: Tensor | None = ...,
    ) -> Tensor: ...


def _copy_to(out: Tensor, result: Tensor, name: str) -> Tensor:
    if torch.is_grad_enabled() and (result.requires_grad or out.requires_grad):
        raise RuntimeError(f"{name}(): out= has no gradient, but an argument requires one.")
    if out.device != result.device:
        raise RuntimeError(
            f"{name}(): out is on {out.device}, but the input is on {result.device}."
        )
    if (out.is_complex(), out.is_floating_point()) != (
        result.is_complex(),
        not result.is_complex(),
    ):
        wanted = "complex" if result.is_complex() else "floating point"
        raise RuntimeError(f"{name} expects a {wanted} output tensor, but got {out.dtype}")
    if out.shape != result.shape:
        if out.numel() > 0:
            message = f"{name}(): out was resized from {list(out.shape)} to {list(result.shape)}."
            warnings.warn(message, stacklevel=3)
        out.resize_(result.shape)
    return out.copy_(result)


def _as_sequence(value: _Ints) -> object:
    return (value,) if isinstance(value, Integral | torch.SymInt) else value


def _named(function: _Function, name: str) -> _Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"As `torch.fft.{name}`, keeping the input's order of dimensions in memory."
    return function


def _in_one_dimension(name: str) -> _OneDimension:
    operator: Callable[..., Tensor] = getattr(torch.ops.keel, name).default

    def transform(
        input: Tensor,
        n: int | None = None,
        dim: int = -1,
        norm: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        result = operator(input, n, dim, norm)
        return result if out is None else _copy_to(out, result, name)

    return _named(transform, name)


def _in_several_dimensions(name: str, default_dims: _Ints = None) -> _SeveralDimensions:
    operator: Callable[..., Tensor] = getattr(torch.ops.keel, name).default

    def transform(
        input: Tensor,
        s: _Ints = None,
        dim: _Ints = default_dims,
        norm: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        result = operator(input, _as_sequence(s), _as_sequence(dim), norm)
        return result if out is None else _copy_to(out, result, name)

    return _named(transform, name)


fft = _in_one_dimension("fft")
ifft = _in_one_dimension("ifft")
rfft = _in_one_dimension("rfft")
irfft = _in_one_dimension("irfft")
hfft = _in_one_dimension("hfft")
ihfft = _in_one_dimension("ihfft")

fft2 = _in_several_dimensions("fft2", (-2, -1))
ifft2 = _in_several_dimensions("ifft2", (-2, -1))
rfft2 = _in_several_dimensions("rfft2", (-2, -1))
irfft2 = _in_several_dimensions("irfft2", (-2, -1))
hfft2 = _in_several_dimensions("hfft2", (-2, -1))
ihfft2 = _in_several_dimensions("ihfft2", (-2, -1))

fftn = _in_several_dimensions("fftn")
ifftn = _in_several_dimensions("ifftn")
rfftn = _in_several_dimensions("rfftn")
irfftn = _in_several_dimensions("irfftn")
hfftn = _in_several_dimensions("hfftn")
ihfftn = _in_several_dimensions("ihfftn")
