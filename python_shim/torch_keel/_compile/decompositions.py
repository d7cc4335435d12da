"""Operators whose usual decompositions would hide what the passes look for.

Each function takes the usual one, and then the operator's arguments.
"""

from collections.abc import Callable, Sequence

from torch import Tensor

from torch_keel._compile.graph import aten
from torch_keel._compile.sizes import is_one

Decomposition = Callable[..., Tensor]


def _add(
    _usual: Decomposition, one: Tensor, other: Tensor | complex, *, alpha: complex = 1
) -> object:
    """Inductor's own form of a complex sum hides it behind views and two copies. As a plain `add`,
    a sum with zeros would be replaced by the other operand, and then alias it.
    """
    if alpha == 1 and all(isinstance(each, Tensor) and each.is_complex() for each in (one, other)):
        return aten.sub.Tensor(one, other, alpha=-1)
    return NotImplemented


def _unfold_backward(
    usual: Decomposition, frames: Tensor, sizes: Sequence[int], dim: int, size: int, step: int
) -> Tensor:
    """`istft` sums the same squared window again for each signal of its batch."""
    if len(sizes) > 1 and dim > 0 and is_one(frames.size(0)) and not is_one(sizes[0]):
        return usual(frames, [1, *sizes[1:]], dim, size, step).expand(sizes).contiguous()
    return usual(frames, sizes, dim, size, step)


TABLE: dict[object, Callable[..., object]] = {
    aten.add.Tensor: _add,
    aten.unfold_backward.default: _unfold_backward,
}
