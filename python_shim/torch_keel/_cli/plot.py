"""Draws a replay's live and held memory over time."""

from collections.abc import Sequence
from pathlib import Path

import numpy
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from torch_keel._cli.simulation import Outcome, stretches
from torch_keel._cli.trace import Trace

_GIB = 2**30
# Some strategies would hold many times the peak, which must not flatten the rest.
_MOST_PEAKS_SHOWN = 2.5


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

    starts = stretches(trace)
    live = heights(outcomes["paged"].most_live)
    axes.stairs(live, edges(starts), fill=True, color="lightgrey", label="live")
    for name, outcome in outcomes.items():
        held, width = heights(outcome.most_held), 2 if name == "paged" else 1
        axes.stairs(held, edges(starts[: len(held)]), baseline=None, label=name, linewidth=width)
    if trace.own_held:
        own_starts, own = zip(*trace.own_held, strict=True)
        axes.stairs(heights(own), edges(own_starts), baseline=None, color="k", label="recorded")
    if limit is not None:
        axes.axhline(limit / _GIB, color="red", linestyle="--", label="limit")
    always_shown = [outcomes["paged"].held_bytes, limit or 0, *(held for _, held in trace.own_held)]
    top = max(_MOST_PEAKS_SHOWN * trace.peak, 1.05 * max(always_shown)) / _GIB
    axes.set_ylim(0, min(top, max(axes.get_ylim()[1], 1.05 * (limit or 0) / _GIB)))
    axes.set(title=f"cuda:{trace.device}", xlabel="seconds" if has_times else "event", ylabel="GiB")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def save(path: Path, devices: list[tuple[Trace, dict[str, Outcome]]], limit: int | None) -> None:
    figure = Figure(figsize=(10, 4 * len(devices)), layout="constrained")
    for row, (trace, outcomes) in enumerate(devices, 1):
        _draw(figure.add_subplot(len(devices), 1, row), trace, outcomes, limit)
    figure.savefig(path)
