"""Runs a trace through Keel's strategies, each on a simulated GPU."""

import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from itertools import takewhile

import torch

from torch_keel import _library
from torch_keel._cli.trace import EVENT, Trace

STRATEGIES = ("paged", "round", "naive", "unpooled", "guard")
_UNBOUNDED_GPU = 16 * 2**40
_STRETCHES = 500
_LONGEST_STRETCH = 20_000


@dataclass
class Outcome:
    """One strategy's. The lists have a figure for each stretch of the trace."""

    fits: bool = True
    held_bytes: int = 0
    page_maps: int = 0
    most_live: list[int] = field(default_factory=list)
    most_held: list[int] = field(default_factory=list)


def stretches(trace: Trace) -> range:
    """The first event of each."""
    return range(0, len(trace), min(len(trace) // _STRETCHES + 1, _LONGEST_STRETCH))


def _run(trace: Trace, strategy: str, size: int, outcome: Outcome, stop: threading.Event) -> None:
    first_event = ctypes.addressof(ctypes.c_char.from_buffer(trace.events))
    replay, starts = int(_library.call("replay_begin", strategy, size)), stretches(trace)
    try:
        for start in takewhile(lambda _: not stop.is_set(), starts):
            events = first_event + start * EVENT.size, min(starts.step, len(trace) - start)
            live, held = _library.call_json("replay_run", replay, *events)
            outcome.most_live.append(live)
            outcome.most_held.append(held)
    except torch.OutOfMemoryError:
        outcome.fits = False
    finally:
        outcome.held_bytes, outcome.page_maps = _library.call_json("replay_end", replay)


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
                done = sum(len(outcome.most_live) for outcome in outcomes.values())
                progress(done / len(outcomes) / len(stretches(trace)))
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
    """A strategy that does not fit within `limit` has the figures of a GPU that never fills."""
    fitting = {}
    if limit is not None and trace.peak <= limit:
        tried = _on_gpu(trace, strategies, min(limit, _UNBOUNDED_GPU), progress)
        fitting = {name: outcome for name, outcome in tried.items() if outcome.fits}
    rest = [name for name in strategies if name not in fitting]
    unbounded = _on_gpu(trace, rest, _UNBOUNDED_GPU, progress) if rest else {}
    for outcome in unbounded.values():
        outcome.fits = outcome.fits and limit is None
    return {name: (fitting | unbounded)[name] for name in strategies}
