"""What a plan cache says about its plans. None of it keeps a plan on the GPU."""

import threading
import weakref
from dataclasses import dataclass

from torch_keel._library.api import CachedPlan


@dataclass(frozen=True, eq=False)
class Plan:
    work_size: int
    """The workspace bytes that each call takes from the allocator."""


class Plan1d(Plan):
    """The cached plan of a transform over one dimension. Holding it keeps nothing on the GPU.

    Attributes:
        work_size (int): The workspace bytes that each call takes from the allocator. It is 0 for
            Keel's own kernels, whose workspace depends on the batch.

    Example:
        >>> # Needs a GPU.
        >>> spectrum = fft.rfft(torch.randn(8, 64, 64, device="cuda"))
        >>> key, node = next(iter(fft.get_plan_cache()))  # The most recently used
        >>> isinstance(node.plan, fft.Plan1d)
        True
    """


class PlanNd(Plan):
    """The cached plan of a transform over several dimensions. Holding it keeps nothing on the GPU.

    Attributes:
        work_size (int): The workspace bytes that each call takes from the allocator. It is 0 for
            Keel's own kernels, whose workspace depends on the batch.

    Example:
        >>> # Needs a GPU.
        >>> spectrum = fft.rfft2(torch.randn(8, 64, 64, device="cuda"))
        >>> key, node = next(iter(fft.get_plan_cache()))  # The most recently used
        >>> isinstance(node.plan, fft.PlanNd)
        True
    """


@dataclass(frozen=True)
class Node:
    key: str
    plan: Plan
    memsize: int
    """The device bytes that the plan keeps while it is cached."""

    def __str__(self) -> str:
        return f"key: {self.key}, plan type: {type(self.plan).__name__}, memsize: {self.memsize}"


_plans: weakref.WeakValueDictionary[tuple[int, int], Plan] = weakref.WeakValueDictionary()
_interning = threading.RLock()


def to_node(device: int, cached: CachedPlan) -> Node:
    """The same plan is the same object, and one that was evicted and built again is another."""
    plan: Plan = (Plan1d if cached.dimensions == 1 else PlanNd)(cached.work_size)
    with _interning:
        plan = _plans.setdefault((device, cached.first_use), plan)
    return Node(cached.key, plan, cached.memsize)
