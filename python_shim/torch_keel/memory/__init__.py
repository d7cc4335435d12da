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
    """Returns a context manager that tags the CUDA memory that this thread allocates in its block.

    :func:`sleep` and :func:`wake` choose memory by its tag. A backward pass has the tag of the code
    that started it. The innermost tag wins, and outside any, memory has the tag ``"default"``.
    It is accepted under any allocator.

    Args:
        name: Any text that is not empty. A process can have 1024 names.

    Example:
        >>> # Needs a GPU and KEEL_ALLOCATOR=paged.
        >>> with memory.tag("activations"):
        ...     x = torch.empty(2**20, dtype=torch.float32, device="cuda")
        >>> memory.stats()["tags"]["activations"]["allocated_bytes"]
        4194304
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
    """Gives the GPU memory of some tags, or of all, back to the driver, on every device.

    Tensors keep their addresses, so they and the CUDA graphs that use them work again after
    :func:`wake`. It waits for the GPU and empties the cache. What is asleep already stays as it is.

    Warning:
        A sleeping tensor may be freed. Any other use of it is an illegal memory access, which
        ends the CUDA context.

    Args:
        tags: The name of one tag, or several names. Default: all, with ``"default"``.
        keep: Whether to save the contents in pinned host memory. If false, tensors of 16 MiB or
            more wake as zeros. Smaller ones are still saved, since libraries keep state in them.

    Raises:
        ValueError: If a tag has never been set.
        RuntimeError: If the allocator is not ``paged``, a graph is being captured, or a tag holds
            memory that cannot sleep, such as a tensor that another process has open.
        torch.OutOfMemoryError: If the host has no room to save. Everything is then still awake.

    Example:
        >>> # Needs a GPU and KEEL_ALLOCATOR=paged.
        >>> with memory.tag("kv_cache"):
        ...     cache = torch.ones(2**24, device="cuda")  # 64 MiB
        >>> memory.sleep("kv_cache", keep=False)
        >>> memory.stats()["tags"]["kv_cache"]["reserved_bytes"]
        0
        >>> memory.wake("kv_cache")
        >>> cache.sum().item()
        0.0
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
    """Puts the memory of some tags, or of all, back on the GPU at the same addresses.

    It empties the cache first.

    Args:
        tags: The name of one tag, or several names. Default: all, with ``"default"``.
        release_host: Whether to free their pinned host buffers, which otherwise stay to make the
            next :func:`sleep` faster.

    Raises:
        ValueError: If a tag has never been set.
        RuntimeError: If the allocator is not ``paged``.
        torch.OutOfMemoryError: If a GPU has no room. On that device the tags are still asleep,
            with their contents, and the call can be tried again.

    Example:
        >>> # Needs a GPU and KEEL_ALLOCATOR=paged.
        >>> with memory.tag("weights"):
        ...     weights = torch.ones(2**24, device="cuda")
        >>> memory.sleep("weights")
        >>> memory.stats()["tags"]["weights"]["state"]
        'saved'
        >>> memory.wake("weights", release_host=True)
        >>> weights.min().item()
        1.0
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
    """Returns the statistics of Keel's memory pools. It does not start CUDA.

    Returns:
        dict: A dict for each pool: ``"cpu"``, ``"pinned"``, and ``"cuda:0"`` and so on once Keel's
        allocator has served that device. Each has these keys.

        - ``requested_bytes``, ``allocated_bytes``: its live blocks, as asked for and as rounded.
        - ``reserved_bytes``, ``peak_reserved_bytes``: what it has from the system or the driver.
        - ``allocations``, ``system_allocations``: the requests that it served, and the buffers,
          segments or pages that it took for them.

        A device also has these.

        - ``asleep_bytes``: the pages that :func:`sleep` gave back.
        - ``spilled_bytes``, ``peak_spilled_bytes``, ``spill_cache_bytes``: the host's pages that
          hold what did not fit, their peak, and the idle ones.
        - ``spills``: the requests that spilled.

        Once the program has set a tag or slept, ``"tags"`` has a dict for each tag, over all
        devices: its ``state`` (``"awake"``, ``"saved"`` or ``"dropped"``), ``allocated_bytes``,
        ``reserved_bytes``, ``asleep_bytes`` and ``host_bytes``.

    Example:
        >>> # Needs a GPU and KEEL_ALLOCATOR=paged.
        >>> x = torch.empty(1000, dtype=torch.uint8, device="cuda")
        >>> pool = memory.stats()["cuda:0"]
        >>> 1000 <= pool["requested_bytes"] <= pool["reserved_bytes"]
        True
    """
    cpu, pinned, devices = api.memory_stats()
    pools = {"cpu": cpu._asdict(), "pinned": pinned._asdict()}
    for device, pool, offload in devices:
        pools[f"cuda:{device}"] = pool._asdict() | offload._asdict()
    if _in_use.is_set():
        pools["tags"] = _tag_stats()
    return pools
