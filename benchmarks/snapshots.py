"""Finds PyTorch's memory snapshots, and reads them for a replay on the GPU."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

SUFFIXES = (".pickle", ".pickle.gz", ".pickle.xz")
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
    predicted: int  # What `python -m torch_keel replay` says that `paged` would hold.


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
    return path.name.removesuffix(".gz").removesuffix(".xz").removesuffix(".pickle")


def load(path: Path) -> Trace:
    """The history of the busiest device, with every block in the shared pool."""
    # Not at the top, or the processes of the other allocators would load Keel.
    from torch_keel._cli import simulation, snapshot_file, trace

    try:
        busiest = max(trace.from_snapshot(snapshot_file.load(path) | {"segments": []}), key=len)
    except snapshot_file.SnapshotError as error:
        raise SnapshotError(f"{path} cannot be replayed: {error}.") from None
    if busiest.stream_count > 1 + POOL_STREAMS:
        raise SnapshotError(f"{path} uses more streams than the {POOL_STREAMS} of PyTorch's pool.")
    return Trace(
        name_of(path),
        bytes(busiest.events),
        len(busiest),
        busiest.block_count,
        busiest.stream_count,
        busiest.peak,
        simulation.simulate(busiest, strategies=["paged"])["paged"].reserved_bytes,
    )
