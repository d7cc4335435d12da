"""Finds the zeros around a transform's input, and the part of its result that is kept."""

from torch import fx

from torch_keel._compile import graph
from torch_keel._compile.codegen import movement
from torch_keel._compile.codegen.indices import coordinates
from torch_keel._compile.graph import aten, value
from torch_keel._compile.sizes import are_static
from torch_keel._compile.transforms import Transform, is_zeros, lies_in, only_user

_PADDING = (aten.constant_pad_nd.default, aten.slice_scatter.default)
_CROPPING = (aten.constant_pad_nd.default, aten.slice.Tensor)


def _offsets(piece: movement.Piece, dims: list[int]) -> list[int] | None:
    """What a piece adds to each index, if that is static, all it does, and only along `dims`."""
    offsets = [index.offset for index in piece.indices]
    shifted = tuple(i + n for i, n in zip(coordinates(len(offsets)), offsets, strict=True))
    is_along = all(dim in dims or not offset for dim, offset in enumerate(offsets))
    return offsets if shifted == piece.indices and is_along and are_static(offsets) else None


def unpadded(transform: Transform) -> tuple[fx.Node, list[int]]:
    """Its source without the zeros around it, and how many come first along each dimension."""
    node, rank = transform.source, value(transform.source).dim()
    zeros = [0] * rank
    while only_user(node) and node.target in _PADDING:
        inner, outer = movement.sources(node, coordinates(rank)) or (None, None)
        if not (inner and outer and isinstance(inner.source, fx.Node) and is_zeros(outer.source)):
            break
        offsets = _offsets(inner, transform.dims)
        if offsets is None or not lies_in(
            inner.source, node, transform.dims, [-n for n in offsets]
        ):
            break
        node, zeros = inner.source, [total - n for total, n in zip(zeros, offsets, strict=True)]
    return node, zeros


def cropped(transform: Transform, constrained: set[fx.Node]) -> tuple[fx.Node, list[int]]:
    """The last of the crops of its result, and where that starts along each dimension."""
    node, rank = transform.result, value(transform.result).dim()
    starts = [0] * rank
    while (user := only_user(node)) and user.target in _CROPPING:
        pieces = movement.destinations(user, node, coordinates(rank))
        offsets = _offsets(pieces[0], transform.dims) if pieces else None
        if not offsets or (graph.is_view(user) and graph.base(user) in constrained):
            break
        if not lies_in(user, node, transform.dims, [-n for n in offsets]):
            break
        node, starts = user, [total - n for total, n in zip(starts, offsets, strict=True)]
    return node, starts
