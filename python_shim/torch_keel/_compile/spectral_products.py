"""Finds the products of two spectra between transforms that are linear convolutions."""

import math
from dataclasses import dataclass

from torch import fx

from torch_keel._compile import graph
from torch_keel._compile.codegen import padding
from torch_keel._compile.graph import aten, value
from torch_keel._compile.sizes import are_static, at_most, can_compute, same_sizes
from torch_keel._compile.transforms import Kind, Scaling, Transform, only_user

_FORWARD_KINDS = {Kind.C2R: Kind.R2C, Kind.C2C: Kind.C2C, Kind.C2R_TWOSIDED: Kind.R2C_TWOSIDED}
_CONJUGATES = (aten._conj.default, aten._conj_physical.default)
_POWERS: dict[object, int] = {
    aten.mul.Tensor: 1, aten.mul.Scalar: 1, aten.div.Tensor: -1, aten.div.Scalar: -1,
}  # fmt: skip
_MAX_SCALE = 2**24
"""A larger factor may be there to keep the product from overflowing."""


@dataclass
class Operand:
    transform: Transform
    path: list[fx.Node]
    """From the factor of the product back to the spectrum."""
    samples: fx.Node
    zeros: list[int]
    """Those before the samples, along each dimension of the transform."""
    is_conjugated: bool
    """Before the product, or else after it."""


@dataclass(eq=False)
class Convolution:
    """Along the last dimensions. It is a correlation if the spectrum of `taps` is conjugated."""

    signal: Operand
    taps: Operand
    inverse: Transform
    path: list[fx.Node]
    """From the source of `inverse` back to the product."""
    result: fx.Node
    starts: list[int]
    """Where `result` starts in the whole, along each dimension of the transforms."""
    scale: float

    def first_result(self, dim: int) -> int:
        """As in ops/conv/planner.h, for the operands without their zeros. `dim` is negative."""
        sign = 1 if self.taps.is_conjugated else -1
        return self.starts[dim] - self.signal.zeros[dim] + sign * self.taps.zeros[dim]

    def is_linear(self, dim: int) -> bool:
        """Whether all that wraps around falls on results that are not kept."""
        samples, taps = (value(each.samples).size(dim) for each in (self.signal, self.taps))
        lowest = 1 - taps if self.taps.is_conjugated else 0
        start, length = self.first_result(dim) - lowest, self.inverse.lengths[dim]
        end = start + value(self.result).size(dim)
        return at_most(samples + taps - 1 - start, length) and at_most(end, length)


def _scale_of(node: fx.Node) -> float | None:
    """If it multiplies or divides by a real number, which may as well be applied last."""
    number = node.args[1] if node.target in _POWERS else None
    if isinstance(number, int | float) and 1 / _MAX_SCALE <= abs(number) <= _MAX_SCALE:
        return float(number ** _POWERS[node.target])
    return None


def _keeps_spectra(node: fx.Node, ndim: int) -> bool:
    """Whether it only copies, conjugates or scales its input, or changes the batch's shape."""
    moves = aten.clone.default, aten.expand.default, *graph.RESHAPES
    if not (node.target in (*moves, *_CONJUGATES) or _scale_of(node)):
        return False
    shapes = (value(each).shape[-ndim:] for each in (node, *node.all_input_nodes[:1]))
    return graph.is_complex(node.args[0]) and same_sizes(*shapes)


def _sums_the_batch(node: fx.Node, ndim: int) -> bool:
    if node.target != aten.sum.dim_IntList:
        return False
    source, dims, _, dtype = graph.arguments(node).values()
    rank = value(source).dim()
    return bool(dims) and dtype is None and all(dim % rank < rank - ndim for dim in dims)


def _trailing_dims(transform: Transform) -> bool:
    rank = value(transform.source).dim()
    return transform.dims == list(range(rank - len(transform.dims), rank))


def _operand(
    factor: fx.Node, inverse: Transform, after: list[fx.Node], by_result: dict[fx.Node, Transform]
) -> Operand | None:
    path, ndim = [factor], len(inverse.dims)
    while (node := path[-1]) not in by_result:
        if not _keeps_spectra(node, ndim):
            return None
        path.append(node.all_input_nodes[0])
    forward, bins = by_result[node], list(inverse.lengths)
    if inverse.kind == Kind.C2R:
        bins[-1] = bins[-1] // 2 + 1
    if (
        forward.kind != _FORWARD_KINDS.get(inverse.kind)
        or forward.inverse
        or not (_trailing_dims(forward) and same_sizes(forward.lengths, inverse.lengths))
        or not same_sizes(value(node).shape[-ndim:], bins)
        or value(node).dtype != value(inverse.source).dtype
    ):
        return None
    samples, zeros = padding.unpadded(forward)
    conjugates = sum(node.target in _CONJUGATES for node in (*after, *path))
    return Operand(forward, path, samples, zeros[-ndim:], conjugates % 2 == 1)


def _scale(inverse: Transform, operands: list[Operand], nodes: list[fx.Node]) -> float | None:
    """That of the result over the plain convolution, if it is the same in every call."""
    scale = math.prod(filter(None, map(_scale_of, nodes)))
    roots = Scaling.N - inverse.scaling - sum(each.transform.scaling for each in operands)
    if roots and not are_static(inverse.lengths):
        return None
    return float(scale * math.prod(inverse.lengths) ** (roots / 2) if roots else scale)


def _match(
    inverse: Transform, by_result: dict[fx.Node, Transform], exposed: set[fx.Node]
) -> Convolution | None:
    path, ndim = [inverse.source], len(inverse.dims)
    while _keeps_spectra(path[-1], ndim) or _sums_the_batch(path[-1], ndim):
        path.append(path[-1].all_input_nodes[0])
    is_product = path[-1].target == aten.mul.Tensor and all(map(graph.is_complex, path[-1].args))
    if not (is_product and inverse.inverse and _trailing_dims(inverse)):
        return None
    found = (_operand(x, inverse, path, by_result) for x in graph.arguments(path[-1]).values())
    operands = sorted(filter(None, found), key=lambda each: each.is_conjugated)
    if len(operands) != 2 or operands[0].is_conjugated or not all(map(only_user, path)):
        return None
    # In a gradient, the weights of one real transform undo those of the other.
    swaps = sum(each.transform.swapped_weights for each in operands)
    nodes = [*path, *(node for each in operands for node in each.path)]
    has_sizes = all(can_compute(node.graph, value(node).shape) for node in nodes)
    scale = _scale(inverse, operands, nodes)
    if swaps != inverse.swapped_weights or not has_sizes or scale is None:
        return None
    result, starts = padding.cropped(inverse, exposed)
    matched = Convolution(operands[0], operands[1], inverse, path, result, starts[-ndim:], scale)
    return matched if matched.is_linear(-1) else None


def find_convolutions(transforms: list[Transform], exposed: set[fx.Node]) -> list[Convolution]:
    """In the graph's order. Along all dimensions but the last, they may wrap around."""
    by_result = {transform.result: transform for transform in transforms}
    return list(filter(None, (_match(each, by_result, exposed) for each in transforms)))


def without_shared_spectra(convolutions: list[Convolution]) -> list[Convolution]:
    """Drops those with a spectrum that something else needs too, and would still compute."""
    while True:
        paths = {each: [*each.signal.path, *each.taps.path] for each in convolutions}
        inside = {node for each, path in paths.items() for node in (*path, each.path[-1])}
        kept = [c for c, path in paths.items() if all(inside.issuperset(n.users) for n in path)]
        if len(kept) == len(convolutions):
            return kept
        convolutions = kept
