"""The Python view of a device's plan cache."""

import json
import operator

import torch

from torch_keel import _library


class PlanCache:
    """One device's FFT plans, shared by all threads. The least recently used go first.

    A limit of -1 is no limit, and 0 turns caching off. Lowering a limit evicts at once.
    """

    def __init__(self, index: int) -> None:
        self._index = index

    def __len__(self) -> int:
        return self.get_curr_size()

    def __repr__(self) -> str:
        return f"<Keel plan cache of cuda:{self._index}>"

    def get_size(self) -> int:
        """The most plans that are kept."""
        return self._status()["size"]

    def set_size(self, size: int) -> None:
        """Set the most plans that are kept."""
        _library.call("plan_cache_set_size", self._index, operator.index(size))

    def get_memsize(self) -> int:
        """The most device bytes that the plans may keep."""
        return self._status()["memsize"]

    def set_memsize(self, memsize: int, strict: bool = True) -> None:
        """Set the byte limit. A larger plan then raises or, unless `strict`, runs uncached."""
        _library.call("plan_cache_set_memsize", self._index, operator.index(memsize), bool(strict))

    def get_curr_size(self) -> int:
        """The number of plans kept now."""
        return self._status()["curr_size"]

    def get_curr_memsize(self) -> int:
        """The device bytes that they keep, with an estimate of what cuFFT does not report."""
        return self._status()["curr_memsize"]

    def clear(self) -> None:
        """Evict every plan. Each is destroyed once its queued work has finished."""
        _library.call("plan_cache_clear", self._index)

    def stats(self) -> dict[str, int]:
        """The `hits`, `misses` and `evictions` since the process began."""
        status = self._status()
        return {name: status[name] for name in ("hits", "misses", "evictions")}

    def show_info(self) -> None:
        """Print the limits, the counts and each plan, most recently used first."""
        print(_library.call("plan_cache_describe", self._index), end="")

    def _status(self) -> dict[str, int]:
        status: dict[str, int] = json.loads(_library.call("plan_cache_status", self._index))
        return status


def get_plan_cache(device: torch.device | str | int | None = None) -> PlanCache:
    """The plan cache of a CUDA device, by default the current one."""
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
