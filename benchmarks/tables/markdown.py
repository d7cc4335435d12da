"""Lays out tables and figures, and keeps the list of regions."""

import re
from collections.abc import Callable, Iterable, Mapping

from measured import (
    ALLOCATORS,
    Results,
    Row,
)

Column = Callable[[Row], object]
REGIONS: dict[str, Callable[[Results], str]] = {}


def region(function: Callable[[Results], str]) -> Callable[[Results], str]:
    REGIONS[function.__name__] = function
    return function


def table(title: str, rows: Mapping[str, Row], columns: Mapping[str, Column]) -> str:
    """A dash stands for what was not measured, and a column of dashes is left out."""

    def cell(column: Column, row: Row) -> str:
        try:
            return str(column(row))
        except KeyError:
            return "-"

    cells = {head: [cell(each, row) for row in rows.values()] for head, each in columns.items()}
    shown = [[title, *rows], *([head, *each] for head, each in cells.items() if set(each) != {"-"})]
    head, *body = (f"| {' | '.join(line)} |" for line in zip(*shown, strict=True))
    return "\n".join([head, "|---" * len(shown) + "|", *body])


def summary(measures: Mapping[str, str]) -> str:
    rows = {measure: {"found": found} for measure, found in measures.items()}
    return table("Measure", rows, {"Found": lambda row: row["found"]})


def paragraphs(*parts: str) -> str:
    return "\n\n".join(parts)


def labelled(rows: Mapping[str, Row], labels: Mapping[str, str]) -> dict[str, Row]:
    """The rows that have a label, under it."""
    return {label: rows[name] for name, label in labels.items() if name in rows}


def by_allocator(column: Column) -> dict[str, Column]:
    def under(name: str) -> Column:
        return lambda row: column(row[name])

    return {label: under(name) for name, label in ALLOCATORS.items()}


def whole(key: str) -> Column:
    return lambda row: f"{row[key]:.0f}"


def mib(size: float) -> str:
    return f"{size / 2**20:.0f}"


def span(values: Iterable[float]) -> str:
    ordered = sorted(values)
    return f"{ordered[0]:.2f} to {ordered[-1]:.2f}"


def operator_name(name: str) -> str:
    """From "fft 8x64 dim=1" to "`fft` 8 x 64 dim=1"."""
    return re.sub(r"^\w+", r"`\g<0>`", re.sub(r"(?<=\d)x(?=\d)", " x ", name))
