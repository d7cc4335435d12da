"""Reads the allocations and frees out of PyTorch's memory snapshots."""

import lzma
import pickle
from array import array
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

SUFFIXES = (".pickle", ".pickle.xz")
POOL_STREAMS = 32


class SnapshotError(Exception):
    pass


class Trace(NamedTuple):
    name: str
    events: bytes  # Each as `Event` in native/replay.cpp.
    event_count: int
    block_count: int
    stream_count: int
    peak: int


class _DataUnpickler(pickle.Unpickler):
    """A snapshot is plain data, so loading one need not run any code."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it refers to {module}.{name}")


def find(paths: Iterable[Path]) -> list[Path]:
    """The files, with each folder replaced by the snapshots in it."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
        elif inside := sorted(file for file in path.iterdir() if file.name.endswith(SUFFIXES)):
            files += inside
        else:
            raise SnapshotError(f"{path} holds no {' or '.join(SUFFIXES)} file.")
    return files


def name_of(path: Path) -> str:
    return path.name.removesuffix(".xz").removesuffix(".pickle")


def _pack(name: str, entries: Iterable[dict[str, Any]]) -> Trace:
    events = array("q")
    live: dict[int, tuple[int, int]] = {}
    streams, used_streams = {0: 0}, set()
    blocks = in_use = peak = 0
    for entry in entries:
        if entry["action"] not in ("alloc", "free_completed"):
            continue
        # An address that is allocated again was freed, whether or not that was recorded.
        if entry["addr"] in live:
            block, size = live.pop(entry["addr"])
            events.extend((block, 0, 0))
            in_use -= size
        if entry["action"] == "alloc" and entry["size"] > 0:
            stream = streams.setdefault(entry["stream"], len(streams))
            used_streams.add(stream)
            events.extend((blocks, entry["size"], stream))
            live[entry["addr"]] = blocks, entry["size"]
            blocks += 1
            in_use += entry["size"]
            peak = max(peak, in_use)
    if blocks == 0:
        raise ValueError("it records no allocation")
    if len(streams) > 1 + POOL_STREAMS:
        raise ValueError(f"it uses more streams than the {POOL_STREAMS} of PyTorch's pool")
    return Trace(name, events.tobytes(), len(events) // 3, blocks, len(used_streams), peak)


def load(path: Path) -> Trace:
    """The trace of the busiest device, without the blocks from before the recording began."""
    try:
        with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as file:
            snapshot = _DataUnpickler(file).load()
        if not isinstance(snapshot, dict):
            raise ValueError(f"it holds a {type(snapshot).__name__}")
        return _pack(name_of(path), max(snapshot["device_traces"], key=len, default=[]))
    except Exception as error:  # Unpickling a damaged file may raise anything.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise SnapshotError(
            f"{path} cannot be replayed: {cause}. Give a file that torch.cuda.memory."
            "_dump_snapshot() wrote after _record_memory_history(), as it is or compressed with xz."
        ) from None
