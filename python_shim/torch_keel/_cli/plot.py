"""Draws a replay's live and reserved memory over time."""

from collections.abc import Sequence
from pathlib import Path

import numpy
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from torch_keel._cli.simulation import Outcome, chunks
from torch_keel._cli.trace import Trace

_GIB = 2**30
# Some strategies would reserve many times the peak, which must not flatten the rest.
_MAX_HEIGHT_IN_PEAKS = 2.5


def check_path(path: Path) -> None:
    """Raise ValueError now for what would fail after the run."""
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"--plot {path} has no known format. End it with .png, .svg or .pdf.")
    if not path.parent.is_dir():
        raise ValueError(f"--plot {path} is in a folder that does not exist.")


def _draw(axes: Axes, trace: Trace, outcomes: dict[str, Outcome], limit: int | None) -> None:
    events, times = numpy.array(trace.clock or [(0, 0)], dtype=float).T
    has_times = times[-1] > times[0] > 0

    def edges(starts: Sequence[int]) -> ArrayLike:
        places = [*starts, len(trace)]
        return numpy.interp(places, events, (times - times[0]) / 1e6) if has_times else places

    def heights(sizes: Sequence[int]) -> list[float]:
        return [size / _GIB for size in sizes]

    starts = chunks(trace)
    live = heights(outcomes["paged"].max_live)
    axes.stairs(live, edges(starts), fill=True, color="lightgrey", label="live")
    for name, outcome in outcomes.items():
        reserved, width = heights(outcome.max_reserved), 2 if name == "paged" else 1
        axes.stairs(
            reserved, edges(starts[: len(reserved)]), baseline=None, label=name, linewidth=width
        )
    if trace.recorded_reserved:
        recorded_starts, recorded = zip(*trace.recorded_reserved, strict=True)
        axes.stairs(
            heights(recorded), edges(recorded_starts), baseline=None, color="k", label="recorded"
        )
    if limit is not None:
        axes.axhline(limit / _GIB, color="red", linestyle="--", label="limit")
    always_shown = [
        outcomes["paged"].reserved_bytes,
        limit or 0,
        *(reserved for _, reserved in trace.recorded_reserved),
    ]
    top = max(_MAX_HEIGHT_IN_PEAKS * trace.peak, 1.05 * max(always_shown)) / _GIB
    axes.set_ylim(0, min(top, max(axes.get_ylim()[1], 1.05 * (limit or 0) / _GIB)))
    axes.set(title=f"cuda:{trace.device}", xlabel="seconds" if has_times else "event", ylabel="GiB")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def save(path: Path, devices: list[tuple[Trace, dict[str, Outcome]]], limit: int | None) -> None:
    figure = Figure(figsize=(10, 4 * len(devices)), layout="constrained")
    for row, (trace, outcomes) in enumerate(devices, 1):
        _draw(figure.add_subplot(len(devices), 1, row), trace, outcomes, limit)
    figure.savefig(path)
