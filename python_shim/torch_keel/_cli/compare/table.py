"""Writes a summary as a table, followed by what it means in words."""

import shlex
import signal
import textwrap
from statistics import geometric_mean

from torch_keel._cli.compare import noise
from torch_keel._cli.compare.process import SIDES
from torch_keel._cli.compare.summary import Summary

WIDTH = 100
TIMES = {"after_startup": "Time after start-up", "process": "Time of the whole process"}
MEMORY = {
    "peak_allocated_bytes": "Peak memory allocated",
    "peak_reserved_bytes": "Peak memory reserved",
}


def _time(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.1f} ms"


def _row(label: str, stock: str, keel: str, ratio: str = "") -> str:
    return f"{label:28}{stock:>15}{keel:>13}{ratio:>15}".rstrip()


def _figures(label: str, stock: float | None, keel: float | None, in_bytes: bool = False) -> str:
    texts = [
        "-" if not value else f"{value / 2**20:,.0f} MiB" if in_bytes else _time(value)
        for value in (stock, keel)
    ]
    return _row(label, texts[0], texts[1], f"{stock / keel:.2f}" if stock and keel else "")


def _rows(summary: Summary) -> list[str]:
    stock, keel = summary["stock"], summary["keel"]
    failed = stock["failure"] or keel["failure"]
    results = ["failed" if side["failure"] else "finished" for side in (stock, keel)]
    rows = [_row("", SIDES["stock"], SIDES["keel"], "" if failed else "stock / Keel")]
    if failed:
        rows.append(_row("Result", *results))
    for name, label in TIMES.items():
        if summary["speedup"][name]:
            key = f"{name}_seconds"
            rows.append(_figures(label, geometric_mean(stock[key]), geometric_mean(keel[key])))
    if transforms := summary["transforms"]:
        seconds = transforms["stock_seconds"], transforms["keel_seconds"]
        rows.append(_figures("GPU time in transforms", *seconds))
    for key, label in MEMORY.items():
        if stock[key] or keel[key]:
            row = _figures(label, stock[key], keel[key], in_bytes=True)
            # A side that failed did not reach its peak, so a ratio would mislead.
            rows.append(row[: len(_row("", "-", "-"))] if failed else row)
    return rows


def _verdict(speedup: noise.Speedup) -> str:
    if speedup["interval"] is None:
        return f"too few runs to tell a difference from noise. Use --runs {noise.MIN_RUNS} or more."
    low, high = speedup["interval"]
    interval = f"{noise.CONFIDENCE:.0%} interval of the ratio: {low:.2f} to {high:.2f}"
    if speedup["verdict"] == "within noise":
        return f"the difference is within the noise ({interval})."
    return f"Keel is {speedup['verdict']}, beyond the noise ({interval})."


def _failure(name: str, failure: Summary) -> str:
    code = failure["exit_code"]
    how = f"exit status {code}" if code > 0 else f"signal {-code} ({signal.strsignal(-code)})"
    heading = f"Under {name}, the script ended with {how}."
    if not failure["error"]:
        return heading
    return f"{heading} The end of its error:\n{textwrap.indent(failure['error'], '    ')}"


def render(summary: Summary) -> str:
    settings = " ".join(f"{k}={shlex.quote(v)}" for k, v in summary["keel_variables"].items())
    heading = f"Keel ran with {settings}" + (f" on {summary['gpu']}." if summary["gpu"] else ".")
    verdicts = [
        f"{label}: {_verdict(speedup)}"
        for name, label in TIMES.items()
        if (speedup := summary["speedup"][name])
    ]
    notes = list(summary["notes"])
    if summary["transforms"] and (count := summary["transforms"]["first_calls"]):
        notes.append(f"The time in transforms is that of the first {count:,} calls on each side.")
    paragraphs = [
        heading,
        "\n".join(_rows(summary)),
        "\n".join(verdicts),
        *(
            _failure(name, failure)
            for side, name in SIDES.items()
            if (failure := summary[side]["failure"])
        ),
        "\n".join(textwrap.fill(note, WIDTH) for note in notes),
    ]
    return "\n\n".join(filter(None, paragraphs))
