"""Recognises an index by its values, however the graph computes them. A dynamic one has none, and
is recognised in the form that PyTorch gives it.
"""

import weakref
from typing import Any

import torch
from torch import Tensor, fx

from torch_keel._compat import inductor
from torch_keel._compile import graph
from torch_keel._compile.graph import aten, prims, value
from torch_keel._compile.sizes import (
    Expression,
    Size,
    are_static,
    as_expression,
    at_most,
    same_size,
)

_MAX_LENGTH = 2**26
_shifts = weakref.WeakKeyDictionary[fx.Node, Expression | None]()


def _evaluate(node: fx.Node) -> Tensor | None:
    """On the CPU, if it is computed from `arange` and numbers alone."""
    if not graph.is_tensor(node) or not isinstance(count := value(node).numel(), int):
        return None
    if node.target == prims.iota.default and not node.all_input_nodes and count <= _MAX_LENGTH:
        given = graph.arguments(node)
        return torch.arange(count, device="cpu") * int(given["step"]) + int(given["start"])
    is_simple = graph.is_view(node) or torch.Tag.pointwise in getattr(node.target, "tags", ())
    if not is_simple or len(node.all_input_nodes) != 1 or count > _MAX_LENGTH:
        return None
    operand = _evaluate(node.all_input_nodes[0])
    operator: Any = node.target
    return (
        None
        if operand is None
        else operator(*fx.map_arg(node.args, lambda _: operand), **node.kwargs)
    )


def _vector(node: fx.Node) -> Tensor | None:
    is_index = value(node).dim() == 1 and value(node).dtype in (torch.int32, torch.int64)
    return _evaluate(node) if is_index and graph.is_rewritable(node) else None


def _roll_shift(index: fx.Node) -> int | None:
    with inductor.real_tensors():
        if (taken := _vector(index)) is None:
            return None
        shift = int(taken[0])
        rolled = torch.arange(len(taken), device="cpu").roll(-shift)
        return shift if torch.equal(taken.long(), rolled) else None


def _is_arange(node: fx.Node) -> bool:
    if node.target != prims.iota.default:
        return False
    given = graph.with_sizes(graph.arguments(node))
    return same_size(given["start"], 0) and same_size(given["step"], 1)


def _dynamic_roll_shift(index: fx.Node) -> Expression | None:
    if index.target != aten.fmod.Scalar or index.all_input_nodes[0].target != aten.add.Tensor:
        return None
    shifted, size = graph.with_sizes(index.args)
    places, shift, alpha = graph.with_sizes(graph.arguments(shifted)).values()
    if not (isinstance(places, fx.Node) and _is_arange(places) and same_size(alpha, 1)):
        return None
    are_sizes = all(isinstance(n, Size) for n in (shift, size))
    if not are_sizes or inductor.depends_on_data([shift, size]):
        return None
    if not (same_size(size, value(index).numel()) and at_most(0, shift)):
        return None
    found = as_expression(shift)
    is_reduced = isinstance(found, inductor.Remainder) and found.args[1] == as_expression(size)
    return found.args[0] if is_reduced else found


def roll_shift(index: fx.Node, size: Expression) -> Expression | None:
    """The shift, if the index is `(arange(size) + shift) % size`."""
    if not same_size(value(index).numel(), size):
        return None
    if index not in _shifts:
        shift = _roll_shift(index)
        _shifts[index] = _dynamic_roll_shift(index) if shift is None else shift
    return _shifts[index]


def _dynamic_framing(index: fx.Node, length: Size) -> tuple[int, int] | None:
    while index.target in (aten.reshape.default, aten.clone.default):
        index = index.all_input_nodes[0]
    if index.target != aten.unfold.default:
        return None
    places, _, size, hop = graph.arguments(index).values()
    is_framed = _is_arange(places) and isinstance(size, int) and isinstance(hop, int)
    is_whole = same_size(value(places).numel(), length)
    return (size, hop) if is_framed and is_whole and hop < size else None


def frame_size_and_hop(index: fx.Node, length: Size) -> tuple[int, int] | None:
    """If the index is `arange(n).unfold(0, size, hop).flatten()`, with frames that overlap. They
    end within `length`, and within a hop of it unless they are known to end sooner.
    """
    if not are_static([value(index).numel(), length]):
        return _dynamic_framing(index, length)
    with inductor.real_tensors():
        if (taken := _vector(index)) is None:
            return None
        place = torch.arange(len(taken), device="cpu")
        size = int((taken != place).byte().argmax())
        hop = int(taken[size])
        if not 0 < hop < size or len(taken) % size:
            return None
        end = (len(taken) // size - 1) * hop + size
        is_framed = torch.equal(taken.view(-1, size), place[:end].unfold(0, size, hop))
        return (size, hop) if is_framed and end <= length else None
