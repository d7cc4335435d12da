"""The CUDA devices of this process, and a place on them for each thread.

A device is given by its index, or as PyTorch names it. Only `memory`, `bind_thread` and
`launch_context` create a context.
"""

import operator

import torch

from torch_keel._library import api
from torch_keel.devices import _launch_context
from torch_keel.devices._launch_context import LaunchContext

__all__ = ["allocated", "bind_thread", "count", "describe", "ids", "launch_context", "memory"]

_Device = torch.device | str | int


def _index(device: _Device) -> int:
    if not isinstance(device, torch.device | str):
        return operator.index(device)
    device = torch.device(device)
    if device.type != "cuda":
        raise ValueError(f"{device} is not a CUDA device.")
    # torch.cuda.current_device() would initialise torch.cuda.
    return api.current_device() if device.index is None else device.index


def count() -> int:
    """Returns the number of visible CUDA devices, at most 32, and 0 where there is no driver.

    It creates no CUDA context. It does start the driver, after which a forked child cannot use
    CUDA.

    Example:
        >>> devices.count() == len(devices.ids())
        True
    """
    return len(ids())


def ids() -> list[int]:
    """Returns the indices of the visible CUDA devices, as PyTorch numbers them, in a list.

    Like :func:`count`, it starts the driver but creates no CUDA context.

    Example:
        >>> # Needs a GPU.
        >>> gpus = [torch.device("cuda", i) for i in devices.ids()]
        >>> gpus[0]
        device(type='cuda', index=0)
    """
    return api.device_ids()


def memory(i: _Device) -> api.DeviceMemory:
    """Returns a device's free and total memory, by the driver's count. It creates a CUDA context.

    Memory that an allocator has cached, or that another process has, is not free.

    Args:
        i: The device: an index, a :class:`torch.device` or a name such as ``"cuda:1"``.

    Returns:
        tuple[int, int]: A named tuple of ``free`` and ``total``, in bytes.

    Raises:
        ValueError: If there is no such CUDA device.

    Example:
        >>> # Needs a GPU.
        >>> free, total = devices.memory("cuda:0")
        >>> 0 <= free < total
        True
    """
    return api.device_memory(_index(i))


def allocated(i: _Device) -> int:
    """Returns the bytes that a device's live tensors and blocks asked for, before any rounding.

    It creates no CUDA context.

    Args:
        i: The device: an index, a :class:`torch.device` or a name such as ``"cuda:1"``.

    Raises:
        ValueError: If there is no such CUDA device.

    Example:
        >>> # Needs a GPU.
        >>> before = devices.allocated(0)
        >>> x = torch.empty(1000, dtype=torch.uint8, device="cuda:0")
        >>> devices.allocated(0) - before
        1000
    """
    return api.device_allocated(_index(i))


def describe(i: _Device) -> str:
    """Returns one line with a device's name, architecture and memory. It creates no CUDA context.

    Args:
        i: The device: an index, a :class:`torch.device` or a name such as ``"cuda:1"``.

    Raises:
        ValueError: If there is no such CUDA device.

    Example:
        >>> # Needs a GPU.
        >>> devices.describe(0)
        'cuda:0: ..., sm_..., ... GiB'
    """
    return api.device_describe(_index(i))


def bind_thread() -> int:
    """Gives the calling thread the next visible device in turn, and makes that device current.

    The thread keeps its device, so a later call returns the same. As the ``initializer`` of a
    thread pool, it spreads the workers over the GPUs.

    Returns:
        The device's index.

    Raises:
        RuntimeError: If the process sees no CUDA device.

    Example:
        >>> # Needs a GPU.
        >>> from concurrent.futures import ThreadPoolExecutor
        >>> with ThreadPoolExecutor(4, initializer=devices.bind_thread) as workers:
        ...     index = workers.submit(torch.cuda.current_device).result()
        >>> index in devices.ids()
        True
    """
    device = api.bind_thread()
    _launch_context.end_unless_on(device)
    return device


def launch_context() -> LaunchContext:
    """Returns the calling thread's own device, stream and scratch memory.

    The context is made at the thread's first call: on the device that :func:`bind_thread` gave it,
    or else on the current one. It ends with the thread, or when that is bound to another device.

    Returns:
        The same object at each call in one thread.

    Raises:
        RuntimeError: If the process sees no CUDA device.

    Example:
        >>> # Needs a GPU.
        >>> from concurrent.futures import ThreadPoolExecutor
        >>> def serve(n):
        ...     with devices.launch_context() as context:  # Its device and stream are current.
        ...         return torch.ones(n, device=context.device).sum().item()
        >>> with ThreadPoolExecutor(2, initializer=devices.bind_thread) as workers:
        ...     list(workers.map(serve, [10, 20, 30]))
        [10.0, 20.0, 30.0]
    """
    return _launch_context.of_this_thread()
