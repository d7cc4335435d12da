"""Draws the README's plot: the memory of whole models, and the speed of whole programs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from measured import ALLOCATORS, MODELS, Results, compiled_speedup, eager_speedup, over_peak

DARK_GREY, GREY, LIGHT_BLUE, BLUE = "#666666", "#bbbbbb", "#8fc1e8", "#1565a8"


def draw_bars(
    axes: Axes, rows: Sequence[str], bars: Mapping[str, Sequence[float]], colours: Sequence[str]
) -> None:
    """A group of bars for each row, and a line at 1."""
    height = 0.86 / len(bars)
    for index, (name, values) in enumerate(bars.items()):
        places = [row + (index - (len(bars) - 1) / 2) * height for row in range(len(rows))]
        drawn = axes.barh(places, values, height, label=name, color=colours[index])
        axes.bar_label(drawn, fmt="%.2f", padding=2, fontsize=9 if len(rows) < 10 else 7)
    axes.axvline(1, color="black", linewidth=0.6, zorder=0)
    axes.set_yticks(range(len(rows)), rows)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.margins(x=0.15)
    axes.spines[["top", "right"]].set_visible(False)


def draw_footprints(axes: Axes, results: Results) -> None:
    models = results["models"].rows
    bars = {
        ALLOCATORS[name].strip("`"): [over_peak(model[name]) for model in models.values()]
        for name in ("native", "expandable_segments", "keel")
    }
    names = [MODELS[name].replace(" ", "\n") for name in models]
    draw_bars(axes, names, bars, (DARK_GREY, GREY, BLUE))
    axes.set_title("GPU memory, by allocator", fontweight="bold")
    axes.set_xlabel("Footprint over the peak in use (lower is better)")
    axes.legend(frameon=False, loc="center right", handlelength=1, borderaxespad=0)


def draw_speedups(axes: Axes, results: Results) -> None:
    programs = results["programs"].rows
    names = sorted(programs, key=lambda name: -compiled_speedup(programs[name]))
    bars = {
        "Keel, eager": [eager_speedup(programs[name]) for name in names],
        "Keel, torch.compile": [compiled_speedup(programs[name]) for name in names],
    }
    draw_bars(axes, [name.replace("_", " ") for name in names], bars, (LIGHT_BLUE, BLUE))
    axes.set_title("Speed of programs that use FFTs", fontweight="bold")
    axes.set_xlabel("Speedup over stock PyTorch (higher is better)")
    axes.legend(frameon=False, loc="lower right", handlelength=1)


def draw(results: Results, path: Path) -> None:
    # The SVG keeps its text as text, and the same figures give the same file.
    with matplotlib.rc_context({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "keel"}):
        # An opaque background keeps it legible on a dark page.
        figure = Figure(figsize=(9, 4.6), layout="constrained", facecolor="white")
        left, right = figure.subplots(1, 2, width_ratios=(4, 5))
        draw_footprints(left, results)
        draw_speedups(right, results)
        figure.savefig(path, metadata={"Date": None})
