"""The options and the verdicts that the benchmarks share."""

import argparse
import io
import sys
from collections.abc import Iterable
from typing import TypeVar

MIB = 2**20
_Row = TypeVar("_Row")


def add_selection(parser: argparse.ArgumentParser, option: str, choices: Iterable[str]) -> None:
    """Add an option that takes some of the choices, separated by commas."""
    known = list(choices)

    def select(text: str) -> list[str]:
        wanted = text.split(",")
        for name in wanted:
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {','.join(known)}")
        return [name for name in known if name in wanted]

    parser.add_argument(option, type=select, default=known, help=f"some of {','.join(known)}")


def chosen_rows(description: str | None, table: dict[str, _Row]) -> list[_Row]:
    """Read the command line of a script whose one option is `--rows`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rows", default="", help="only those with this in their name")
    wanted = parser.parse_args().rows
    rows = [row for name, row in table.items() if wanted in name]
    if not rows:
        parser.error(f"no row has {wanted!r} in its name")
    return rows


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


class Targets:
    """Prints Keel's verdicts, and turns them into the exit status."""

    def __init__(self) -> None:
        self._missed = 0
        # A run that is cut short should still show its rows, also through a pipe.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)

    def check(self, target: str, met: bool, found: str = "") -> None:
        self._missed += not met
        print(f"  {'met' if met else 'MISSED':6} {target}{': ' if found else ''}{found}")

    def check_footprint(self, footprint: int, peak: int, factor: float, extra_mib: int = 0) -> None:
        limit = factor * peak + extra_mib * MIB
        target = f"footprint at most {factor:.2f} x peak" + (
            f" + {extra_mib} MiB" if extra_mib else ""
        )
        self.check(target, footprint <= limit, f"{footprint / MIB:.0f} of {limit / MIB:.0f} MiB")

    def finish(self, failures: int) -> None:
        if self._missed or failures:
            sys.exit(f"Targets missed: {self._missed}. Measurements that failed: {failures}.")
