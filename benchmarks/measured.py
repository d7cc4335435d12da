"""Reads the JSON that report.py writes, and derives what both the tables and the plot show."""

import json
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

Row = dict[str, Any]

ALLOCATORS = {
    "native": "PyTorch's",
    "expandable_segments": "`expandable_segments`",
    "cudaMallocAsync": "`cudaMallocAsync`",
    "keel": "Keel",
}
MODELS = {"llama": "Llama fine-tuning", "convnext": "ConvNeXt training", "bert": "BERT serving"}


class Result(NamedTuple):
    """One script's file. A figure that is null there is absent here."""

    about: Row
    rows: dict[str, Row]


Results = dict[str, Result]  # By the script's name.


def load(folder: Path) -> Results:
    def without_nulls(entries: Row) -> Row:
        return {key: value for key, value in entries.items() if value is not None}

    return {
        path.stem: Result(**json.loads(path.read_bytes(), object_hook=without_nulls))
        for path in sorted(folder.glob("*.json"))
    }


def over_peak(run: Row) -> float:
    return float(run["footprint_bytes"] / run["peak_bytes"])


def eager_speedup(program: Row) -> float:
    return float(program["stock"]["ms"] / program["keel"]["ms"])


def compiled_speedup(program: Row) -> float:
    """Over the faster of stock PyTorch's modes, since compiling slows some programs down."""
    stock = min(program[way]["ms"] for way in ("stock", "stock compiled") if way in program)
    return float(stock / program["keel compiled"]["ms"])


def mean_speedup(results: Results, speedup: Callable[[Row], float]) -> float:
    return geometric_mean(map(speedup, results["programs"].rows.values()))
