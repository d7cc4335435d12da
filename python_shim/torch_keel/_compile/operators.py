"""The operator that only compiled graphs call. A saved graph needs it before any compilation."""

from collections.abc import Sequence

import torch
from torch import Tensor


def _allocate(tensor: Tensor, order: Sequence[int]) -> Tensor:
    return torch.empty_permuted(tensor.shape, list(order), dtype=tensor.dtype, device=tensor.device)


def _copy(tensor: Tensor, order: Sequence[int]) -> Tensor:
    return _allocate(tensor, order).copy_(tensor)


_library = torch.library.Library("keel_inductor", "DEF")
_library.define("with_dim_order(Tensor self, int[] order) -> Tensor")
_library.impl("with_dim_order", _copy, "CompositeExplicitAutograd")
_library.impl("with_dim_order", _allocate, "Meta")

with_dim_order = torch.ops.keel_inductor.with_dim_order.default
"""The tensor, stored densely with its dimensions in this order, from the outermost. Inductor copies
only a tensor that is already stored in another way.
"""
