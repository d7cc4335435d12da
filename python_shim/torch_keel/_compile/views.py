"""Takes the views of complex tensors out of the compiled program's Python code."""

from torch import fx

from torch_keel._compat import inductor
from torch_keel._compile import graph
from torch_keel._compile.graph import aten

_VIEWS = (
    aten.expand.default, aten.permute.default, aten.reshape.default, aten.select.int,
    aten.slice.Tensor, aten.squeeze.dim, aten.unsqueeze.default,
)  # fmt: skip
_TWINS = {view: inductor.twin_of(view) for view in _VIEWS}


def lower_views(fx_graph: fx.Graph) -> None:
    """Inductor would call ATen for each, and an `einsum` has a dozen. Those of memory that is
    written stay, since Inductor knows only ATen's when it makes operators work in place.
    """
    written = graph.written_bases(fx_graph.nodes)
    for node in fx_graph.nodes:
        is_plain = node.target in _TWINS and len(node.all_input_nodes) == 1 and not node.kwargs
        is_taken = is_plain and graph.is_complex(node) and graph.is_rewritable(node)
        if is_taken and graph.base(node) not in written:
            node.target = _TWINS[node.target]
