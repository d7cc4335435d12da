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
    """The number of devices, which is 0 where there is no driver."""
    return len(ids())


def ids() -> list[int]:
    """Their indices, as PyTorch numbers them."""
    return api.device_ids()


def memory(i: _Device) -> api.DeviceMemory:
    """The device's `free` and `total` bytes, by the driver's count."""
    return api.device_memory(_index(i))


def allocated(i: _Device) -> int:
    """The bytes that the device's live tensors and blocks asked for, before any rounding."""
    return api.device_allocated(_index(i))


def describe(i: _Device) -> str:
    """One line with the device's name, architecture and memory."""
    return api.device_describe(_index(i))


def bind_thread() -> int:
    """Give this thread the next device in turn, make it current, and return its index.

    The thread keeps that device, so a later call returns the same.
    """
    device = api.bind_thread()
    _launch_context.end_unless_on(device)
    return device


def launch_context() -> LaunchContext:
    """This thread's context, which is made at the first call and returned when the thread ends.

    It is on the device that the thread is bound to, or else on the one that is then current.
    """
    return _launch_context.of_this_thread()
