"""Splits a transform that no block holds into its passes, so that each can be fused."""

import operator
from dataclasses import replace

from torch import fx

from torch_keel._compile import graph
from torch_keel._compile.codegen import padding, pruning
from torch_keel._compile.codegen.block_pass import Pass
from torch_keel._compile.graph import aten, emit, value
from torch_keel._compile.transforms import Kind, Transform

_READS_REAL = (Kind.R2C, Kind.R2C_TWOSIDED)
_WRITES_REAL = (Kind.C2R, Kind.C2R_TWOSIDED)


def complex_dims(transform: Transform) -> list[int]:
    """Those that can be transformed in any order, from the innermost."""
    dims = transform.dims[:-1] if transform.kind in (Kind.R2C, Kind.C2R) else transform.dims
    return sorted(dims, key=Pass.of(transform).input_order.index)


class _Splitter:
    """Pads just before the pass along a dimension and crops just after it, so that no pass
    transforms a line of zeros or one that is not needed.
    """

    def __init__(self, whole: Transform, constrained: set[fx.Node]) -> None:
        self._whole = whole
        self.source, self._zeros = padding.unpadded(whole)
        self.last, self._starts = padding.cropped(whole, constrained)

    def add(self, dims: list[int], *, is_first: bool, is_last: bool) -> Transform:
        whole, source, fx_graph = self._whole, self.source, self.source.graph
        dims = [dim for dim in whole.dims if dim in dims]
        zeros = [count if dim in dims else 0 for dim, count in enumerate(self._zeros)]
        if any(zeros):
            pad = [amount for before in reversed(zeros) for amount in (before, 0)]
            source = emit(fx_graph, aten.constant_pad_nd.default, source, pad, 0)
        has_reals = is_first if whole.kind in _READS_REAL else is_last
        part = replace(
            whole,
            source=source,
            dims=dims,
            lengths=[whole.length(dim) for dim in dims],
            kind=whole.kind if has_reals else Kind.C2C,
        )
        order = graph.dim_order(whole.result) if is_last else []
        ends = [self._starts[dim] + value(self.last).size(dim) for dim in dims]
        return replace(part, result=part.emit(ends, order))

    def accept(self, part: Transform) -> None:
        self.source = part.result
        for dim in part.dims:
            if start := self._starts[dim]:
                self.source = emit(self.source.graph, aten.slice.Tensor, self.source, dim, start)


def _is_minor(part: Transform, whole: Transform) -> bool:
    """Whether it moves so little that it need not be generated."""
    moved = [max(map(graph.size_in_bytes, (each.source, each.result))) for each in (part, whole)]
    return len(part.dims) == 1 and 3 * moved[0] <= moved[1]


def split(
    whole: Transform, constrained: set[fx.Node], first: int | None, last: int | None
) -> list[fx.Node]:
    """The passes that replace it, or none if one of them could not be generated.

    `first` and `last`, if given, are the dimensions of those passes, which then take lines.
    """
    order = complex_dims(whole)
    real = [dim for dim in whole.dims if dim not in order]
    order = order[:: -1 if whole.kind in _WRITES_REAL else 1]
    is_pruned = pruning.is_pruned(whole)
    if is_pruned:  # Cropping comes early, and padding late.
        order.sort(key=lambda dim: operator.sub(*pruning.kept_fractions(whole, dim)[::-1]))
    order = [*order, *real] if whole.kind in _WRITES_REAL else [*real, *order]
    order.sort(key=lambda dim: (dim == last) - (dim == first))
    splitter, parts, left = _Splitter(whole, constrained), list[fx.Node](), order
    with whole.result.graph.inserting_before(whole.result):
        while left:
            # As in the planner, the pairs are counted from the end with the real values.
            may_pair = len(left) > 1 and not is_pruned and not {first, last} & set(left[:2])
            may_pair &= whole.kind not in _WRITES_REAL or len(left) % 2 == 0
            for count in (2, 1) if may_pair else (1,):
                part = splitter.add(left[:count], is_first=not parts, is_last=count == len(left))
                if not Pass.of(part).why_not_generated() or _is_minor(part, whole):
                    break
            else:
                whole.result.graph.eliminate_dead_code()
                return []
            splitter.accept(part)
            parts.append(part.result)
            left = left[count:]
        result = splitter.source
        if splitter.last is not whole.result and splitter.last in constrained:
            result = graph.with_layout_of(splitter.last, result)
    graph.replace(splitter.last, result)
    whole.result.graph.eliminate_dead_code()
    return parts
