"""Tells a leak from the freed memory that malloc keeps. The resident size counts both."""

import ctypes
from typing import NamedTuple

_FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"


class _Mallinfo2(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in _FIELDS.split()]


class Heap(NamedTuple):
    """Bytes, over all of glibc's arenas."""

    live: int
    free: int


def heap() -> Heap:
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = _Mallinfo2
    info = mallinfo2()
    return Heap(live=info.uordblks + info.hblkhd, free=info.fordblks)
