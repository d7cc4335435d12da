"""What a backward graph gets from its forward graph, and how its results are stored."""

from collections.abc import Collection

from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from torch_keel._compat import inductor
from torch_keel._compile import graph
from torch_keel._compile.graph import aten, emit, value
from torch_keel._compile.operators import with_dim_order


def recompute_free_values(joint_graph: fx.Graph) -> None:
    """The partitioner would save these for an operator that Inductor cannot fuse. As an input of
    the backward graph, zeros would have to be read, and a conjugate resolved.
    """
    for target in (aten.full.default, aten._conj.default):
        for node in joint_graph.find_nodes(op="call_function", target=target):
            if graph.is_rewritable(node):
                node.meta.setdefault("recompute", CheckpointPolicy.MUST_RECOMPUTE)


def backward_nodes(joint_graph: fx.Graph) -> set[fx.Node]:
    """Those that depend on an incoming gradient."""
    found = set(inductor.incoming_gradients(joint_graph))
    for node in joint_graph.nodes:
        if not found.isdisjoint(node.all_input_nodes):
            found.add(node)
    return found


def is_checkpointed(node: fx.Node) -> bool:
    """Whether it has been decided if the backward graph computes it again."""
    return "recompute" in node.meta


def save_a_copy(tensor: fx.Node, users: Collection[fx.Node]) -> None:
    """Has the users read a copy, which is saved. PyTorch would not have saved the tensor, so the
    program may overwrite it. Inductor takes the copy out if the program cannot see the tensor.
    """
    with tensor.graph.inserting_before(min(tensor.users)):
        copy = emit(tensor.graph, aten.clone.default, tensor)
    copy.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    for user in users:
        user.replace_input_with(tensor, copy)


def _has_gaps_in_a_spectral_result(gradient: fx.Node) -> bool:
    if not graph.is_rewritable(gradient):
        return False
    whole = graph.base(gradient)
    is_a_part = graph.is_complex(whole) and not graph.is_complex(gradient)
    is_spectral = is_a_part or whole.target in graph.ATEN_TRANSFORMS
    is_expanded = 0 in map(inductor.example_size, value(gradient).stride())
    has_gaps = not (graph.is_dense(gradient) or is_expanded)
    return has_gaps and is_spectral and whole.op != "placeholder"


def close_gaps(fx_graph: fx.Graph) -> None:
    """A gradient is often traced as the real part or the start of a transform, and then has to keep
    those strides. A contiguous one needs nothing else stored, and a leaf takes it without a copy.
    """
    if not inductor.incoming_gradients(fx_graph):
        return
    output = fx_graph.output_node()
    for gradient in filter(_has_gaps_in_a_spectral_result, output.all_input_nodes):
        with fx_graph.inserting_before(output):
            dense = emit(fx_graph, with_dim_order, gradient, list(range(value(gradient).dim())))
        inductor.replace_output(gradient, dense)
