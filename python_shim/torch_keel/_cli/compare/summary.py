"""Reduces the runs to the figures that `--json` prints, with notes on what was not measured."""

from typing import Any

from torch_keel._cli.compare import noise, process
from torch_keel._cli.compare.process import SIDES, Run
from torch_keel._cli.compare.schedule import Runs

Summary = dict[str, Any]


class NotMeasuredError(Exception):
    """The time in transforms is unknown, for the reason given."""


def _seconds_after_startup(run: Run) -> float | None:
    # A launcher such as torchrun imports torch long before its workers have started CUDA.
    records = [record for record in run.records if record["gpu"]] or run.records
    if not records:
        return None
    seconds: float = max(r["end"] for r in records) - min(r["start"] for r in records)
    return seconds if seconds > 0 else None


def _side(side: str, runs: Runs) -> Summary:
    own = [(turn.purpose, run) for turn, run in runs if turn.side == side]
    plain = [run for purpose, run in own if purpose != "profiled"]
    timed = [run for purpose, run in own if purpose == "timed" and not run.exit_code]
    failed = next((run for run in plain if run.exit_code), None)
    records = [r for run in ([failed] if failed else timed or plain) for r in run.records]
    after_startup = list(map(_seconds_after_startup, timed))
    return {
        "failure": failed and {"exit_code": failed.exit_code, "error": failed.stderr_tail},
        "output": plain[-1].stdout_tail,
        "warm_up_seconds": next((run.seconds for why, run in own if why == "warm-up"), None),
        "process_seconds": [run.seconds for run in timed],
        "after_startup_seconds": after_startup if all(after_startup) else [],
        "peak_allocated_bytes": max((r["allocated_bytes"] for r in records), default=0) or None,
        "peak_reserved_bytes": max((r["reserved_bytes"] for r in records), default=0) or None,
    }


def _profile(run: Run) -> Summary:
    if run.exit_code:
        last_line = run.stderr_tail.rpartition("\n")[2]
        raise NotMeasuredError(f"the script failed under the profiler. {last_line}".rstrip())
    # The same process on both sides: the lowest rank that has any transforms.
    records = sorted(run.records, key=lambda r: (len(r["rank"]), r["rank"], r["start"]))
    profiles: list[Summary] = [record["transforms"] for record in records if record["transforms"]]
    if not profiles:
        raise NotMeasuredError(
            "the script uses the profiler itself, or starts CUDA outside its main thread."
        )
    for profile in profiles:
        if profile["calls"]:
            return profile
    where = "" if all(one["complete"] for one in profiles) else " before it reached its limit"
    raise NotMeasuredError(f"the profiler saw none on the GPU{where}.")


def _transforms(stock: Summary, keel: Summary) -> Summary:
    complete = stock["complete"] and keel["complete"]
    calls = [stock["calls"], keel["calls"]]
    if not complete:
        pairs = list(zip(*calls, strict=False))
        if any(one["name"] != other["name"] for one, other in pairs):
            raise NotMeasuredError(
                "the script is too long to profile whole, and the two sides' calls do not line up,"
                " as under torch.compile. Give it fewer steps."
            )
        # A profile may have ended between a call and its backward pass.
        pairs = [(a, b) for a, b in pairs if bool(a["backward_ns"]) == bool(b["backward_ns"])]
        if not pairs:
            raise NotMeasuredError("the profiler reached its limit before a call had finished.")
        calls = list(zip(*pairs, strict=True))
    seconds = [sum(c["forward_ns"] + c["backward_ns"] for c in side) / 1e9 for side in calls]
    return {
        "stock_seconds": seconds[0],
        "keel_seconds": seconds[1],
        "first_calls": None if complete else len(calls[0]),
    }


def _notes(runs: Runs, gpu: str | None) -> list[str]:
    finished = [(turn.side, run) for turn, run in runs if not run.exit_code]
    loaded = {(side, record["keel_loaded"]) for side, run in finished for record in run.records}
    notes = []
    if finished and not loaded:
        notes.append(
            "Only the whole process was timed: the script did not import torch, or it ended"
            " without running Python's exit handlers, as os._exit does."
        )
    elif finished and not gpu:
        notes.append(
            "No use of a GPU was seen, so GPU memory and the time in transforms were not measured."
            " Keel leaves work on the CPU as it is, so expect no speed-up."
        )
    if ("keel", False) in loaded and ("keel", True) not in loaded:
        notes.append(
            "Keel did not load on its own side, so both sides ran stock PyTorch. To see why, run:"
            " python -m torch_keel doctor"
        )
    if ("stock", True) in loaded:
        notes.append("The script loads Keel by itself, so the stock side may have used Keel too.")
    return notes


def summarize(arguments: list[str], runs: Runs) -> Summary:
    """docs/compare.md lists the keys."""
    stock, keel = (_side(side, runs) for side in SIDES)
    gpu = next((r["gpu"] for _, run in runs for r in run.records if r["gpu"]), None)
    notes, transforms = _notes(runs, gpu), None
    if profiled := [run for turn, run in runs if turn.purpose == "profiled"]:
        try:
            transforms = _transforms(*map(_profile, profiled))
        except NotMeasuredError as reason:
            notes.append(f"The time in transforms was not measured: {reason}")
    comparable = not (stock["failure"] or keel["failure"])
    return {
        "arguments": arguments,
        "keel_variables": process.keel_variables(),
        "gpu": gpu,
        "stock": stock,
        "keel": keel,
        "speedup": {
            name: noise.speedup(stock[key], keel[key])
            if comparable and stock[key] and keel[key]
            else None
            for name, key in (
                ("process", "process_seconds"),
                ("after_startup", "after_startup_seconds"),
            )
        },
        "transforms": transforms,
        "notes": notes,
    }
