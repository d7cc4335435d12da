"""Simplifies slices, so that a store writes each block of low modes, and a load reads it, alone."""

from torch import fx

from torch_keel._compile import constants, graph
from torch_keel._compile.graph import aten, emit, value
from torch_keel._compile.sizes import are_static, same_size, same_sizes

Box = dict[int, range]
"""The indices that are taken along some dimensions. All are taken along the others."""

_ROLLS = (aten.index.Tensor, aten._unsafe_index.Tensor)
_MAX_DEPTH = 32


def _span(node: fx.Node) -> tuple[int, range] | None:
    """The dimension and the indices of a slice or an assignment to one, if they are static."""
    if node.target not in (aten.slice.Tensor, aten.slice_scatter.default):
        return None
    given = graph.arguments(node)
    dim = given["dim"] % value(node).dim()
    size, bounds = value(given["self"]).size(dim), (given["start"], given["end"])
    is_static = are_static([size, *(bound or 0 for bound in bounds)]) and given["step"] == 1
    return (dim, range(size)[slice(*bounds)]) if is_static else None


def _sliced(node: fx.Node, box: Box) -> fx.Node:
    for dim, taken in box.items():
        if len(taken) < value(node).size(dim):
            node = emit(node.graph, aten.slice.Tensor, node, dim, taken.start, taken.stop)
    return node


def _from_result(node: fx.Node, box: Box, padded: fx.Node, depth: int) -> fx.Node | None:
    """That box of the node, if it lies in what `padded` pads."""
    if node is padded:
        result = padded.all_input_nodes[0]
        pairs = enumerate(zip(value(result).shape, value(padded).shape, strict=True))
        ends = {dim: size for dim, (size, whole) in pairs if not same_size(size, whole)}
        fits = all(dim in box and box[dim].stop <= end for dim, end in ends.items())
        return _sliced(result, box) if fits else None
    if depth == _MAX_DEPTH or not node.all_input_nodes:
        return None
    source = node.all_input_nodes[0]
    if node.target in _ROLLS:
        *others, index = graph.arguments(node)["indices"]
        dim, size = len(others), value(source).size(len(others))
        if any(others) or not (index and are_static([size])):
            return None
        if constants.roll_shift(index, size) is None:
            return None
        inner = _from_result(source, {d: box[d] for d in box if d != dim}, padded, depth + 1)
        rolled = inner and emit(node.graph, node.target, inner, [*others, index])
        return rolled and _sliced(rolled, {d: box[d] for d in box if d == dim})
    if (span := _span(node)) is None:
        return None
    dim, indices = span
    taken = box.get(dim, range(value(node).size(dim)))
    if node.target == aten.slice.Tensor:
        box = box | {dim: indices[taken.start : taken.stop]}
    elif max(taken.start, indices.start) < min(taken.stop, indices.stop):
        return None  # It reads some of what was assigned.
    return _from_result(source, box, padded, depth + 1)


def drop_copies_into_slices(fx_graph: fx.Graph) -> None:
    """An assignment is traced as a copy into the slice, which is then scattered. That slice would
    count as a reader of the whole, and have it stored between two assignments.
    """
    for scatter in fx_graph.find_nodes(op="call_function", target=aten.slice_scatter.default):
        copy = graph.arguments(scatter)["src"]
        if copy.target != aten.copy.default or not graph.is_complex(copy):
            continue
        source = graph.arguments(copy)["src"]
        if not (graph.is_complex(source) and graph.is_rewritable(source)):
            continue
        old, new = value(copy), value(source)
        is_same = (old.dtype, old.device) == (new.dtype, new.device) and not new.is_conj()
        is_computed = graph.base(source).op != "placeholder"  # An input may be updated in place.
        if is_same and is_computed and same_sizes(old.shape, new.shape):
            scatter.replace_input_with(copy, source)
    fx_graph.eliminate_dead_code()


def read_past_padding(padded: fx.Node, constrained: set[fx.Node]) -> None:
    """Has slices read a pruned result itself, where `padded` only puts zeros after its ends."""
    fx_graph, descendants = padded.graph, {padded}
    for node in list(fx_graph.nodes):
        is_movement = node.target in _ROLLS or (graph.is_tensor(node) and _span(node))
        if not is_movement or node.all_input_nodes[0] not in descendants:
            continue
        descendants.add(node)
        if node.target == aten.slice.Tensor and graph.base(node) not in constrained:
            with fx_graph.inserting_before(node):
                if new := _from_result(node, {}, padded, 0):
                    graph.replace(node, new)
    fx_graph.eliminate_dead_code()
