"""Shrinks a transform to the start of its result that is used, and of its input that is not zero.

A layer that keeps only the low modes then transforms few lines along its other dimensions.
"""

import math

from torch import fx

from torch_keel._compat import inductor
from torch_keel._compile import graph
from torch_keel._compile.codegen import movement, pointwise, slices
from torch_keel._compile.codegen.function import operands
from torch_keel._compile.codegen.indices import broadcast, coordinates
from torch_keel._compile.codegen.producers import MAX_NODES
from torch_keel._compile.graph import aten, emit, value
from torch_keel._compile.sizes import at_most, same_size
from torch_keel._compile.transforms import Kind, Transform, is_zeros

_GAIN = 3
"""How far a dimension must shrink. From there, two passes beat one over whole planes."""


def _shift(piece: movement.Piece, rank: int, dim: int) -> int | None:
    """What the piece adds to the index along `dim`, if it does nothing else with that."""
    if len(piece.indices) != rank or sum(dim in index.dims for index in piece.indices) != 1:
        return None
    index = piece.indices[dim]
    is_shift = isinstance(index.offset, int) and index == coordinates(rank)[dim] + index.offset
    return index.offset if is_shift else None


def _sources(node: fx.Node, *, keeping_zeros: bool) -> list[movement.Piece] | None:
    """The elements that one of its own depends on, if it is pointwise or only moves values."""
    if operands(node) is None:
        return None
    own = coordinates(value(node).dim())
    if (formula := pointwise.formula(node)) is None:
        return movement.sources(node, own)
    if keeping_zeros and formula.text not in ("{0}", "{0} + {1}", "{0} - {1}"):
        return None
    return [
        movement.Piece(x, broadcast(own, value(x).shape) if isinstance(x, fx.Node) else ())
        for x, _ in formula.operands
    ]


def _static_size(node: fx.Node, dim: int) -> float:
    """Infinite if it is dynamic."""
    size = value(node).size(dim)
    return size if isinstance(size, int) else math.inf


def _end_of_use(result: fx.Node, dim: int, constrained: set[fx.Node]) -> float:
    rank, ends = value(result).dim(), dict[fx.Node, float]()

    def end_of(node: fx.Node, depth: int) -> float:
        size, end = _static_size(node, dim), 0.0
        if node in constrained:
            return size
        for user in node.users:
            pieces = [p for p in _sources(user, keeping_zeros=False) or () if p.source is node]
            shifts = [_shift(piece, rank, dim) for piece in pieces]
            if not shifts or None in shifts or value(user).dim() != rank or depth == MAX_NODES:
                return size
            if user not in ends:
                ends[user] = end_of(user, depth + 1)
            end = max(end, *(ends[user] + shift for shift in shifts if shift is not None))
        return min(end, size)

    return end_of(result, 0)


def _end_of_values(source: fx.Node, dim: int) -> float:
    rank, ends = value(source).dim(), dict[fx.Node, float]()

    def end_of(node: fx.Node, depth: int) -> float:
        size, end = _static_size(node, dim), 0.0
        for piece in _sources(node, keeping_zeros=True) or [movement.Piece(1)]:
            if is_zeros(piece.source):
                continue
            shift = _shift(piece, rank, dim)
            if shift is None or not isinstance(piece.source, fx.Node) or depth == MAX_NODES:
                return size
            if piece.source not in ends:
                ends[piece.source] = end_of(piece.source, depth + 1)
            end = max(end, ends[piece.source] - shift)
        return min(end, size)

    return end_of(source, 0)


def _fraction(transform: Transform, size: int, dim: int, halved_by: Kind) -> float:
    is_halved = transform.kind == halved_by and dim == transform.dims[-1]
    length = inductor.example_size(transform.length(dim))
    return inductor.example_size(size) / (length // 2 + 1 if is_halved else length)


def kept_fractions(transform: Transform, dim: int) -> tuple[float, float]:
    """Of its whole input along a dimension, and of its whole result."""
    return (
        _fraction(transform, transform.input_size(dim), dim, Kind.C2R),
        _fraction(transform, transform.output_size(dim), dim, Kind.R2C),
    )


def is_pruned(transform: Transform) -> bool:
    """Whether one of its passes would have far fewer lines than another."""
    *others, last = (kept_fractions(transform, dim) for dim in transform.dims)
    if transform.kind == Kind.R2C:
        fractions = [last[1], *(given for given, _ in others)]
    elif transform.kind == Kind.C2R:
        fractions = [last[0], *(taken for _, taken in others)]
    else:
        fractions = [fraction for pair in (*others, last) for fraction in pair]
    return _GAIN * min(fractions) <= 1


def _shrinks(size: int, end: float) -> bool:
    return 0 < _GAIN * end <= inductor.example_size(size) and at_most(int(end), size)


def prune(transform: Transform, constrained: set[fx.Node]) -> None:
    """Changes the graph, and `transform` with it."""
    old, source, fx_graph = transform.result, transform.source, transform.result.graph
    sizes = [transform.output_size(dim) for dim in transform.dims]
    pad = [0] * 2 * value(old).dim()
    with fx_graph.inserting_before(old):
        for i, dim in enumerate(transform.dims):
            if _shrinks(transform.input_size(dim), end := _end_of_values(source, dim)):
                transform.source = emit(
                    fx_graph, aten.slice.Tensor, transform.source, dim, 0, int(end)
                )
            if _shrinks(sizes[i], end := _end_of_use(old, dim, constrained)):
                pad[-1 - 2 * dim], sizes[i] = sizes[i] - int(end), int(end)
        if all(same_size(amount, 0) for amount in pad):
            old.replace_input_with(source, transform.source)
            return
        transform.result = transform.emit(sizes, [])
        padded = emit(fx_graph, aten.constant_pad_nd.default, transform.result, pad, 0)
    graph.replace(old, padded)
    fx_graph.erase_node(old)
    slices.read_past_padding(padded, constrained)
