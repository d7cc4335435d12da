"""This rank's part of a DTensor, on its way through a distributed transform."""

import itertools
import math
from typing import NamedTuple

import torch
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard

from torch_keel import fft
from torch_keel.distributed._exchange import AllToAll, Pack
from torch_keel.distributed._shards import Layout, as_dtensor, local_part, mesh_of, order_of
from torch_keel.fft._transforms import SeveralDimensions

# cuFFT's and ATen's paths copy what they are given up to four times. They get this many chunks.
_CHUNKS = 8


def shard_sizes(length: int, ranks: int) -> list[int]:
    """What each rank has of a sharded dimension. As with `torch.chunk`, the last may have none."""
    chunk = -(-length // ranks)
    return [max(0, min(chunk, length - rank * chunk)) for rank in range(ranks)]


def _shard_ranges(length: int, ranks: int) -> list[range]:
    ends = itertools.accumulate(shard_sizes(length, ranks), initial=0)
    return list(itertools.starmap(range, itertools.pairwise(ends)))


def _overlap(one: range, other: range) -> int:
    return len(range(max(one.start, other.start), min(one.stop, other.stop)))


class Step(NamedTuple):
    """A local transform. None of `dims` is sharded, and some other dimension is."""

    function: SeveralDimensions
    lengths: list[int]
    dims: list[int]


class Field:
    """It holds the only reference to its part, so each step frees the result of the one before."""

    def __init__(self, tensor: DTensor) -> None:
        placements = tensor.placements
        self.shape = list(tensor.shape)
        # The mesh's dimension, for each of the field's that is sharded.
        self.sharded = {p.dim: index for index, p in enumerate(placements) if type(p) is Shard}
        if len(self.sharded) + placements.count(Replicate()) < len(placements):
            raise ValueError(
                f"A distributed transform cannot take the placements {placements}. Redistribute "
                "the input so that each is Replicate, or a Shard of a dimension of its own."
            )
        self._mesh, self._order = mesh_of(tensor), order_of(tensor)
        self._part = local_part(tensor, placements, placements)
        for dim, mesh_dim in self.sharded.items():
            # The all-to-all goes by the group, which sorts its ranks.
            if (self._mesh.mesh.diff(dim=mesh_dim) < 0).any():
                raise ValueError(
                    f"The ranks of a mesh must be in rising order, not {self._mesh.mesh.tolist()}."
                )
            sizes = shard_sizes(self.shape[dim], self.ranks_along(dim))
            if self._part.shape[dim] != sizes[self._mesh.get_local_rank(mesh_dim)]:
                raise ValueError(
                    f"This rank has {self._part.shape[dim]} of the {self.shape[dim]} entries of "
                    f"dimension {dim}. A DTensor's ranks must have {sizes}."
                )

    def ranks_along(self, dim: int) -> int:
        return self._mesh.size(self.sharded[dim])

    def as_dtensor(self) -> DTensor:
        placements: list[Placement] = [Replicate()] * self._mesh.ndim
        for dim, mesh_dim in self.sharded.items():
            placements[mesh_dim] = Shard(dim)
        return as_dtensor(self._part, Layout(self._mesh, placements, self.shape, self._order))

    def shorten(self, dim: int, size: int) -> None:
        """Keeps at most `size` entries: a view, or for a sharded dimension an all-to-all."""
        if size >= self.shape[dim]:
            return
        if dim in self.sharded:
            self._reshard_prefix(dim, size)
        else:
            self._part = self._part.narrow(dim, 0, size)
        self.shape[dim] = size

    def _reshard_prefix(self, dim: int, size: int) -> None:
        """Shards the first entries of a sharded dimension over all its ranks again."""
        group = self._mesh.get_group(self.sharded[dim])
        before, after = (_shard_ranges(n, group.size()) for n in (self.shape[dim], size))
        leaving = [_overlap(before[group.rank()], other) for other in after]
        arriving = [_overlap(other, after[group.rank()]) for other in before]

        self._part = self._part.movedim(dim, 0)[: sum(leaving)]
        others = self._part.shape[1:]
        sent, received = ([n * others.numel() for n in each] for each in (leaving, arriving))
        self._part = Pack.apply(self._part, [sum(leaving)], 0)
        self._part = AllToAll.apply(self._part, sent, received, group)
        self._unpack([sum(arriving), *others], dim)

    def _unpack(self, shape: list[int], dim: int) -> None:
        """What arrived has `dim` outermost, and so does `shape`."""
        self._part = self._part.view(shape).movedim(0, dim)
        self._order = [dim, *(other for other in range(len(shape)) if other != dim)]

    def _kernel_passes(self, step: Step) -> int:
        """The passes over memory that Keel's kernels would make, or 0 if it takes more memory."""
        name = step.function.__name__
        passes: int = torch.ops.keel._kernel_passes(self._part, name, step.lengths, step.dims)
        return passes

    def _longest_besides(self, dims: list[int]) -> int:
        return max(set(range(len(self.shape))) - set(dims), key=self._part.size)

    def fits_in_memory(self, step: Step) -> bool:
        """Otherwise its dimensions have to be taken one at a time, to keep within three shards."""
        if len(step.dims) == 1 or self._part.numel() == 0:
            return True
        passes = self._kernel_passes(step)
        if passes == 0:
            return self._part.size(self._longest_besides(step.dims)) >= _CHUNKS
        # Real values have no room for the spectrum between two passes, so that takes scratch.
        return passes == 1 or step.function in (fft.fftn, fft.ifftn)

    def transform(self, step: Step, norm: str | None) -> None:
        function, lengths, dims = step
        if self._part.numel() == 0 or self._kernel_passes(step) > 0:
            self._part = function(self._part, lengths, dims, norm)
        else:
            cut = self._longest_besides(dims)
            pieces = [function(p, lengths, dims, norm) for p in self._part.chunk(_CHUNKS, cut)]
            del self._part
            pieces = [piece.permute(self._order) for piece in pieces]
            joined = torch.cat(pieces, self._order.index(cut))
            self._part = joined.movedim(list(range(joined.ndim)), self._order)
        for dim in dims:
            self.shape[dim] = self._part.shape[dim]

    def exchange(self, source: int, target: int) -> None:
        """Moves a sharding to another dimension, by one copy and one all-to-all.

        `source` goes outermost in each block, so the blocks that arrive are the new part as they
        lie. `DTensor.redistribute` would pad uneven shards, copy twice, and on the CPU gather.
        """
        self.sharded[target] = self.sharded.pop(source)
        group = self._mesh.get_group(self.sharded[target])
        before, after = (shard_sizes(self.shape[dim], group.size()) for dim in (source, target))
        others = [n for dim, n in enumerate(self._part.shape) if dim not in (source, target)]
        sent = [before[group.rank()] * n * math.prod(others) for n in after]
        received = [n * after[group.rank()] * math.prod(others) for n in before]

        self._part = self._part.movedim(source, 0)
        shape, inner = list(self._part.shape), target + (target < source)
        self._part = Pack.apply(self._part, after, inner)
        self._part = AllToAll.apply(self._part, sent, received, group)
        shape[0], shape[inner] = self.shape[source], after[group.rank()]
        self._unpack(shape, source)
