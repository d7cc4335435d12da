"""Statistics of Keel's pools, and sleep, which frees GPU memory while tensors keep addresses."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from torch_keel._library import api
from torch_keel.memory import _ipc

__all__ = ["sleep", "stats", "tag", "wake"]

_DEFAULT = "default"
_MAX_TAGS = 1024
_BYTES = ("allocated_bytes", "reserved_bytes", "asleep_bytes", "host_bytes")

# The library's number for each name. 1 is Keel's own memory.
_numbers = {_DEFAULT: 0}
_naming = threading.Lock()
_in_use = threading.Event()

_ipc.report_counters_to_allocator()


def _check_name(name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f'{name!r} is not a tag. Give a name, such as "kv_cache".')
    if not name:
        raise ValueError("A tag's name cannot be empty.")


def _check_bool(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {value!r}.")


def _numbers_of(tags: str | Iterable[str] | None) -> dict[str, int]:
    known = _numbers.copy()
    if tags is None:
        return known
    names = list(tags) if isinstance(tags, Iterable) and not isinstance(tags, str) else [tags]
    for name in names:
        _check_name(name)
        if name not in known:
            raise ValueError(
                f"No tag is called {name!r}. There are: {', '.join(map(repr, known))}."
            )
    return {name: known[name] for name in names}


@contextlib.contextmanager
def tag(name: str) -> Iterator[None]:
    """Mark the CUDA memory that this thread allocates, also in the backward passes that it starts.

    The innermost tag wins. Outside any, memory has the tag "default".
    """
    _check_name(name)
    with _naming:
        if name not in _numbers and len(_numbers) > _MAX_TAGS:
            raise ValueError(f"A process can have {_MAX_TAGS} tags, and {name!r} is one too many.")
        number = _numbers.setdefault(name, len(_numbers) + 1)
    _in_use.set()
    outer = api.exchange_tag(number)
    try:
        yield
    finally:
        api.exchange_tag(outer)


def sleep(tags: str | Iterable[str] | None = None, keep: bool = True) -> None:
    """Give the memory of some tags, or of all, back to the driver, on every device.

    With `keep` the contents are saved on the host. Otherwise only those of tensors under 16 MiB
    are, since libraries keep their state in such tensors, and the rest wake as zeros. What is
    asleep already stays as it is. Tensors keep their addresses, but must not be used before `wake`.
    """
    _check_bool("keep", keep)
    chosen = _numbers_of(tags)
    for name, number in chosen.items():
        if reason := api.sleep_blocker(number):
            raise RuntimeError(
                f"The tag {name!r} cannot sleep: {reason}. Free that first, or allocate it under a "
                "tag that stays awake. Nothing was put to sleep."
            )
    _in_use.set()
    api.sleep(list(chosen.values()), keep)


def wake(tags: str | Iterable[str] | None = None, release_host: bool = False) -> None:
    """Put some tags, or all, back on the GPU. Those that do not fit stay asleep, and it raises.

    Their host buffers are kept for the next sleep, unless `release_host` is set.
    """
    _check_bool("release_host", release_host)
    api.wake(list(_numbers_of(tags).values()), release_host)


def _tag_stats() -> dict[str, dict[str, Any]]:
    by_number: dict[int, dict[str, Any]] = defaultdict(
        lambda: {"state": "awake"} | dict.fromkeys(_BYTES, 0)
    )
    for on_device in api.tag_stats():
        total = by_number[on_device.tag]
        if on_device.state != "awake":
            total["state"] = on_device.state
        for key in _BYTES:
            total[key] += getattr(on_device, key)
    return {name: by_number[number] for name, number in _numbers.copy().items()}


def stats() -> dict[str, dict[str, Any]]:
    """Statistics of the "cpu" and "pinned" pools, and of "cuda:0" and so on once Keel serves them.

    Each has `requested_bytes` and `allocated_bytes` of live blocks, `reserved_bytes` and
    `peak_reserved_bytes`, the `allocations` served, and the `system_allocations` made for
    them. A device also has `asleep_bytes`, `spilled_bytes`, `peak_spilled_bytes`,
    `spill_cache_bytes` and `spills`.

    Once the program has set a tag or slept, "tags" gives each one's `state`, `allocated_bytes`,
    `reserved_bytes`, `asleep_bytes` and `host_bytes`, over all devices. It does not start CUDA.
    """
    cpu, pinned, devices = api.memory_stats()
    pools = {"cpu": cpu._asdict(), "pinned": pinned._asdict()}
    for device, pool, offload in devices:
        pools[f"cuda:{device}"] = pool._asdict() | offload._asdict()
    if _in_use.is_set():
        pools["tags"] = _tag_stats()
    return pools
