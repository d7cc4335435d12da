"""Reads the file of a memory snapshot, as plain data."""

import gzip
import io
import lzma
import os
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

MAX_BYTES = 2 * 2**30
_OPENERS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"\xfd7": lzma.open}
_TOO_LARGE = (
    "it is larger than 2 GiB uncompressed, which is the limit. Record it with "
    "_record_memory_history(context=None), which leaves out the stacks, or with fewer max_entries"
)
_OTHER_FORMAT = (
    "it is not a memory snapshot{}. Give the file that torch.cuda.memory._dump_snapshot() wrote, "
    "as it is or compressed with gzip or xz"
)


class SnapshotError(Exception):
    """Its text is the cause, as a clause about the file."""


def another_format(detail: str = "") -> SnapshotError:
    return SnapshotError(_OTHER_FORMAT.format(f" ({detail})" if detail else ""))


class _DataUnpickler(pickle.Unpickler):
    """Without a class or a function, a pickle has nothing to call."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise another_format(f"it refers to {f'{module}.{name}'!r}, and only plain data is loaded")


class _BoundedReader:
    """The uncompressed bytes, up to the limit. A read past that is refused before it is made."""

    def __init__(self, file: io.BufferedIOBase, on_read: Callable[[], None]) -> None:
        self._file, self._on_read, self._left = file, on_read, MAX_BYTES
        self.reached_end = False

    def read(self, size: int) -> bytes:
        if size > self._left:
            raise SnapshotError(_TOO_LARGE)
        data = self._file.read(size)
        self._left -= size
        self.reached_end = len(data) < size
        self._on_read()
        return data

    def readline(self) -> NoReturn:
        # After its first, only a reference to code makes a binary pickle read a line.
        raise another_format("it is not plain data in a binary pickle")


def _unpickle(file: io.BufferedReader, progress: Callable[[float], None]) -> object:
    size, start = os.fstat(file.fileno()).st_size, file.peek(6)
    if size > MAX_BYTES:
        raise SnapshotError(_TOO_LARGE)
    if not start:
        raise SnapshotError("it is empty")
    plain = _OPENERS[start[:2]](file) if start[:2] in _OPENERS else file
    if not plain.peek(1).startswith(pickle.PROTO):
        raise another_format()
    reader = _BoundedReader(plain, lambda: progress(file.tell() / size) if size else None)
    try:
        data = _DataUnpickler(reader).load()
    except pickle.UnpicklingError:
        if reader.reached_end:
            raise EOFError from None
        raise
    plain.read(1)  # Reaching the end is what checks the compressed file's sum.
    return data


def load(path: Path, progress: Callable[[float], None] = lambda _: None) -> dict[str, Any]:
    """The snapshot's dict, which has a list of `device_traces`."""
    try:
        with path.open("rb") as file:
            snapshot = _unpickle(file, progress)
    except SnapshotError:
        raise
    except EOFError:
        raise SnapshotError("it is truncated. Copy or dump it again") from None
    except (gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise SnapshotError(f"its compressed data is damaged ({error})") from None
    except OSError as error:
        raise SnapshotError(f"it cannot be read ({error.strerror})") from None
    except Exception as error:  # Unpickling a damaged file may raise anything.
        raise SnapshotError(f"it is damaged ({error!r})") from None

    # torch.cuda.memory_snapshot() gives just the segments.
    if isinstance(snapshot, list) and snapshot and isinstance(snapshot[0], dict):
        snapshot = {"segments": snapshot} if "blocks" in snapshot[0] else snapshot
    if not isinstance(snapshot, dict) or not snapshot.keys() & {"segments", "device_traces"}:
        raise another_format(f"it holds some other {type(snapshot).__name__}")
    return {"segments": [], "device_traces": []} | snapshot
