"""Draws the README's plot from the tables in docs/benchmarks.md."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parents[1] / "docs"
COLOURS = "#555555", "#999999", "#cccccc"
KEELS_COLOUR = "#1f77b4"
OPERATORS = (
    "fft n = 1024",
    "ifft n = 1024",
    "irfft n = 1024",
    "fft n = 1009",
    "fftn 256 x 256 x 256",
    "rfft2 256 x 14 x 14 x 384 NHWC",
    "stft 400/160",
    "istft 400/160",
    "fftconv 64 x 768 x 1024",
)

# The cells of each row by their column, and the rows by their first cell.
Table = dict[str, dict[str, str]]


def tables(markdown: str) -> Iterator[Table]:
    for block in markdown.replace("`", "").split("\n\n"):
        if block.startswith("|"):
            head, _, *rows = ([c.strip() for c in r.split("|")[1:-1]] for r in block.splitlines())
            yield {row[0]: dict(zip(head, row, strict=True)) for row in rows}


def draw(axes: Axes, title: str, rows: Sequence[str], bars: Mapping[str, Sequence[float]]) -> None:
    """Keel's bars are the last."""
    height = 0.8 / len(bars)
    for index, (name, values) in enumerate(bars.items()):
        places = [row - 0.4 + (index + 0.5) * height for row in range(len(rows))]
        colour = KEELS_COLOUR if name == "Keel" else COLOURS[index]
        drawn = axes.barh(places, values, height, label=name, color=colour)
        axes.bar_label(drawn, [f"{value:g}" for value in values], padding=2, fontsize=7)
    axes.set_yticks(range(len(rows)), rows)
    axes.set(title=title, ylim=(len(rows) - 0.5, -0.5))
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="center right")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=DOCS / "benchmarks.svg")
    output = parser.parse_args().output
    found = list(tables((DOCS / "benchmarks.md").read_text(encoding="utf-8")))
    footprints = next(table for table in found if "Peak MiB" in table.get("Graph network", {}))
    times = {name: row for table in found for name, row in table.items() if "Roofline" in row}

    figure = Figure(figsize=(11, 4.6), layout="constrained")
    allocators = "PyTorch's", "expandable_segments", "cudaMallocAsync", "Keel"
    ratios = {
        name: [round(float(row[name]), 2) for row in footprints.values()] for name in allocators
    }
    draw(
        figure.add_subplot(1, 2, 1),
        "Memory footprint over the peak in use",
        list(footprints),
        ratios,
    )
    rows = [times[name] for name in OPERATORS]
    microseconds = {
        "PyTorch": [float(row.get("torch.fft") or row["PyTorch"]) for row in rows],
        "Keel": [float(row["Keel"]) for row in rows],
    }
    draw(figure.add_subplot(1, 2, 2), "Microseconds a call", OPERATORS, microseconds)
    # The same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "keel"}):
        figure.savefig(output, metadata={"Date": None})


if __name__ == "__main__":
    main()
