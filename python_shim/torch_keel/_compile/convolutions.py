"""Finds the product of two padded spectra between transforms, which is a convolution."""

import torch
from torch import fx

from torch_keel._compile import graph
from torch_keel._compile.graph import aten, emit, value
from torch_keel._compile.report import Report
from torch_keel._compile.sizes import at_most, same_size, same_sizes
from torch_keel._compile.transforms import Kind, Scaling, Transform, only_user, substitute

_FORWARD_KINDS = {Kind.C2R: Kind.R2C, Kind.C2C: Kind.C2C}


def _operands(inverse: Transform, by_result: dict[fx.Node, Transform]) -> list[Transform] | None:
    """The two forward transforms, if the result is their inputs' linear convolution."""
    product = inverse.source
    if product.target != aten.mul.Tensor or only_user(product) is None:
        return None
    operands = [by_result[node] for node in product.all_input_nodes if node in by_result]
    if len(operands) != 2 or not inverse.inverse or inverse.swapped_weights:
        return None
    length = inverse.lengths[0]
    bins = length // 2 + 1 if inverse.kind == Kind.C2R else length
    matches = all(
        each.kind == _FORWARD_KINDS.get(inverse.kind)
        and not (each.inverse or each.swapped_weights)
        and same_sizes(each.lengths, inverse.lengths)
        and each.is_along_last()
        and same_size(each.output_size(-1), bins)
        and only_user(each.result) is product
        and value(each.result).dtype == value(product).dtype
        for each in operands
    )
    is_unscaled = sum(each.scaling for each in (inverse, *operands)) == Scaling.N
    wraps_around = not at_most(sum(each.input_size(-1) for each in operands) - 1, length)
    return (
        operands
        if matches and inverse.is_along_last() and is_unscaled and not wraps_around
        else None
    )


def _with_rank(node: fx.Node, rank: int) -> fx.Node:
    while value(node).dim() < rank:
        node = emit(node.graph, aten.unsqueeze.default, node, 0)
    return node


def fuse_convolutions(transforms: list[Transform], report: Report) -> None:
    """Takes the transforms that it fuses out of the list."""
    by_result = {transform.result: transform for transform in transforms}
    for inverse in list(transforms):
        if (operands := _operands(inverse, by_result)) is None:
            continue
        old = inverse.result
        with old.graph.inserting_before(old):
            signal, taps = (_with_rank(each.source, value(old).dim()) for each in operands)
            count, precision = inverse.output_size(-1), value(old).dtype.to_real()
            convolve = torch.ops.keel._convolve.default
            result = emit(old.graph, convolve, signal, taps, 0, count, False, precision)
            if graph.base(old) in graph.constrained_bases(old.graph):
                result = graph.with_layout_of(old, result)
            substitute(old, result, transforms)
        old.graph.eliminate_dead_code()
        for fused in (inverse, *operands):
            transforms.remove(fused)
        report.fused("three transforms and a product", "a convolution")
