"""Runs a sequence of allocations through the paged allocator on a simulated card."""

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

from torch_keel import _library


class Event(NamedTuple):
    """An allocation or, with size 0, a free. `block` and `stream` only tell them apart."""

    block: int
    size: int
    stream: int = 0


def replay(events: Sequence[Event], card_size: int = 80 * 2**30) -> dict[str, int]:
    """The run's `peak_bytes`, `held_bytes` and `page_maps`. It needs no card."""
    fields = [field for event in events for field in event]
    packed = (ctypes.c_uint64 * len(fields))(*fields)
    result: dict[str, int] = _library.call_json("replay", packed, len(events), card_size)
    return result
