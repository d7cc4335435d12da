"""What the four signal examples share: one step, on stock PyTorch and on Keel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

Step = Callable[[], Sequence[Tensor]]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@dataclass(frozen=True)
class Comparison:
    stock: Step
    keel: Step

    def difference(self) -> float:
        """The largest relative L2 distance between two of their results."""
        # TensorFloat-32 would round the two sides apart by more than their transforms do.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            pairs = zip(self.stock(), self.keel(), strict=True)
        distances = [(got - want).norm() / want.norm() for want, got in pairs]
        return float(torch.stack(distances).detach().max())  # Python's max would drop a NaN.

    def show(self) -> None:
        print(f"Keel's results differ from stock PyTorch's by {self.difference():.1e}.")


def with_gradients(forward: Callable[[], Tensor], *inputs: Tensor) -> Step:
    """The result, and the gradients of its mean square."""

    def step() -> Sequence[Tensor]:
        result = forward()
        return result, *torch.autograd.grad(result.square().mean(), inputs)

    return step
