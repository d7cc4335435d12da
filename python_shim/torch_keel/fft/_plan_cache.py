"""The Python view of a device's plan cache."""

import operator
from collections.abc import Iterator
from typing import Any

import torch

from torch_keel import _library
from torch_keel.fft._plan_nodes import Node, Plan, to_node


class PlanCache:
    """One device's FFT plans, shared by all threads. The least recently used go first.

    A limit of -1 is no limit, and 0 turns caching off. Lowering a limit evicts at once.
    """

    def __init__(self, index: int) -> None:
        self._index = index

    def __len__(self) -> int:
        return self.get_curr_size()

    def __iter__(self) -> Iterator[tuple[str, Node]]:
        """Each key and node, most recently used first. It reorders nothing.

        It is live: each step gives the plan that then follows the last one given. So a loop that
        uses the plans that it is given may never end. Iterate over `list(cache)` for that.
        """
        fields = _library.call_json("plan_cache_newest", self._index)
        while fields is not None:
            yield fields["key"], to_node(self._index, fields)
            place = fields["first_use"], fields["last_use"]
            fields = _library.call_json("plan_cache_after", self._index, *place)

    def __contains__(self, key: object) -> bool:
        return bool(self._ask("plan_cache_contains", key))

    def __getitem__(self, key: str) -> Plan:
        """The plan of a key that iteration gave. That is a hit, and moves it to the front."""
        fields = self._ask("plan_cache_find", key)
        if fields is None:
            raise KeyError(key)
        return to_node(self._index, fields).plan

    def __delitem__(self, key: str) -> None:
        if not self._ask("plan_cache_erase", key):
            raise KeyError(key)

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
        status, *nodes = _library.call_json("plan_cache_describe", self._index)
        for name, unit in (("size", "counts"), ("memsize", "bytes")):
            limit = "(unlimited)" if status[name] == -1 else status[name]
            print(f"{status[f'curr_{name}']} / {limit} ({unit})")
        print(f"hits / misses: {status['hits']} / {status['misses']}")
        for fields in nodes:
            print(to_node(self._index, fields))

    def _ask(self, name: str, key: object) -> Any:  # noqa: ANN401
        """None for what could not be a key."""
        could_be = isinstance(key, str) and key.isprintable()
        return _library.call_json(name, self._index, key) if could_be else None

    def _status(self) -> dict[str, int]:
        status: dict[str, int] = _library.call_json("plan_cache_status", self._index)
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
