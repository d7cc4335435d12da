"""Tells the allocator which of PyTorch's IPC reference counters belongs to each shared tensor.

A tag may sleep once the counters of its tensors have been released. PyTorch makes a counter after
it has asked the allocator for a handle, and names it only in the result of `_share_cuda_`.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch

from torch_keel import _library


def report_to_allocator() -> None:
    """Wraps `UntypedStorage._share_cuda_`, which every way of sharing a CUDA tensor calls."""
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
