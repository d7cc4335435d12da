"""Operators that only move values: where each value comes from, and where it goes."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import fx

from torch_keel._compile import constants, graph
from torch_keel._compile.codegen.indices import Bound, Index, Indices, reshaped, with_index
from torch_keel._compile.graph import aten, prims, value
from torch_keel._compile.sizes import Size, as_expression, at_most, is_one, same_size


@dataclass(frozen=True)
class Piece:
    """An element of a tensor, or a number, which counts only within the bounds."""

    source: fx.Node | complex
    indices: Indices = ()
    bounds: tuple[Bound, ...] = ()


class _Operator:
    """A node's arguments. Its methods return None for what may differ in kind from call to call."""

    def __init__(self, node: fx.Node) -> None:
        self.node, self.given = node, graph.with_sizes(graph.arguments(node))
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

    def _start(self, name: str = "start") -> Size | None:
        start: Size = 0 if self.given[name] is None else self.given[name]
        if at_most(0, start):
            return start
        from_end = start + self.input_sizes[self._dim()]
        if not at_most(start, -1):
            return None
        return from_end if at_most(0, from_end) else torch.sym_max(from_end, 0)


def _part(tensor: fx.Node, indices: Indices, dim: int, start: Size) -> Piece:
    """From indices into a whole, in which the tensor lies from `start` on."""
    bound = Bound.of(indices[dim], start, value(tensor).size(dim))
    return Piece(tensor, with_index(indices, dim, indices[dim] + -start), (bound,))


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
            if not indices:
                return None
            indices = with_index(indices, dim, indices[dim] * -1 + (self.sizes[dim] - 1))
        return indices


class _Roll(_Bijection):
    """Indexing of one dimension, if the index is that of a `roll`."""

    def _move(self, indices: Indices, *, forward: bool) -> Indices | None:
        *others, index = self.given["indices"]
        dim = len(others)
        if any(others) or index is None:
            return None
        size = as_expression(self.input_sizes[dim])
        if (shift := constants.roll_shift(index, size)) is None:
            return None
        return with_index(indices, dim, indices[dim].rolled(-shift if forward else shift, size))


class _Slice(_Operator):
    def sources(self, indices: Indices) -> list[Piece] | None:
        dim, start, step = self._dim(), self._start(), self.given["step"]
        if start is None:
            return None
        return [Piece(self.input, with_index(indices, dim, indices[dim] * step + start))]

    def destination(self, indices: Indices) -> Piece | None:
        if (start := self._start()) is None or not is_one(self.given["step"]):
            return None
        return _part(self.node, indices, self._dim(), start)


class _Select(_Operator):
    def sources(self, indices: Indices) -> list[Piece] | None:
        dim, index = self._dim(), self._start("index")
        if index is None:
            return None
        return [Piece(self.input, (*indices[:dim], Index() + index, *indices[dim:]))]

    def destination(self, indices: Indices) -> Piece | None:
        dim, index = self._dim(), self._start("index")
        if index is None:
            return None
        return Piece(self.node, with_index(indices, dim), (Bound.of(indices[dim], index, 1),))


class _Unfold(_Operator):
    def sources(self, indices: Indices) -> list[Piece] | None:
        if not self.input_sizes:
            return None
        dim = self._dim("dimension")
        index = (indices[dim] * self.given["step"]).plus(indices[-1])
        return [Piece(self.input, with_index(indices[:-1], dim, index))]


class _Pad(_Operator):
    def sources(self, indices: Indices) -> list[Piece] | None:
        if not isinstance(self.given["value"], int | float | complex):
            return None
        inside = self._moved(self.input, indices, 1)
        return [inside, Piece(self.given["value"])]

    def destination(self, indices: Indices) -> Piece | None:
        """Negative amounts crop."""
        if self.sources(indices) is None or not all(at_most(n, 0) for n in self.given["pad"]):
            return None
        return self._moved(self.node, indices, -1)

    def _moved(self, tensor: fx.Node, indices: Indices, sign: int) -> Piece:
        pad, piece = self.given["pad"], Piece(tensor, indices)
        for i, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True)):
            if not (same_size(before, 0) and same_size(after, 0)):
                part = _part(tensor, piece.indices, len(indices) - 1 - i, sign * before)
                piece = Piece(tensor, part.indices, piece.bounds + part.bounds)
        return piece


class _SliceScatter(_Operator):
    def sources(self, indices: Indices) -> list[Piece] | None:
        if (start := self._start()) is None or not is_one(self.given["step"]):
            return None
        return [_part(self.given["src"], indices, self._dim(), start), Piece(self.input, indices)]


class _Cat(_Operator):
    def sources(self, indices: Indices) -> list[Piece] | None:
        dim, tensors = self.given["dim"] % len(indices), self.given["tensors"]
        starts = itertools.accumulate((value(each).size(dim) for each in tensors[:-1]), initial=0)
        return [_part(x, indices, dim, start) for x, start in zip(tensors, starts, strict=True)]

    def destinations(self, source: fx.Node, indices: Indices) -> list[Piece] | None:
        dim, pieces = self.given["dim"] % len(indices), self.sources(indices)
        return pieces and [
            Piece(self.node, with_index(indices, dim, indices[dim] + piece.bounds[0].start))
            for piece in pieces
            if piece.source is source
        ]


_OPERATORS: dict[object, Callable[[fx.Node], _Operator]] = {
    **dict.fromkeys(graph.RESHAPES, _Reshape),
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


def _operator(node: fx.Node) -> _Operator | None:
    if node.target not in _OPERATORS:
        return None
    is_known = all(
        graph.is_rewritable(x) if graph.is_tensor(x) else graph.is_known_number(x)
        for x in (node, *node.all_input_nodes)
    )
    return _OPERATORS[node.target](node) if is_known else None


def sources(node: fx.Node, indices: Indices) -> list[Piece] | None:
    """Of one element of its result. None unless it only moves values, in a way that is known."""
    operator = _operator(node)
    return operator.sources(indices) if operator else None


def destinations(node: fx.Node, source: fx.Node, indices: Indices) -> list[Piece] | None:
    """Of one element of an input. None unless each element of the result has one such source."""
    operator = _operator(node)
    if isinstance(operator, _Cat):
        return operator.destinations(source, indices)
    piece = operator.destination(indices) if operator and source is operator.input else None
    return [piece] if piece else None
