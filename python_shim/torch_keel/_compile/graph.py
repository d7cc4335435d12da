"""Reads and extends Inductor's post-grad graphs, whose nodes hold fake tensors."""

import operator
from collections.abc import Callable, Collection, Iterable
from typing import Any

import torch
from torch import Tensor, fx

from torch_keel import _compat
from torch_keel._compat import inductor
from torch_keel._compile import sizes
from torch_keel._compile.operators import with_dim_order

aten = torch.ops.aten
prims = torch.ops.prims

DEVICE_TYPES = {"cuda"}
"""Where graphs are rewritten."""

ATEN_TRANSFORMS = (aten._fft_c2c.default, aten._fft_r2c.default, aten._fft_c2r.default)

RESHAPES = (
    aten.reshape.default, aten.view.default, aten._unsafe_view.default, aten.unsqueeze.default,
    aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims,
)  # fmt: skip

# These see the storage behind their input, and not only its values.
_STORAGE_READERS = {
    aten.as_strided.default,
    aten.as_strided_.default,
    aten.as_strided_scatter.default,
    aten.resize.default,
    aten.resize_as.default,
    aten.sym_stride.int,
    aten.sym_storage_offset.default,
    aten.view.dtype,
    aten.view_as_complex.default,
}


def value(node: fx.Node) -> Tensor:
    tensor: Tensor = node.meta["val"]
    return tensor


def is_tensor(argument: object) -> bool:
    return isinstance(argument, fx.Node) and isinstance(argument.meta.get("val"), Tensor)


def is_complex(argument: object) -> bool:
    return isinstance(argument, fx.Node) and is_tensor(argument) and value(argument).is_complex()


def is_rewritable(node: fx.Node) -> bool:
    """A strided tensor on a GPU, with elements, whose sizes do not depend on data.

    A dynamic size that is 1 in this call, such as `n // 2`, broadcasts. Inductor overlooks that.
    """
    return (
        is_tensor(node)
        and value(node).device.type in DEVICE_TYPES
        and value(node).layout == torch.strided
        and not inductor.depends_on_data(value(node))
        and all(sizes.is_one(n) or inductor.example_size(n) > 1 for n in value(node).shape)
    )


def is_known_number(argument: object) -> bool:
    """A dynamic one that does not depend on data, and that Inductor's kernels can compute."""
    number = argument.meta.get("val") if isinstance(argument, fx.Node) else None
    if not isinstance(number, torch.SymInt | torch.SymFloat):
        return False
    return not (inductor.depends_on_data(number) or inductor.has_integer_power(number))


def is_exact_in_kernels(number: fx.Node, dtype: torch.dtype) -> bool:
    """Whether Inductor computes this dynamic number to that precision. Triton may compute a float
    in float32.
    """
    if not is_known_number(number):
        return False
    return isinstance(number.meta["val"], torch.SymInt) or dtype in (torch.float32, torch.complex64)


def size_in_bytes(node: fx.Node) -> int:
    return inductor.example_size(value(node).numel()) * value(node).itemsize


def is_view(node: fx.Node) -> bool:
    """A `reshape` counts, since Inductor has made it from a `view`."""
    if node.target is operator.getitem:
        return is_view(node.all_input_nodes[0])
    return bool(getattr(node.target, "is_view", False) and node.all_input_nodes)


def base(node: fx.Node) -> fx.Node:
    """The node whose memory it is."""
    while is_view(node):
        node = node.all_input_nodes[0]
    return node


def dim_order(node: fx.Node) -> list[int]:
    """Its dimensions, from the outermost in memory."""
    strides = [inductor.example_size(stride) for stride in value(node).stride()]
    return sorted(range(len(strides)), key=lambda dim: -strides[dim])


def is_dense(node: fx.Node) -> bool:
    """Whether its elements neither overlap nor leave gaps."""
    elements = 1
    for dim in reversed(dim_order(node)):
        size = inductor.example_size(value(node).size(dim))
        if size > 1 and inductor.example_size(value(node).stride(dim)) != elements:
            return False
        elements *= size
    return True


def _is_static_slice(node: fx.Node) -> bool:
    if not (is_view(node) and is_tensor(whole := base(node))) or value(node).is_conj():
        return False
    layouts = (*value(node).shape, *value(node).stride(), *value(whole).shape)
    return sizes.are_static(layouts) and size_in_bytes(node) < size_in_bytes(whole)


def outputs(graph: fx.Graph) -> list[Any]:
    results: Any = graph.output_node().args[0]
    return [results] if isinstance(results, fx.Node) else list(results)


def written_bases(nodes: Iterable[fx.Node]) -> set[fx.Node]:
    """Those that the nodes may write to, also after Inductor has made operators work in place.
    The results of a subgraph count, since nothing is known of their memory.
    """
    calls = [node for node in nodes if node.op == "call_function"]
    bases = [base(operand) for node in calls for operand in inductor.written_operands(node)]
    bases += (item for node in calls if inductor.is_higher_order(node) for item in node.users)
    for node in bases:
        if node.target == with_dim_order:  # It need not copy.
            bases.append(base(node.all_input_nodes[0]))
    return set(bases)


def exposed_bases(graph: fx.Graph, ignored: Collection[object] = ()) -> set[fx.Node]:
    """Those whose layout and aliasing the program can see. A backward graph is compiled for
    whatever layout a saved slice has, if its sizes are static.
    """
    results = [
        node
        for index, node in enumerate(outputs(graph))
        if is_tensor(node)
        and graph.output_node() not in ignored
        and not (_is_static_slice(node) and inductor.is_saved_for_backward(graph, index))
    ]
    read = [node.all_input_nodes[0] for node in graph.nodes if node.target in _STORAGE_READERS]
    return set(map(base, [*results, *read]))


def constrained_bases(graph: fx.Graph, ignored: Collection[object] = ()) -> set[fx.Node]:
    """Those too that must keep the layout that was traced. Inductor insists on it for another
    library's operator, and PyTorch's transforms mispredict their strides for some layouts.
    The users in `ignored`, which may be the output, do not count.
    """
    known = (None, "aten", "prims", "keel", "keel_inductor")
    users = [n for n in graph.nodes if namespace(n) not in known or n.target in ATEN_TRANSFORMS]
    return exposed_bases(graph, ignored) | {
        base(each) for node in set(users).difference(ignored) for each in node.all_input_nodes
    }


def namespace(node: fx.Node) -> str | None:
    return getattr(node.target, "namespace", None)


def arguments(node: fx.Node) -> dict[str, Any]:
    """An operator's arguments by their names in its schema, with the defaults."""
    names = _compat.argument_defaults(node.target)
    return names | dict(zip(names, node.args, strict=False)) | dict(node.kwargs)


def with_sizes(argument: Any) -> Any:  # noqa: ANN401
    """Puts each dynamic number in the place of its node, in lists too."""
    return fx.map_arg(
        argument, lambda node: node if is_tensor(node) else node.meta.get("val", node)
    )


def _with_size_nodes(graph: fx.Graph, argument: object) -> object:
    if isinstance(argument, list):
        return [_with_size_nodes(graph, each) for each in argument]
    return sizes.as_argument(graph, argument) if isinstance(argument, torch.SymInt) else argument


def compute_value(node: fx.Node) -> None:
    """Its fake result, from those of its arguments."""
    target: Any = node.target
    node.meta["val"] = target(*fx.map_arg(node.args, value), **fx.map_arg(node.kwargs, value))


def emit(graph: fx.Graph, target: Callable[..., Any], *args: Any, **kwargs: Any) -> fx.Node:  # noqa: ANN401
    """Adds a call at the graph's insertion point, with its fake result. Sizes may be dynamic."""
    args = tuple(_with_size_nodes(graph, argument) for argument in args)
    node = graph.call_function(target, args, kwargs)
    compute_value(node)
    return node


def replace(old: fx.Node, new: fx.Node) -> None:
    """Has the users of `old` use `new`, apart from `new` itself."""
    old.replace_all_uses_with(new, delete_user_cb=lambda user: user is not new)


def with_layout_of(old: fx.Node, new: fx.Node) -> fx.Node:
    return emit(old.graph, with_dim_order, new, dim_order(old))
