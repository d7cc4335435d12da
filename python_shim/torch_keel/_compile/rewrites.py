"""Rewrites operators that nothing can be fused with, as ones that generated kernels compute."""

import functools
from collections.abc import Callable

import torch
from torch import fx

from torch_keel._compile import complex_rules, constants, graph
from torch_keel._compile.complex_math import Real
from torch_keel._compile.graph import aten, emit, value
from torch_keel._compile.report import Report
from torch_keel._compile.sizes import at_most, can_compute, same_sizes

_MAX_OVERLAP = 16
"""The frames that an overlap-add may read for each sample."""


def _is_single_or_double(node: fx.Node) -> bool:
    return value(node).dtype in (torch.float32, torch.float64)


def _overlap_add(node: fx.Node) -> fx.Node | None:
    """`istft` and the gradient of `unfold` scatter frames by atomic additions. Here each sample
    gathers its terms, which is also deterministic.
    """
    into, indices, values, accumulates = graph.arguments(node).values()
    *others, index = indices
    rank = value(node).dim()
    if not accumulates or any(others) or index is None or len(indices) != rank:
        return None
    sizes, length = value(values).shape, value(node).size(-1)
    is_known = graph.is_rewritable(values) and can_compute(node.graph, (*sizes, length))
    if not (is_known and _is_single_or_double(node) and same_sizes(sizes[-1:], value(index).shape)):
        return None
    if (framing := constants.frame_size_and_hop(index, length)) is None:
        return None
    size, hop = framing
    overlap, count = -(-size // hop), sizes[-1] // size
    if overlap > _MAX_OVERLAP:
        return None
    frames = Real(values).apply(aten.reshape.default, [*sizes[:-1], count, size])

    def term(i: int) -> Real:
        piece = frames.apply(aten.slice.Tensor, -1, i * hop, (i + 1) * hop)
        missing = hop - value(piece.node).size(-1)
        return piece.apply(aten.constant_pad_nd.default, [0, missing, i, overlap - 1 - i], 0.0)

    hops = functools.reduce(Real.__add__, map(term, range(overlap)))
    span = (count + overlap - 1) * hop
    signal = hops.apply(aten.reshape.default, [*sizes[:-1], span])
    # The sign of a dynamic amount of padding would need a guard that some lengths fail.
    missing = length - span if at_most(span, length) else hop
    padded = signal.apply(aten.constant_pad_nd.default, [0, missing], 0.0)
    return (Real(into) + padded.apply(aten.slice.Tensor, -1, 0, length)).node


def _small_products(node: fx.Node) -> fx.Node | None:
    """cuBLAS is slow on a batch of short real products with a vector."""
    left, right = map(Real, graph.arguments(node).values())
    if not (_is_single_or_double(node) and all(complex_rules.is_short_and_has_a_vector(node))):
        return None
    products = left.apply(aten.unsqueeze.default, -1) * right.apply(aten.unsqueeze.default, 1)
    return products.apply(aten.sum.dim_IntList, [2]).node


def _scattered_part(pairs: fx.Node) -> int | None:
    """0 or 1, if it assigns to the real or the imaginary parts."""
    if pairs.target != aten.select_scatter.default:
        return None
    _, source, dim, index = graph.arguments(pairs).values()
    is_whole = same_sizes(value(source).shape, value(pairs).shape[:-1])
    is_last = dim in (-1, value(pairs).dim() - 1) and value(source).dtype == value(pairs).dtype
    return index % 2 if is_whole and is_last and isinstance(index, int) else None


def _part(pairs: fx.Node, index: int) -> fx.Node:
    if (scattered := _scattered_part(pairs)) is None:
        return emit(pairs.graph, aten.select.int, pairs, -1, index)
    given = graph.arguments(pairs)
    part: fx.Node = given["src"] if scattered == index else _part(given["self"], index)
    return part


def _assigned_parts(node: fx.Node) -> fx.Node | None:
    """The gradients of `real` and `imag` assign to one half of the pairs."""
    pairs = node.all_input_nodes[0]
    if _scattered_part(pairs) is None or len(pairs.users) > 1 or not _is_single_or_double(pairs):
        return None
    return emit(node.graph, aten.complex.default, _part(pairs, 0), _part(pairs, 1))


_REWRITES: dict[object, tuple[Callable[[fx.Node], fx.Node | None], str]] = {
    aten.index_put.default: (_overlap_add, "an overlap-add"),
    aten._unsafe_index_put.default: (_overlap_add, "an overlap-add"),
    aten.bmm.default: (_small_products, "a batch of small matrix products"),
    aten.view_as_complex.default: (_assigned_parts, "an assignment to real or imaginary parts"),
}


def rewrite_for_fusion(fx_graph: fx.Graph, report: Report) -> None:
    constrained = graph.constrained_bases(fx_graph)
    for node in [n for n in fx_graph.nodes if n.target in _REWRITES and graph.is_rewritable(n)]:
        rewrite, name = _REWRITES[node.target]
        with fx_graph.inserting_before(node):
            if new := rewrite(node):
                is_constrained = graph.base(node) in constrained
                graph.replace(node, graph.with_layout_of(node, new) if is_constrained else new)
                report.fused(name, "Inductor's kernels")
    fx_graph.eliminate_dead_code()
