"""Mends the graphs with complex values on which Inductor would fail or go wrong."""

from torch import fx

from torch_keel._compat import inductor
from torch_keel._compile import graph
from torch_keel._compile.graph import aten


def _replace_by_number(node: fx.Node, number: complex) -> None:
    for user in list(node.users):
        user.args = fx.map_arg(user.args, lambda each: number if each is node else each)


def fold_conjugated_numbers(fx_graph: fx.Graph) -> None:
    """The gradient of a product with a complex number conjugates it as if it were a tensor."""
    for node in fx_graph.find_nodes(op="call_function", target=aten._conj.default):
        if isinstance(node.args[0], complex):
            _replace_by_number(node, node.args[0].conjugate())


def resolve_gradients(fx_graph: fx.Graph) -> None:
    """A gradient may arrive with its conjugate or its negative bit set, which a generated kernel
    would not see. A negated one is an imaginary part, so it has been copied unless it is one value.
    """
    first = next(node for node in fx_graph.nodes if node.op != "placeholder")
    for gradient in filter(graph.is_rewritable, inductor.incoming_gradients(fx_graph)):
        if graph.is_complex(gradient):
            resolve = aten.resolve_conj.default
        elif inductor.example_size(graph.value(gradient).numel()) == 1:
            resolve = aten.resolve_neg.default
        else:
            continue
        with fx_graph.inserting_before(first):
            graph.replace(gradient, graph.emit(fx_graph, resolve, gradient))


def _is_conjugated_view(node: fx.Node) -> bool:
    """Also if the bit was traced as clear, since a CUDA graph gets its inputs with theirs clear."""
    while node.target != aten._conj.default and graph.is_view(node):
        node = node.all_input_nodes[0]
    return node.target == aten._conj.default or graph.value(node).is_conj()


def resolve_conjugated_outputs(fx_graph: fx.Graph) -> None:
    """The replay of a CUDA graph rebuilds its outputs without their conjugate bits."""
    output = fx_graph.output_node()
    results = graph.outputs(fx_graph)
    for index, result in enumerate(results):
        if not (graph.is_complex(result) and _is_conjugated_view(result)):
            continue
        # A view of an input that the program gets is made again from that input.
        is_remade = graph.base(result).op == "placeholder" and not (
            inductor.incoming_gradients(fx_graph) or inductor.is_saved_for_backward(fx_graph, index)
        )
        if not is_remade:
            with fx_graph.inserting_before(output):
                results[index] = graph.emit(fx_graph, aten.clone.default, result)
                output.args = (tuple(results),)


def pin_layouts(fx_graph: fx.Graph) -> None:
    """The layout of a complex result follows those that Inductor chooses for real operands. Where
    it then needs the layout of eager mode, it would fail to generate the copy.
    """
    constrained = graph.constrained_bases(fx_graph)
    for node in fx_graph.nodes:
        if graph.namespace(node) == "keel" and not inductor.takes_any_layout(node):
            constrained.update(map(graph.base, node.all_input_nodes))
    for node in [node for node in fx_graph.nodes if node in constrained]:
        is_result = graph.namespace(node) in ("aten", "prims") and graph.is_complex(node)
        if is_result and graph.is_rewritable(node) and graph.is_dense(node):
            with fx_graph.inserting_after(node):
                graph.replace(node, graph.with_layout_of(node, node))
