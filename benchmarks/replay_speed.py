"""How long `python -m torch_keel replay` takes after loading. It needs no GPU."""

import gc
import random
import time
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

from report import Report
from torch_keel._cli import simulation, trace

EVENTS = (250_000, 1_000_000, 4_000_000)


def training(streams: int) -> Iterator[dict[str, Any]]:
    """Steps of varying length, which keep 1500 activations each and then free them in reverse."""
    choices, addresses = random.Random(0), count(512, 512)
    widths = [choices.choice((4, 64, 2048, 2048, 8192)) for _ in range(1500)]

    def entry(action: str, size: int, stream: int) -> dict[str, Any]:
        return {"action": action, "addr": next(addresses), "size": size, "stream": stream}

    def free(block: dict[str, Any]) -> Iterator[dict[str, Any]]:
        yield block | {"action": "free_requested"}
        yield block | {"action": "free_completed"}

    while True:
        tokens, stream = choices.randrange(128, 4096), choices.randrange(streams)
        kept = []
        for width in widths:
            kept.append(entry("alloc", width * tokens, stream))
            temporary = entry("alloc", 2 * width * tokens, stream)
            yield from (kept[-1], temporary, *free(temporary))
        for block in reversed(kept):
            yield from free(block)


def seconds_for(events: int, streams: int) -> float:
    snapshot = {"segments": [], "device_traces": [list(islice(training(streams), events))]}
    start = time.perf_counter()
    for one in trace.from_snapshot(snapshot):
        simulation.simulate(one)
    return time.perf_counter() - start


def main() -> None:
    gc.disable()  # As the command does.
    report = Report(__file__)
    for streams in (1, 4):
        rates = [seconds_for(events, streams) * 1e6 / events for events in EVENTS]
        report.record(str(streams), events=EVENTS, seconds_per_million=rates)
        found = ", ".join(f"{rate:.2f} at {n:,}" for rate, n in zip(rates, EVENTS, strict=True))
        print(f"Streams: {streams}. All five strategies.")
        report.check("under 2 s a million events", max(rates) < 2, found)
        report.check("it grows linearly", rates[-1] <= 1.25 * rates[0])
    report.finish(failures=0)


if __name__ == "__main__":
    main()
