"""Keeps Inductor from writing complex memory in place where it would not order the readers."""

import operator

from torch import fx

from torch_keel._compat import inductor
from torch_keel._compile import graph
from torch_keel._compile.graph import aten

_SCATTERS = (
    aten.slice_scatter,
    aten.select_scatter,
    aten.diagonal_scatter,
    aten.as_strided_scatter,
)
_SCATTER_TWINS = {each.default: inductor.twin_of(each.default) for each in _SCATTERS}


def _updates_behind(node: fx.Node) -> set[fx.Node]:
    """The operators that may work in place, one after the other, to give this node."""
    updates, pending = set[fx.Node](), [node]
    while pending:
        node = pending.pop()
        if node.target is operator.getitem:
            pending += node.all_input_nodes
        elif node not in updates and (operands := inductor.written_operands(node)):
            updates.add(node)
            pending += operands
    return updates


def separate_overwritten_updates(fx_graph: fx.Graph) -> None:
    """Inductor may update a complex input in place, and then store its final value there before the
    update has been read.
    """
    for store in fx_graph.find_nodes(op="call_function", target=aten.copy_.default):
        tensor, final = store.args[:2]
        if not (graph.is_complex(tensor) and graph.is_rewritable(tensor)):
            continue
        for user in sorted(tensor.users.keys() - {store} - _updates_behind(final)):
            if tensor in inductor.written_operands(user) and not inductor.is_higher_order(user):
                with fx_graph.inserting_before(user):
                    user.replace_input_with(
                        tensor, graph.emit(fx_graph, aten.clone.default, tensor)
                    )


def keep_scatters_out_of_place(fx_graph: fx.Graph) -> None:
    """In place, Inductor writes through a complex view, and may run the result's readers first. One
    that only updates an input has none.
    """
    for node in fx_graph.nodes:
        if node.target in _SCATTER_TWINS and graph.is_complex(node):
            update = aten.copy_.default, (node.args[0], node)
            if any((user.target, user.args[:2]) != update for user in node.users):
                node.target = _SCATTER_TWINS[node.target]
