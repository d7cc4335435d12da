"""Operators that only move values: where each value comes from, and where it goes."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import fx

from torch_keel._compile import constants, graph
from torch_keel._compile.codegen.indices import Bound, Index, Indices, reshaped, with_index
from torch_keel._compile.graph import aten, prims, value
from torch_keel._compile.sizes import same_size


@dataclass(frozen=True)
class Piece:
    """An element of a tensor, or a number, which counts only within the bounds."""

    source: fx.Node | complex
    indices: Indices = ()
    bounds: tuple[Bound, ...] = ()


class _Operator:
    """A node's arguments. Its methods return None for a size that is not static."""

    def __init__(self, node: fx.Node) -> None:
        self.node, self.given = node, graph.arguments(node)
        self.input = node.all_input_nodes[0]
        self.sizes, self.input_sizes = value(node).shape, value(self.input).shape

    def sources(self, indices: Indices) -> list[Piece] | None:
        """The result's element is the first piece that is within its bounds."""
        raise NotImplementedError

    def destination(self, _indices: Indices) -> Piece | None:
        """Where an element of the input goes, if each of the result's has just one such source."""
        return None

    def _dim(self, name: str = "dim") -> int:
        return int(self.given[name]) % len(self.input_sizes)

    def _start(self, name: str = "start") -> int | None:
        start, size = self.given[name] or 0, self.input_sizes[self._dim()]
        if isinstance(start, int) and isinstance(size, int):
            return max(start + size, 0) if start < 0 else start
        return None


class _Bijection(_Operator):
    def sources(self, indices: Indices) -> list[Piece] | None:
        moved = self._move(indices, forward=False)
        return None if moved is None else [Piece(self.input, moved)]

    def destination(self, indices: Indices) -> Piece | None:
        moved = self._move(indices, forward=True)
        return None if moved is None else Piece(self.node, moved)

    def _move(self, indices: Indices, *, forward: bool) -> Indices | None:
        raise NotImplementedError


class _Permute(_Bijection):
    def _move(self, indices: Indices, *, forward: bool) -> Indices:
        order = [dim % len(indices) for dim in self.given["dims"]]
        return tuple(indices[order[i] if forward else order.index(i)] for i in range(len(order)))


class _Reshape(_Bijection):
    def _move(self, indices: Indices, *, forward: bool) -> Indices | None:
        sizes = self.input_sizes, self.sizes
        return reshaped(indices, *(sizes if forward else sizes[::-1]))


class _Flip(_Bijection):
    def _move(self, indices: Indices, *, forward: bool) -> Indices | None:
        for dim in self.given["dims"]:
            if not (indices and isinstance(self.sizes[dim], int)):
                return None
            indices = with_index(indices, dim, indices[dim] * -1 + (self.sizes[dim] - 1))
        return indices


class _Roll(_Bijection):
    """Indexing of one dimension, if the index is that of a `roll`."""

    def _move(self, indices: Indices, *, forward: bool) -> Indices | None:
        *others, index = self.given["indices"]
        dim = len(others)
        if any(others) or index is None or not isinstance(size := self.input_sizes[dim], int):
            return None
        if (shift := constants.roll_shift(index, size)) is None:
            return None
        return with_index(indices, dim, indices[dim].rolled(-shift if forward else shift, size))


class _Slice(_Operator):
    def sources(self, indices: Indices) -> list[Piece] | None:
        dim, start, step = self._dim(), self._start(), self.given["step"]
        if start is None or not isinstance(step, int):
            return None
        return [Piece(self.input, with_index(indices, dim, indices[dim] * step + start))]

    def destination(self, indices: Indices) -> Piece | None:
        dim, start = self._dim(), self._start()
        if start is None or self.given["step"] != 1 or not isinstance(self.sizes[dim], int):
            return None
        bound = Bound(indices[dim], start, start + self.sizes[dim])
        return Piece(self.node, with_index(indices, dim, indices[dim] + -start), (bound,))


class _Select(_Operator):
    def sources(self, indices: Indices) -> list[Piece] | None:
        dim, index = self._dim(), self._start("index")
        if index is None:
            return None
        return [Piece(self.input, (*indices[:dim], Index(offset=index), *indices[dim:]))]

    def destination(self, indices: Indices) -> Piece | None:
        dim, index = self._dim(), self._start("index")
        if index is None:
            return None
        return Piece(self.node, with_index(indices, dim), (Bound(indices[dim], index, index + 1),))


class _Unfold(_Operator):
    def sources(self, indices: Indices) -> list[Piece] | None:
        if not (self.input_sizes and isinstance(self.given["step"], int)):
            return None
        dim = self._dim("dimension")
        index = (indices[dim] * self.given["step"]).plus(indices[-1])
        return [Piece(self.input, with_index(indices[:-1], dim, index))]


class _Pad(_Operator):
    def sources(self, indices: Indices) -> list[Piece] | None:
        pad, bounds = self.given["pad"], []
        if len(self.node.all_input_nodes) > 1:
            return None
        for i, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True)):
            dim = len(indices) - 1 - i
            if before or after:
                if not isinstance(self.input_sizes[dim], int):
                    return None
                bounds.append(Bound(indices[dim], before, before + self.input_sizes[dim]))
                indices = with_index(indices, dim, indices[dim] + -before)
        return [Piece(self.input, indices, tuple(bounds)), Piece(self.given["value"])]

    def destination(self, indices: Indices) -> Piece | None:
        """Negative amounts crop."""
        pad, bounds = self.given["pad"], []
        if self.sources(indices) is None or max(pad, default=0) > 0:
            return None
        for dim, before in zip(reversed(range(len(indices))), pad[::2], strict=False):
            if not same_size(self.sizes[dim], self.input_sizes[dim]):
                bounds.append(Bound(indices[dim], -before, self.sizes[dim] - before))
                indices = with_index(indices, dim, indices[dim] + before)
        return Piece(self.node, indices, tuple(bounds))


class _SliceScatter(_Operator):
    def sources(self, indices: Indices) -> list[Piece] | None:
        dim, start, source = self._dim(), self._start(), self.given["src"]
        if start is None or self.given["step"] != 1 or not isinstance(value(source).size(dim), int):
            return None
        bound = Bound(indices[dim], start, start + value(source).size(dim))
        inside = Piece(source, with_index(indices, dim, indices[dim] + -start), (bound,))
        return [inside, Piece(self.input, indices)]


class _Cat(_Operator):
    def sources(self, indices: Indices) -> list[Piece] | None:
        dim, start, pieces = self.given["dim"] % len(indices), 0, []
        for tensor in self.given["tensors"]:
            if not (graph.is_rewritable(tensor) and isinstance(value(tensor).size(dim), int)):
                return None
            bound = Bound(indices[dim], start, start + value(tensor).size(dim))
            pieces.append(Piece(tensor, with_index(indices, dim, indices[dim] + -start), (bound,)))
            start = bound.end
        return pieces

    def destinations(self, source: fx.Node, indices: Indices) -> list[Piece] | None:
        dim, pieces = self.given["dim"] % len(indices), self.sources(indices)
        return pieces and [
            Piece(self.node, with_index(indices, dim, indices[dim] + piece.bounds[0].start))
            for piece in pieces
            if piece.source is source
        ]


_RESHAPES = (
    aten.reshape.default, aten.view.default, aten._unsafe_view.default, aten.unsqueeze.default,
    aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims,
)  # fmt: skip

_OPERATORS: dict[object, Callable[[fx.Node], _Operator]] = {
    **dict.fromkeys(_RESHAPES, _Reshape),
    aten.permute.default: _Permute,
    prims.rev.default: _Flip,
    aten.index.Tensor: _Roll,
    aten._unsafe_index.Tensor: _Roll,
    aten.slice.Tensor: _Slice,
    aten.select.int: _Select,
    aten.unfold.default: _Unfold,
    aten.constant_pad_nd.default: _Pad,
    aten.slice_scatter.default: _SliceScatter,
    aten.cat.default: _Cat,
}


def sources(node: fx.Node, indices: Indices) -> list[Piece] | None:
    """Of one element of its result. None unless it only moves values, in a way that is known."""
    return _OPERATORS[node.target](node).sources(indices) if node.target in _OPERATORS else None


def destinations(node: fx.Node, source: fx.Node, indices: Indices) -> list[Piece] | None:
    """Of one element of an input. None unless each element of the result has one such source."""
    operator = _OPERATORS[node.target](node) if node.target in _OPERATORS else None
    if isinstance(operator, _Cat):
        return operator.destinations(source, indices)
    piece = operator.destination(indices) if operator and source is operator.input else None
    return [piece] if piece else None
