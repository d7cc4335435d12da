"""What a backward graph gets from its forward graph, and how its results are stored."""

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


def _has_gaps_in_a_spectral_result(gradient: fx.Node) -> bool:
    if not graph.is_rewritable(gradient) or graph.is_complex(gradient):
        return False
    whole = graph.base(gradient)
    is_spectral = graph.is_complex(whole) or whole.target in graph.ATEN_TRANSFORMS
    is_expanded = 0 in map(inductor.example_size, value(gradient).stride())
    has_gaps = not (graph.is_dense(gradient) or is_expanded)
    return has_gaps and is_spectral and whole.op != "placeholder"


def close_gaps(fx_graph: fx.Graph) -> None:
    """A real gradient is often traced as the real part of a complex one, and then has to keep those
    strides. A contiguous one needs no imaginary part, and a leaf can take it without a copy.
    """
    if not inductor.incoming_gradients(fx_graph):
        return
    output = fx_graph.output_node()
    for gradient in filter(_has_gaps_in_a_spectral_result, output.all_input_nodes):
        with fx_graph.inserting_before(output):
            dense = emit(fx_graph, with_dim_order, gradient, list(range(value(gradient).dim())))
        inductor.replace_output(gradient, dense)
