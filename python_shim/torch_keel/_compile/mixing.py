"""Gives `keel::_mix_modes` the complex matrix products whose batch is innermost in memory.

That is how a spectral layer mixes the channels of each mode. For cuBLAS, `einsum` and `matmul` copy
both operands so that the modes are outermost, and whoever reads the result transposes it back.
"""

import functools
import itertools
import math
from dataclasses import dataclass

import torch
from torch import fx

from torch_keel._compat import inductor
from torch_keel._compile import gradients, graph
from torch_keel._compile.graph import aten, emit, value
from torch_keel._compile.operators import with_dim_order
from torch_keel._compile.report import Report
from torch_keel._compile.sizes import can_compute, is_one, same_size, same_sizes

_MIX_MODES = torch.ops.keel._mix_modes.default
_KEEP_DIMS = aten.clone.default, aten.expand.default, aten._conj.default, with_dim_order

_MIN_MODES = 32
"""A warp's threads take neighbouring modes."""
_MIN_SIDE, _MAX_SIDE = 8, 256
"""For the longest side. Below, Inductor unrolls the sums. Above, cuBLAS repays the copies."""

Dims = tuple[int, ...]


@dataclass(frozen=True)
class _Matrices:
    """An operand of `bmm`, as the dimensions of `source` that make up each of its own three."""

    source: fx.Node
    groups: tuple[Dims, ...] = ((0,), (1,), (2,))
    is_conjugated: bool = False
    is_copied: bool = False

    def stored_order(self) -> list[int]:
        return [dim for dim in graph.dim_order(self.source) if any(dim in g for g in self.groups)]

    def has_modes_innermost(self) -> bool:
        tensor, dim = value(self.source), self.stored_order()[-1]
        is_expanded = inductor.example_size(tensor.stride(dim)) == 0
        return dim in self.groups[0] and not (is_expanded or tensor.is_conj() or tensor.is_neg())


def _reshaped_runs(node: fx.Node) -> dict[Dims, Dims]:
    """Splits the dimensions of a reshape, and its input's, into runs with as many elements."""
    shapes = value(node).shape, value(node.all_input_nodes[0]).shape
    new, old = ([dim for dim, size in enumerate(shape) if not is_one(size)] for shape in shapes)
    runs = {}
    while new:
        ends = itertools.product(range(1, len(new) + 1), range(1, len(old) + 1))
        for end, old_end in ends:
            count = math.prod(shapes[0][dim] for dim in new[:end])
            if same_size(count, math.prod(shapes[1][dim] for dim in old[:old_end])):
                runs[tuple(new[:end])] = tuple(old[:old_end])
                del new[:end], old[:old_end]
                break
        else:
            return {}
    return runs


def _runs(node: fx.Node) -> dict[Dims, Dims]:
    """For runs of its dimensions, those of its input. Empty unless it keeps the input's values."""
    if node.target not in (aten.permute.default, *graph.RESHAPES, *_KEEP_DIMS):
        return {}
    source, rank = node.all_input_nodes[0], value(node).dim()
    if not (graph.is_rewritable(source) and can_compute(node.graph, value(source).shape)):
        return {}
    if node.target == aten.permute.default:
        return {(i,): (dim % rank,) for i, dim in enumerate(graph.arguments(node)["dims"])}
    if node.target in graph.RESHAPES:
        return _reshaped_runs(node)
    is_same = same_sizes(value(node).shape, value(source).shape)
    return {(dim,): (dim,) for dim in range(rank) if is_same}


def _in_input(group: Dims, runs: dict[Dims, Dims]) -> Dims:
    """Empty unless the group is made of whole runs."""
    found: Dims = ()
    while group:
        if (run := next((each for each in runs if group[: len(each)] == each), None)) is None:
            return ()
        found, group = found + runs[run], group[len(run) :]
    return found


def _matrices(operand: fx.Node) -> _Matrices | None:
    """As they were before the views and copies that prepare them, if that suits the kernel."""
    found, earliest = _Matrices(operand), None
    while True:
        node = found.source
        earliest = found if found.has_modes_innermost() else earliest
        groups = tuple(map(_in_input, found.groups, itertools.repeat(_runs(node))))
        if not all(groups):
            return earliest
        found = _Matrices(
            node.all_input_nodes[0],
            groups,
            found.is_conjugated != (node.target == aten._conj.default),
            found.is_copied or node.target == aten.clone.default,
        )


def _suits_the_kernel(product: fx.Node) -> bool:
    """The gradients of a product have the same three sides, so all three go the same way."""
    nodes = [product, *product.all_input_nodes]
    if value(product).dtype not in (torch.complex64, torch.complex128) or not all(
        graph.is_rewritable(node) and can_compute(node.graph, value(node).shape) for node in nodes
    ):
        return False
    sizes = (*value(product).shape, value(nodes[1]).size(-1))
    modes, *sides = map(inductor.example_size, sizes)
    return modes >= _MIN_MODES and min(sides) > 1 and _MIN_SIDE <= max(sides) <= _MAX_SIDE


def _contiguous(source: fx.Node, groups: tuple[Dims, ...], copies: bool) -> fx.Node:
    """With a dimension for each group."""
    dims = [dim for group in groups for dim in group]
    order = [*dims, *(dim for dim in range(value(source).dim()) if dim not in dims)]
    sizes = [math.prod(value(source).size(dim) for dim in group) for group in groups]
    fx_graph, layout = source.graph, torch.contiguous_format
    with fx_graph.inserting_before(min(source.users)):
        moved = emit(fx_graph, aten.permute.default, source, order)
        if copies:
            moved = emit(fx_graph, aten.clone.default, moved, memory_format=layout)
        return emit(fx_graph, aten.reshape.default, moved, sizes)


def replace_products(joint_graph: fx.Graph) -> None:
    """A product shares its copies with its gradients, so that nothing else is saved."""
    contiguous, exposed = functools.cache(_contiguous), graph.exposed_bases(joint_graph)

    def argument(matrices: _Matrices) -> fx.Node:
        source, order = matrices.source, matrices.stored_order()
        modes, rows, columns = matrices.groups
        is_transposed = order.index(columns[0]) < order.index(rows[0])
        groups = (columns, rows, modes) if is_transposed else (rows, columns, modes)
        is_contiguous = graph.is_dense(source) and order == [dim for g in groups for dim in g]
        # The program may overwrite what it had copied, before the backward pass.
        may_change = graph.base(source).op == "placeholder" or graph.base(source) in exposed
        stored = contiguous(
            source, groups, not is_contiguous or (matrices.is_copied and may_change)
        )
        if is_transposed == matrices.is_conjugated:  # An adjoint is transposed as well.
            return stored
        return emit(joint_graph, aten.permute.default, stored, [1, 0, 2])

    for product in joint_graph.find_nodes(op="call_function", target=aten.bmm.default):
        if gradients.is_checkpointed(product) or not _suits_the_kernel(product):
            continue
        left, right = map(_matrices, graph.arguments(product).values())
        if left and right:
            with joint_graph.inserting_before(product):
                adjoints = left.is_conjugated, right.is_conjugated
                mixed = emit(joint_graph, _MIX_MODES, argument(left), argument(right), *adjoints)
                as_traced = emit(joint_graph, aten.permute.default, mixed, [2, 0, 1])
                graph.replace(product, graph.with_layout_of(product, as_traced))
    joint_graph.eliminate_dead_code()


def _update_views(node: fx.Node) -> None:
    """Its layout has changed."""
    inductor.replace_output(node, node)
    for view in filter(graph.is_view, list(node.users)):
        graph.compute_value(view)
        _update_views(view)


def keep_modes_innermost(fx_graph: fx.Graph, report: Report) -> None:
    """Takes out the copy that gives a result the layout of `bmm`'s, unless that can be seen.
    A gradient may have any layout, and this one is most likely its parameter's.
    """
    ignored = [fx_graph.output_node()] if inductor.incoming_gradients(fx_graph) else []
    constrained = graph.constrained_bases(fx_graph, ignored)
    for copy in fx_graph.find_nodes(op="call_function", target=with_dim_order):
        source = copy.all_input_nodes[0]
        if graph.base(source).target == _MIX_MODES:
            report.fused("a complex bmm and its transposes", "a mixing of modes")
            if copy not in constrained:
                inductor.replace_output(copy, source)
                graph.replace(copy, source)
                fx_graph.erase_node(copy)
                _update_views(source)
