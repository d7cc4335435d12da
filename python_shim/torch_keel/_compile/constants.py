"""Recognises an index by its values, however the graph computes them."""

import weakref
from typing import Any

import torch
from torch import Tensor, fx

from torch_keel._compat import inductor
from torch_keel._compile import graph
from torch_keel._compile.graph import prims, value
from torch_keel._compile.sizes import same_size

_MAX_LENGTH = 2**26
_shifts = weakref.WeakKeyDictionary[fx.Node, int | None]()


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


def roll_shift(index: fx.Node, size: int) -> int | None:
    """The shift, if the index is `(arange(size) + shift) % size`."""
    if not same_size(value(index).numel(), size):
        return None
    if index not in _shifts:
        _shifts[index] = _roll_shift(index)
    return _shifts[index]


def frame_size_and_hop(index: fx.Node) -> tuple[int, int] | None:
    """If the index is `arange(n).unfold(0, size, hop).flatten()`, with frames that overlap."""
    with inductor.real_tensors():
        if (taken := _vector(index)) is None:
            return None
        place = torch.arange(len(taken), device="cpu")
        size = int((taken != place).byte().argmax())
        hop = int(taken[size])
        if not 0 < hop < size or len(taken) % size:
            return None
        frames = place[: (len(taken) // size - 1) * hop + size].unfold(0, size, hop)
        return (size, hop) if torch.equal(taken.view(-1, size), frames) else None
