"""The two steps of an exchange between ranks, with their gradients."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def _blocks(packed: Tensor, shapes: Sequence[Sequence[int]]) -> list[Tensor]:
    pieces = packed.split([math.prod(shape) for shape in shapes])
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]


def _as_bytes(entries: Tensor) -> Tensor:
    """A row for each entry. The backends refuse some types, such as int16."""
    return entries.unsqueeze(1).view(torch.uint8)


class Pack(torch.autograd.Function):
    """Cuts a tensor along a dimension, and lays the pieces end to end, in one copy."""

    @staticmethod
    def forward(context: Any, part: Tensor, sizes: list[int], dim: int) -> Tensor:  # noqa: ANN401
        pieces = part.split(sizes, dim)
        context.shapes, context.dim = [piece.shape for piece in pieces], dim
        packed = part.new_empty(part.numel())
        for block, piece in zip(_blocks(packed, context.shapes), pieces, strict=True):
            block.copy_(piece)
        return packed

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:  # noqa: ANN401
        return torch.cat(_blocks(gradient, context.shapes), context.dim), None, None


class AllToAll(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,  # noqa: ANN401
        packed: Tensor,
        sent: list[int],
        received: list[int],
        group: dist.ProcessGroup,
    ) -> Tensor:
        context.reverse = received, sent, group
        arrived = packed.new_empty(sum(received))
        plain = packed.resolve_conj().resolve_neg().contiguous()
        dist.all_to_all_single(_as_bytes(arrived), _as_bytes(plain), received, sent, group)
        return arrived

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:  # noqa: ANN401
        return AllToAll.apply(gradient, *context.reverse), None, None, None
