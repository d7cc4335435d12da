"""The order of the runs, and the progress that is shown as they are made."""

import sys
from collections.abc import Iterable
from typing import Literal, NamedTuple

from torch_keel._cli.compare import process
from torch_keel._cli.compare.process import SIDES, Run


class Turn(NamedTuple):
    side: str
    purpose: Literal["warm-up", "timed", "profiled"]


Runs = list[tuple[Turn, Run]]


def timed_turns(runs: int) -> list[Turn]:
    """In the order ABBA ABBA, so that a steady drift in the machine's speed hits both alike."""
    pairs: Iterable[Iterable[str]] = (reversed(SIDES) if i % 2 else SIDES for i in range(runs))
    return [Turn(side, "timed") for pair in pairs for side in pair]


def turns(runs: int) -> list[Turn]:
    """A warm-up fills the caches of files and of compiled kernels. The profiler slows a run."""
    return [
        *(Turn(side, "warm-up") for side in SIDES),
        *timed_turns(runs),
        *(Turn(side, "profiled") for side in SIDES),
    ]


def _reason_to_stop(turn: Turn, done: Runs) -> str | None:
    """Why neither `turn` nor any after it is worth running."""
    if any(run.exit_code for _, run in done):
        # There is nothing left to compare, except whether the other side fails too.
        has_run = any(earlier.side == turn.side for earlier, _ in done)
        return "a run failed" if has_run else None
    used_gpu = any(record["gpu"] for _, run in done for record in run.records)
    return "the script used no GPU" if turn.purpose == "profiled" and not used_gpu else None


def execute(arguments: list[str], planned: list[Turn]) -> Runs:
    done: Runs = []
    total = len(planned)
    for number, turn in enumerate(planned, 1):
        if reason := _reason_to_stop(turn, done):
            numbers = f"{number}-{total}" if number < total else total
            print(f"[{numbers}/{total}] skipped, since {reason}", file=sys.stderr, flush=True)
            break
        label = f"[{number}/{total}] {SIDES[turn.side]}, {turn.purpose} run"
        print(f"{label} ... ", end="", file=sys.stderr, flush=True)
        outcome = "stopped"
        try:
            run = process.run(arguments, turn.side, profile=turn.purpose == "profiled")
            outcome = f"{'failed after ' if run.exit_code else ''}{run.seconds:.1f} s"
        finally:
            print(outcome, file=sys.stderr, flush=True)
        done.append((turn, run))
    return done
