"""Transforms of a DTensor that may be sharded on a transformed dimension, in little memory.

Each rank transforms the dimensions that it has whole. An all-to-all then moves the sharding to
another dimension, and the result stays sharded there.
"""

import math
from collections.abc import Container, Mapping, Sequence
from typing import TypeVar, cast

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from torch_keel import fft
from torch_keel.distributed._field import Field, Step, shard_sizes
from torch_keel.distributed._sharding import transformed_dims
from torch_keel.fft._transforms import Ints, SeveralDimensions, as_sequence

__all__ = ["fftn", "ifftn", "irfftn", "rfftn"]

_Input = TypeVar("_Input", bound=Tensor)

# Two shards are live at once, so this keeps them within three even ones.
_MAX_IMBALANCE = 1.5
# Padding may outgrow both the input and the spectrum by this much, to save an exchange.
_MAX_GROWTH = 1.1


def _imbalance(size: int, ranks: int) -> float:
    """The largest shard over an even one."""
    return shard_sizes(size, ranks)[0] * ranks / size


class _Schedule:
    """What is left of a transform, and which part of it may come next."""

    def __init__(
        self,
        function: SeveralDimensions,
        shape: Sequence[int],
        lengths: Mapping[int, int],
        norm: str | None,
    ) -> None:
        self._function, self._lengths, self._norm = function, lengths, norm
        self._remaining = list(lengths)
        self._onesided_dim = self._remaining[-1]
        self._wanted = [self._entries(dim, size) for dim, size in enumerate(shape)]
        self._max_elements = _MAX_GROWTH * max(math.prod(shape), math.prod(self._wanted))

    def run(self, field: Field) -> None:
        self._advance(field)
        while self._remaining:
            source = next(
                d for d in sorted(self._remaining) if self._ready(field.sharded.keys() - {d})
            )
            field.exchange(source, self._target(field, source))
            self._advance(field)

    def _ready(self, sharded: Container[int]) -> list[int]:
        """A real transform begins with the one-sided dimension, and its inverse ends with it."""
        local = [dim for dim in self._remaining if dim not in sharded]
        onesided_waits = self._onesided_dim in self._remaining and self._onesided_dim in sharded
        if self._function is fft.rfftn and onesided_waits:
            return []
        if self._function is fft.irfftn and local != self._remaining:
            return [dim for dim in local if dim != self._onesided_dim]
        return local

    def _entries(self, dim: int, size: int) -> int:
        """How many entries of a dimension its transform reads, with any padding."""
        if (length := self._lengths.get(dim, -1)) == -1:
            return size
        is_onesided = self._function is fft.irfftn and dim == self._onesided_dim
        return length // 2 + 1 if is_onesided else length

    def _trim(self, field: Field, ready: Container[int]) -> None:
        """Drops what `s` cuts off, before a step pads it in another dimension."""
        wanted = self._wanted
        waiting = [dim for dim in self._remaining if dim not in ready]
        # With two entries, a dimension that has to wait can still take a sharding.
        kept = {dim: max(wanted[dim], 2 if dim in waiting else 1) for dim in self._remaining}
        for dim in kept.keys() - field.sharded.keys():
            field.shorten(dim, kept[dim])
        # Each of the others costs an exchange, so the deepest cut comes first.
        sharded = [dim for dim in waiting if dim in field.sharded]
        max_elements = self._max_elements
        for dim in sorted(sharded, key=lambda dim: kept[dim] / field.shape[dim]):
            padded = (field.shape[d] if d in waiting else size for d, size in enumerate(wanted))
            if math.prod(padded) > max_elements:
                field.shorten(dim, kept[dim])
                max_elements /= _imbalance(field.shape[dim], field.ranks_along(dim))

    def _advance(self, field: Field) -> None:
        dims = self._ready(field.sharded)
        self._trim(field, dims)
        if dims:
            self._remaining = [dim for dim in self._remaining if dim not in dims]
            steps = [self._step(dims)]
            if not field.fits_in_memory(steps[0]):
                in_turn = reversed(dims) if self._function is fft.rfftn else dims
                steps = [self._step([dim]) for dim in in_turn]
            for step in steps:
                field.transform(step, self._norm)

    def _step(self, dims: list[int]) -> Step:
        two_sided = fft.fftn if self._function in (fft.fftn, fft.rfftn) else fft.ifftn
        function = self._function if self._onesided_dim in dims else two_sided
        return Step(function, [self._lengths[dim] for dim in dims], dims)

    def _target(self, field: Field, source: int) -> int:
        """One that is even enough, then one that needs no second exchange, then a transformed one.

        Of equals it takes the first, so a transform and its inverse lead back to dimension 0.
        """
        ranks = field.ranks_along(source)

        def cost(dim: int) -> tuple[float, bool, bool]:
            imbalance = _imbalance(field.shape[dim], ranks)
            return max(imbalance, _MAX_IMBALANCE), dim in self._remaining, dim not in self._lengths

        free = [
            dim for dim, size in enumerate(field.shape) if dim not in field.sharded and size > 1
        ]
        if not free:
            raise ValueError(
                f"The sharding of dimension {source} must move to another that is longer than 1, "
                f"and {field.shape}, sharded on {sorted(field.sharded)}, has none free."
            )
        return min(free, key=cost)


# A compiler could not ask which engine takes a step.
@torch.compiler.disable  # type: ignore[untyped-decorator]
def _transform_field(
    function: SeveralDimensions, input: DTensor, s: Ints, dim: Ints, norm: str | None
) -> Tensor:
    field = Field(input)
    # Every rank refuses a wrong argument here, before any of them waits for another.
    function(torch.empty(input.shape, dtype=input.dtype, device="meta"), s, dim, norm)
    lengths = cast(Sequence[int] | None, as_sequence(s))
    dims = transformed_dims(input.ndim, lengths, dim)
    if not (field.sharded and dims):
        return function(input, s, dim, norm)
    by_dim = dict(zip(dims, lengths or [-1] * len(dims), strict=True))
    _Schedule(function, field.shape, by_dim, norm).run(field)
    return field.as_dtensor()


def _transform(
    function: SeveralDimensions, input: _Input, s: Ints, dim: Ints, norm: str | None
) -> _Input:
    if not isinstance(input, DTensor) or input.numel() == 0:
        return cast(_Input, function(input, s, dim, norm))
    return cast(_Input, _transform_field(function, input, s, dim, norm))


def fftn(input: _Input, s: Ints = None, dim: Ints = None, norm: str | None = None) -> _Input:
    """Computes the discrete Fourier transform of a sharded tensor.

    It gives the values of :func:`torch.fft.fftn`, and has reverse-mode derivatives. Every rank of
    the mesh must call it. The sharding of a transformed dimension moves to another dimension, by
    an all-to-all.

    Args:
        input (DTensor): A real or complex tensor, sharded or replicated. A plain tensor is
            transformed as it is.
        s: The global length to zero-pad or crop each of ``dim`` to. Default: the input's sizes.
        dim: The dimensions to transform. Default: the last ``len(s)``, or all without ``s``.
        norm: ``"backward"`` (the default), ``"forward"`` or ``"ortho"``.

    Returns:
        DTensor: A complex tensor on the same mesh, of the global shape and the dtype that
        :func:`torch_keel.fft.fftn` gives.

    Raises:
        ValueError: If a placement is ``Partial`` or a strided shard, or the sharding has no free
            dimension longer than 1 to move to.

    Example:
        >>> # Needs 2 ranks, after torch.distributed.init_process_group("gloo").
        >>> from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
        >>> mesh = init_device_mesh("cpu", (2,))
        >>> field = distribute_tensor(torch.randn(16, 16, 16), mesh, [Shard(0)])
        >>> spectrum = distributed.fftn(field)
        >>> spectrum.placements, spectrum.to_local().shape
        ((Shard(dim=1),), torch.Size([16, 8, 16]))
    """
    return _transform(fft.fftn, input, s, dim, norm)


def ifftn(input: _Input, s: Ints = None, dim: Ints = None, norm: str | None = None) -> _Input:
    """Computes the inverse of :func:`fftn`.

    It gives the values of :func:`torch.fft.ifftn`, and has reverse-mode derivatives. Every rank of
    the mesh must call it. The sharding of a transformed dimension moves to another dimension, by
    an all-to-all.

    Args:
        input (DTensor): A real or complex tensor, sharded or replicated. A plain tensor is
            transformed as it is.
        s: The global length to zero-pad or crop each of ``dim`` to. Default: the input's sizes.
        dim: The dimensions to transform. Default: the last ``len(s)``, or all without ``s``.
        norm: ``"backward"`` (the default), ``"forward"`` or ``"ortho"``.

    Returns:
        DTensor: A complex tensor on the same mesh, of the global shape and the dtype that
        :func:`torch_keel.fft.ifftn` gives.

    Raises:
        ValueError: If a placement is ``Partial`` or a strided shard, or the sharding has no free
            dimension longer than 1 to move to.

    Example:
        >>> # Needs 2 ranks, after torch.distributed.init_process_group("gloo").
        >>> from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
        >>> mesh = init_device_mesh("cpu", (2,))
        >>> field = distribute_tensor(torch.randn(16, 16, 16), mesh, [Shard(0)])
        >>> restored = distributed.ifftn(distributed.fftn(field))
        >>> restored.placements
        (Shard(dim=0),)
        >>> torch.allclose(restored.to_local().real, field.to_local(), atol=1e-5)
        True
    """
    return _transform(fft.ifftn, input, s, dim, norm)


def rfftn(input: _Input, s: Ints = None, dim: Ints = None, norm: str | None = None) -> _Input:
    """Computes the one-sided Fourier transform of a sharded real tensor.

    It gives the values of :func:`torch.fft.rfftn`, and has reverse-mode derivatives. Every rank of
    the mesh must call it. The sharding of a transformed dimension moves to another dimension, by
    an all-to-all.

    Args:
        input (DTensor): A real tensor, sharded or replicated. A plain tensor is
            transformed as it is.
        s: The global length to zero-pad or crop each of ``dim`` to. Default: the input's sizes.
        dim: The dimensions to transform. Default: the last ``len(s)``, or all without ``s``.
        norm: ``"backward"`` (the default), ``"forward"`` or ``"ortho"``.

    Returns:
        DTensor: A complex tensor on the same mesh, of the global shape and the dtype that
        :func:`torch_keel.fft.rfftn` gives.

    Raises:
        ValueError: If a placement is ``Partial`` or a strided shard, or the sharding has no free
            dimension longer than 1 to move to.

    Example:
        >>> # Needs 2 ranks, after torch.distributed.init_process_group("gloo").
        >>> from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
        >>> mesh = init_device_mesh("cpu", (2,))
        >>> field = distribute_tensor(torch.randn(16, 16, 16), mesh, [Shard(0)])
        >>> spectrum = distributed.rfftn(field)
        >>> spectrum.shape, spectrum.placements
        (torch.Size([16, 16, 9]), (Shard(dim=1),))
    """
    return _transform(fft.rfftn, input, s, dim, norm)


def irfftn(input: _Input, s: Ints = None, dim: Ints = None, norm: str | None = None) -> _Input:
    """Computes the inverse of :func:`rfftn`.

    It gives the values of :func:`torch.fft.irfftn`, and has reverse-mode derivatives. Every rank of
    the mesh must call it. The sharding of a transformed dimension moves to another dimension, by
    an all-to-all.

    Args:
        input (DTensor): A one-sided spectrum, sharded or replicated. A plain tensor is
            transformed as it is.
        s: The result's global length along each of ``dim``. Default: the input's sizes, but
            ``2 * (size - 1)`` along the last, so an odd length must be given.
        dim: The dimensions to transform. Default: the last ``len(s)``, or all without ``s``.
        norm: ``"backward"`` (the default), ``"forward"`` or ``"ortho"``.

    Returns:
        DTensor: A real tensor on the same mesh, of the global shape and the dtype that
        :func:`torch_keel.fft.irfftn` gives.

    Raises:
        ValueError: If a placement is ``Partial`` or a strided shard, or the sharding has no free
            dimension longer than 1 to move to.

    Example:
        >>> # Needs 2 ranks, after torch.distributed.init_process_group("gloo").
        >>> from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
        >>> mesh = init_device_mesh("cpu", (2,))
        >>> field = distribute_tensor(torch.randn(16, 16, 16), mesh, [Shard(0)])
        >>> restored = distributed.irfftn(distributed.rfftn(field), s=field.shape)
        >>> restored.placements
        (Shard(dim=0),)
        >>> torch.allclose(restored.to_local(), field.to_local(), atol=1e-5)
        True
    """
    return _transform(fft.irfftn, input, s, dim, norm)
