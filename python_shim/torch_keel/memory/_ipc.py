"""The parts of CUDA IPC that PyTorch does not leave to its allocator."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import torch

from torch_keel import _library


def report_counters_to_allocator() -> None:
    """Wrap `UntypedStorage._share_cuda_`, which every way of sharing a CUDA tensor calls.

    A tag may sleep once the IPC reference counters of its tensors have been released. PyTorch makes
    a counter after it has asked the allocator for a handle, and names it only in the result.
    """
    if not _library.BUILD["cuda"]:
        return
    share: Callable[[torch.UntypedStorage], tuple[Any, ...]] = torch.UntypedStorage._share_cuda_

    @functools.wraps(share)
    def share_and_report(storage: torch.UntypedStorage) -> tuple[Any, ...]:
        fields = share(storage)
        file, index = fields[4:6]
        # An empty storage has no counter.
        if file is not None:
            _library.call("add_ipc_counter", storage.data_ptr(), file, index)
        return fields

    torch.UntypedStorage._share_cuda_ = share_and_report  # type: ignore[method-assign, assignment]


def replaces_torch_import() -> bool:
    """Whether Keel's handles need `open_storage`. Keel's own allocator opens them by itself."""
    return bool(_library.BUILD["cuda"]) and torch.cuda.get_allocator_backend() != "keel"


def open_storage(
    device: int,
    handle: bytes,
    size: int,
    offset: int,
    counter_file: bytes,
    counter_index: int,
    event: bytes,
    wait_for_event: bool,
) -> torch.UntypedStorage:
    """`UntypedStorage._new_shared_cuda` for a handle of Keel's, under another allocator."""
    storage = torch.UntypedStorage(device=torch.device("cuda", device))
    if wait_for_event:
        torch.cuda.Event.from_ipc_handle(device, event).wait(torch.cuda.current_stream(device))
    _library.call(
        "open_shared_storage",
        ctypes.c_void_p(storage._cdata),
        handle,
        len(handle),
        offset,
        size,
        counter_file,
        counter_index,
    )
    return storage
