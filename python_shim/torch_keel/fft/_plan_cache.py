"""The Python view of a device's plan cache."""

import operator
from collections.abc import Iterator
from typing import TypeGuard

import torch

from torch_keel._library import api
from torch_keel.fft._plan_nodes import Node, Plan, to_node


def _could_be_key(key: object) -> TypeGuard[str]:
    return isinstance(key, str) and key.isprintable()


class PlanCache:
    """One device's FFT plans, shared by all threads and streams.

    :func:`~torch_keel.fft.get_plan_cache` returns it. When it is full, the least recently used
    plans are evicted. A limit of -1 is no limit, and 0 turns caching off. Lowering a limit evicts
    at once. ``len(cache)``, ``key in cache`` and ``del cache[key]`` work as for a dict.

    Example:
        >>> # Needs a GPU.
        >>> cache = fft.get_plan_cache()
        >>> cache.clear()
        >>> limit = cache.get_size()
        >>> cache.set_size(2)
        >>> for length in (256, 512, 1024):
        ...     spectrum = fft.rfft(torch.randn(8, length, device="cuda"))
        >>> cache.get_curr_size()
        2
        >>> key, node = max(cache, key=lambda item: item[1].memsize)
        >>> del cache[key]
        >>> len(cache)
        1
        >>> cache.set_size(limit)
    """

    def __init__(self, index: int) -> None:
        self._index = index

    def __len__(self) -> int:
        return self.get_curr_size()

    def __iter__(self) -> Iterator[tuple[str, Node]]:
        """Yields each ``(key, node)``, most recently used first, and reorders nothing.

        A node has its ``key``, its ``plan``, which is a :class:`~torch_keel.fft.Plan1d` or a
        :class:`~torch_keel.fft.PlanNd`, and its ``memsize``: the device bytes that the plan keeps
        while it is cached.

        It is live: each step gives the plan that then follows the last one given. So a loop that
        uses the plans that it is given may never end. Iterate over ``list(cache)`` for that.
        """
        cached = api.plan_cache_newest(self._index)
        while cached is not None:
            yield cached.key, to_node(self._index, cached)
            cached = api.plan_cache_after(self._index, cached.first_use, cached.last_use)

    def __contains__(self, key: object) -> bool:
        return _could_be_key(key) and api.plan_cache_contains(self._index, key)

    def __getitem__(self, key: str) -> Plan:
        """Returns the plan of a key that iteration gave. That is a hit, and moves it to the front.

        Raises:
            KeyError: If no cached plan has that key.
        """
        cached = api.plan_cache_find(self._index, key) if _could_be_key(key) else None
        if cached is None:
            raise KeyError(key)
        return to_node(self._index, cached).plan

    def __delitem__(self, key: str) -> None:
        if not (_could_be_key(key) and api.plan_cache_erase(self._index, key)):
            raise KeyError(key)

    def __repr__(self) -> str:
        return f"<Keel plan cache of cuda:{self._index}>"

    def get_size(self) -> int:
        """Returns the limit on the number of plans."""
        return api.plan_cache_status(self._index).size

    def set_size(self, size: int) -> None:
        """Sets the limit on the number of plans.

        Args:
            size: The limit, 0 to cache nothing, or -1 for no limit.
        """
        api.plan_cache_set_size(self._index, operator.index(size))

    def get_memsize(self) -> int:
        """Returns the limit on the device bytes that the plans keep."""
        return api.plan_cache_status(self._index).memsize

    def set_memsize(self, memsize: int, strict: bool = True) -> None:
        """Sets the limit on the device bytes that the plans keep.

        Args:
            memsize: The limit, 0 to cache nothing, or -1 for no limit.
            strict: Whether a transform whose plan is larger raises. Otherwise it runs uncached.
        """
        api.plan_cache_set_memsize(self._index, operator.index(memsize), strict)

    def get_curr_size(self) -> int:
        """Returns the number of plans that are cached now."""
        return api.plan_cache_status(self._index).curr_size

    def get_curr_memsize(self) -> int:
        """Returns the device bytes that the cached plans keep, which is partly an estimate."""
        return api.plan_cache_status(self._index).curr_memsize

    def clear(self) -> None:
        """Evicts every plan. Each is destroyed once its queued work has finished."""
        api.plan_cache_clear(self._index)

    def stats(self) -> dict[str, int]:
        """Returns a dict of the ``hits``, ``misses`` and ``evictions`` since the process began."""
        status = api.plan_cache_status(self._index)
        return {"hits": status.hits, "misses": status.misses, "evictions": status.evictions}

    def show_info(self) -> None:
        """Prints the limits, the counts and each plan, most recently used first."""
        status, plans = api.plan_cache_describe(self._index)
        for used, limit, unit in (
            (status.curr_size, status.size, "counts"),
            (status.curr_memsize, status.memsize, "bytes"),
        ):
            print(f"{used} / {'(unlimited)' if limit == -1 else limit} ({unit})")
        print(f"hits / misses: {status.hits} / {status.misses}")
        for cached in plans:
            print(to_node(self._index, cached))


def get_plan_cache(device: torch.device | str | int | None = None) -> PlanCache:
    """Returns the FFT plan cache of a CUDA device.

    Args:
        device: An index, a :class:`torch.device` or a name such as ``"cuda:1"``. Default: the
            current device.

    Returns:
        A view of that device's one cache.

    Raises:
        ValueError: If it is not a CUDA device, or does not exist.
        RuntimeError: If the process sees no CUDA device.

    Example:
        >>> # Needs a GPU.
        >>> cache = fft.get_plan_cache()
        >>> cache.clear()
        >>> spectrum = fft.rfft(torch.randn(8, 1000, device="cuda"))
        >>> len(cache)
        1
    """
    if not isinstance(device, int):
        device = torch.device("cuda" if device is None else device)
        if device.type != "cuda":
            raise ValueError(f"{device} has no plan cache: only CUDA devices use plans.")
        device = device.index
    count = torch.cuda.device_count()
    if count == 0:
        raise RuntimeError(
            "There is no plan cache without a CUDA device: CPU tensors use no plans."
        )
    index = torch.cuda.current_device() if device is None else device
    if not 0 <= index < count:
        raise ValueError(f"There is no CUDA device {index}: this process sees {count}.")
    return PlanCache(index)
