"""Between a DTensor and this rank's part of it, which may be uneven.

The two directions are each other's gradients. DTensor's own would lose second derivatives.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate


class Layout(NamedTuple):
    """What all ranks must agree on. A part cannot tell `order`, since it may have a single row."""

    mesh: DeviceMesh
    placements: Sequence[Placement]
    shape: Sequence[int]
    order: list[int]  # Of the dimensions in memory, from the outermost.


def order_of(tensor: Tensor) -> list[int]:
    return sorted(range(tensor.ndim), key=tensor.stride, reverse=True)


def mesh_of(tensor: DTensor) -> DeviceMesh:
    if tensor.device_mesh.get_coordinate() is None:
        raise ValueError(
            f"This rank is not in {tensor.device_mesh}. Make the call only on those that are."
        )
    return tensor.device_mesh


class _LocalPart(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,  # noqa: ANN401
        tensor: DTensor,
        placements: Sequence[Placement],
        gradient_placements: Sequence[Placement],
    ) -> Tensor:
        context.layout = Layout(
            tensor.device_mesh, gradient_placements, tensor.shape, order_of(tensor)
        )
        if tensor.placements != tuple(placements):
            tensor = tensor.redistribute(placements=placements)
        return tensor.to_local().detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:  # noqa: ANN401
        return as_dtensor(gradient, context.layout), None, None


class _AsDTensor(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, part: Tensor, layout: Layout, needed: Sequence[Tensor]) -> DTensor:  # noqa: ANN401
        context.placements = layout.placements
        context.save_for_backward(*(each.detach() for each in needed))
        whole = torch.empty_permuted(layout.shape, layout.order, device="meta")
        part = part.detach().permute(layout.order).contiguous()
        part = part.movedim(list(range(part.ndim)), layout.order)
        return DTensor.from_local(
            part, layout.mesh, layout.placements, shape=whole.shape, stride=whole.stride()
        )

    @staticmethod
    def backward(context: Any, gradient: DTensor) -> tuple[Tensor, None, None]:  # noqa: ANN401
        _ = context.saved_tensors  # Raises if one has changed.
        wanted = [Replicate() if each.is_partial() else each for each in context.placements]
        return local_part(gradient, wanted, context.placements), None, None


def local_part(
    tensor: DTensor, placements: Sequence[Placement], gradient_placements: Sequence[Placement]
) -> Tensor:
    """What this rank has under `placements`. It communicates only if they are not the tensor's."""
    return cast(Tensor, _LocalPart.apply(tensor, placements, gradient_placements))


def as_dtensor(part: Tensor, layout: Layout, needed: Sequence[DTensor] = ()) -> DTensor:
    """It copies `part` if that has another order in memory.

    `needed` are those whose parts the gradient reads. Changing a DTensor in place leaves its part's
    version as it was, so autograd has to watch them here.
    """
    return cast(DTensor, _AsDTensor.apply(part, layout, needed))
