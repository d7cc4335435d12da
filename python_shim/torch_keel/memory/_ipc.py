"""The parts of CUDA IPC that PyTorch does not leave to its allocator."""

from typing import Any

import torch

from torch_keel import _compat
from torch_keel._library import BUILD, api
from torch_keel._library.codec import Pointer


def _report_counter(storage: torch.UntypedStorage, shared: _compat.SharedCudaStorage) -> None:
    # An empty storage has no counter.
    if shared.counter_file is not None:
        api.add_ipc_counter(storage.data_ptr(), shared.counter_file, shared.counter_index)


def report_counters_to_allocator() -> None:
    """From now on, tell the allocator of the IPC reference counter of each shared storage.

    A tag may sleep once the counters of its tensors have been released. PyTorch makes a counter
    after it has asked the allocator for a handle, and names it only to Python.
    """
    if BUILD.cuda:
        _compat.observe_cuda_sharing(_report_counter)


def replaces_torch_import() -> bool:
    """Whether Keel's handles need `open_storage`. Keel's own allocator opens them by itself."""
    return BUILD.cuda and torch.cuda.get_allocator_backend() != "keel"


def open_storage(*fields: Any) -> torch.UntypedStorage:  # noqa: ANN401
    """`UntypedStorage._new_shared_cuda` for a handle of Keel's, under another allocator."""
    shared = _compat.SharedCudaStorage(*fields)
    storage = torch.UntypedStorage(device=torch.device("cuda", shared.device))
    if shared.wait_for_event:
        event = torch.cuda.Event.from_ipc_handle(shared.device, shared.event)
        event.wait(torch.cuda.current_stream(shared.device))
    api.open_shared_storage(
        storage=Pointer(_compat.storage_impl_address(storage)),
        handle=shared.handle,
        offset=shared.offset,
        size=shared.size,
        counter_file=shared.counter_file,
        counter_index=shared.counter_index,
    )
    return storage
