"""Turns a snapshot into the allocations and frees of each device."""

import bisect
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, count
from typing import Any

from torch_keel._cli.snapshot_file import SnapshotError, another_format

Record = dict[str, Any]

EVENT = struct.Struct("=4Q")  # As in the library's TraceEvent: block, size, stream and pool.
MAX_RECORDS = 50_000_000
MAX_DEVICES = 128
MAX_PEAK = 2**40
_SEGMENT_SIGNS = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}
_CLOCK_READINGS = 5000
_FREED = -1


@dataclass
class Trace:
    device: int
    events: bytearray
    clock: list[tuple[int, int]]  # Some events, and their times in µs: 0 if the file has none.
    peak: int
    block_count: int
    stream_count: int
    # The first events stand for the blocks that were live before the history begins.
    earlier_blocks: int
    earlier_bytes: int
    # For each request that ran out of memory, the bytes that would have been live with it.
    failures: list[int]
    # What the snapshot's own allocator reserved from an event on. Empty if the file does not say.
    recorded_reserved: list[tuple[int, int]]

    def __len__(self) -> int:
        return len(self.events) // EVENT.size


class _Pools:
    """Which graph or MemPool a block was in. Entries do not say, but the last segments do."""

    def __init__(self, entries: list[Record], segments: list[Record]) -> None:
        numbers = {(0, 0): 0}
        self._ranges = sorted(
            (segment["address"], segment["address"] + segment["total_size"], number)
            for segment in segments
            for pool in [tuple(segment.get("segment_pool_id", (0, 0)))]
            if (number := numbers.setdefault(pool, len(numbers)))
        )
        self._ends = [end for _, end, _ in self._ranges]
        # Until their last release, the same addresses were something else's.
        self._since = [0] * len(self._ranges)
        for index, entry in enumerate(entries if self._ranges else ()):
            if _SEGMENT_SIGNS.get(entry["action"]) == -1:
                for place in self._overlapping(entry["addr"], entry["size"]):
                    self._since[place] = index + 1

    def _overlapping(self, address: int, size: int) -> Iterator[int]:
        place = bisect.bisect_right(self._ends, address)
        while place < len(self._ranges) and self._ranges[place][0] < address + size:
            yield place
            place += 1

    def __bool__(self) -> bool:
        return bool(self._ranges)

    def number(self, address: int, index: int) -> int:
        for place in self._overlapping(address, 1):
            if index >= self._since[place]:
                return self._ranges[place][2]
        return 0


def _live_blocks(segments: list[Record]) -> Iterator[tuple[int, int, int]]:
    """The address, size and stream of each."""
    for segment in segments:
        address = segment["address"]
        for block in segment["blocks"]:
            if block["state"] != "inactive":
                yield address, block.get("requested_size") or block["size"], segment["stream"]
            address += block["size"]


def _recorded_reserved(
    changes: list[tuple[int, int]], segments: list[Record]
) -> list[tuple[int, int]]:
    """The segments say what was reserved at the end, and the changes lead back from there."""
    if not changes and not segments:
        return []
    relative = list(accumulate((change for _, change in changes), initial=0))
    start = max(sum(segment["total_size"] for segment in segments) - relative[-1], -min(relative))
    return list(zip([0, *(at for at, _ in changes)], (start + r for r in relative), strict=True))


def from_entries(
    entries: list[Record],
    segments: list[Record],
    device: int = 0,
    progress: Callable[[float], None] = lambda _: None,
) -> Trace:
    """One device's trace. Blocks end at `free_completed`, if the history has such entries."""
    has_completions = any(entry["action"] == "free_completed" for entry in entries)
    frees = ("free_completed",) if has_completions else ("free_requested", "free")
    pools = _Pools(entries, segments)
    has_pools, pack = bool(pools), EVENT.pack
    events = bytearray()
    sizes: list[int] = []  # By block.
    streams: dict[int, int] = defaultdict(count().__next__)
    at_address: dict[int, int] = {}  # The live block or _FREED, at each address that has been seen.
    earlier: list[tuple[int, int, int]] = []
    changes: list[tuple[int, int]] = []
    clock: list[tuple[int, int]] = []
    failures: list[int] = []
    in_use = peak = 0

    def add_earlier(address: int, size: int, stream: int) -> int:
        earlier.append((address, len(sizes), streams[stream]))
        sizes.append(size)
        return len(sizes) - 1

    # This loop takes a good part of a replay's time, so it makes few calls.
    step = len(entries) // _CLOCK_READINGS + 1
    for first in range(0, len(entries), step):
        progress(first / len(entries))
        clock.append((len(events) // EVENT.size, entries[first].get("time_us", 0)))
        for index, entry in enumerate(entries[first : first + step], first):
            action = entry["action"]
            if action == "alloc":
                address, size = entry["addr"], entry["size"]
                # An address that is allocated again was freed, whether or not that was recorded.
                if (block := at_address.get(address, _FREED)) != _FREED:
                    events += pack(block, 0, 0, 0)
                    in_use -= sizes[block]
                if size == 0:
                    at_address[address] = _FREED
                    continue
                block = at_address[address] = len(sizes)
                pool = pools.number(address, index) if has_pools else 0
                events += pack(block, size, streams[entry["stream"]], pool)
                sizes.append(size)
                in_use += size
                if in_use > peak:
                    peak = in_use
            elif action in frees:
                address = entry["addr"]
                if address not in at_address and entry["size"] > 0:
                    at_address[address] = add_earlier(address, entry["size"], entry["stream"])
                if (block := at_address.get(address, _FREED)) != _FREED:
                    at_address[address] = _FREED
                    events += pack(block, 0, 0, 0)
                    in_use -= sizes[block]
            elif action in _SEGMENT_SIGNS:
                changes.append((len(events) // EVENT.size, _SEGMENT_SIGNS[action] * entry["size"]))
            elif action == "oom":
                failures.append(in_use + entry["size"])

    for address, size, stream in _live_blocks(segments):
        if address not in at_address and size > 0:
            add_earlier(address, size, stream)
    events[:0] = b"".join(
        pack(block, sizes[block], stream, pools.number(address, 0))
        for address, block, stream in sorted(earlier)
    )
    earlier_bytes = sum(sizes[block] for _, block, _ in earlier)
    return Trace(
        device=device,
        events=events,
        clock=[(len(earlier) + at, int(time)) for at, time in clock],
        peak=earlier_bytes + peak,
        block_count=len(sizes),
        stream_count=len(streams),
        earlier_blocks=len(earlier),
        earlier_bytes=earlier_bytes,
        failures=[earlier_bytes + needed for needed in failures],
        recorded_reserved=_recorded_reserved(
            [(len(earlier) + at, change) for at, change in changes], segments
        ),
    )


def _traces(snapshot: Record, progress: Callable[[float], None]) -> list[Trace]:
    histories, segments = snapshot["device_traces"], snapshot["segments"]
    # A pickle can repeat a list at no cost to its size.
    records = sum(map(len, histories)) + sum(len(segment["blocks"]) for segment in segments)
    if len(histories) > MAX_DEVICES or records > MAX_RECORDS:
        raise SnapshotError(
            f"it has {len(histories)} devices and {records:,} entries and blocks, and the limits "
            f"are {MAX_DEVICES} and {MAX_RECORDS:,}"
        )
    return [
        from_entries(
            entries, [s for s in segments if s.get("device", 0) == device], device, progress
        )
        for device, entries in enumerate(histories)
    ]


def from_snapshot(
    snapshot: Record, progress: Callable[[float], None] = lambda _: None
) -> list[Trace]:
    """The traces of the devices that were used."""
    try:
        traces = [trace for trace in _traces(snapshot, progress) if len(trace) > 0]
    except KeyError as error:
        raise another_format(f"a record lacks {error}") from None
    except (
        TypeError,
        ValueError,
        LookupError,
        OverflowError,
        AttributeError,
        struct.error,
    ) as error:
        raise another_format(f"a record is malformed: {error}") from None
    if all(len(trace) == trace.earlier_blocks for trace in traces):
        raise SnapshotError(
            "it has no history. Call torch.cuda.memory._record_memory_history() before the job, "
            "and _dump_snapshot() before the recording is turned off"
        )
    if max(trace.peak for trace in traces) > MAX_PEAK:
        raise SnapshotError("its peak on one device is over 1 TiB, which is the limit")
    return traces
