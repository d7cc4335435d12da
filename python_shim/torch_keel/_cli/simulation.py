"""Runs a trace through Keel's strategies, each on a simulated GPU."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from itertools import takewhile

import torch

from torch_keel._cli.trace import EVENT, Trace
from torch_keel._library import api

STRATEGIES = ("paged", "round", "naive", "unpooled", "guard")
_UNBOUNDED_GPU = 16 * 2**40
_CHUNKS = 500
_MAX_CHUNK_EVENTS = 20_000


@dataclass
class Outcome:
    """The result of one strategy. The lists have the peak of each chunk of the trace."""

    fits: bool = True
    reserved_bytes: int = 0
    page_maps: int = 0
    max_live: list[int] = field(default_factory=list)
    max_reserved: list[int] = field(default_factory=list)


def chunks(trace: Trace) -> range:
    """The index of the first event of each chunk that the trace is replayed in."""
    return range(0, len(trace), min(len(trace) // _CHUNKS + 1, _MAX_CHUNK_EVENTS))


def _run(trace: Trace, strategy: str, size: int, outcome: Outcome, stop: threading.Event) -> None:
    replay, starts = api.replay_begin(strategy, size), chunks(trace)
    try:
        for start in takewhile(lambda _: not stop.is_set(), starts):
            events = trace.events[start * EVENT.size : (start + starts.step) * EVENT.size]
            peaks = api.replay_run(replay, bytes(events))
            outcome.max_live.append(peaks.live)
            outcome.max_reserved.append(peaks.reserved)
    except torch.OutOfMemoryError:
        outcome.fits = False
    finally:
        outcome.reserved_bytes, outcome.page_maps = api.replay_end(replay)


def _on_gpu(
    trace: Trace, strategies: Sequence[str], size: int, progress: Callable[[float], None]
) -> dict[str, Outcome]:
    outcomes, stop = {name: Outcome() for name in strategies}, threading.Event()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        # The last ones take the longest.
        runs = [
            threads.submit(_run, trace, name, size, outcomes[name], stop)
            for name in reversed(strategies)
        ]
        try:
            while wait(runs, timeout=0.1).not_done:
                done = sum(len(outcome.max_live) for outcome in outcomes.values())
                progress(done / len(outcomes) / len(chunks(trace)))
        finally:
            stop.set()
    for run in runs:
        run.result()
    progress(1)
    return outcomes


def simulate(
    trace: Trace,
    limit: int | None = None,
    strategies: Sequence[str] = STRATEGIES,
    progress: Callable[[float], None] = lambda _: None,
) -> dict[str, Outcome]:
    """A strategy that does not fit within `limit` has the results of a GPU that never fills."""
    fitting = {}
    if limit is not None and trace.peak <= limit:
        tried = _on_gpu(trace, strategies, min(limit, _UNBOUNDED_GPU), progress)
        fitting = {name: outcome for name, outcome in tried.items() if outcome.fits}
    rest = [name for name in strategies if name not in fitting]
    unbounded = _on_gpu(trace, rest, _UNBOUNDED_GPU, progress) if rest else {}
    for outcome in unbounded.values():
        outcome.fits = outcome.fits and limit is None
    return {name: (fitting | unbounded)[name] for name in strategies}
