"""The options, the verdicts and the JSON file that the benchmarks share."""

import argparse
import contextlib
import datetime
import io
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import TypeVar

import torch

MIB = 2**20
DEFAULT_FOLDER = Path(__file__).resolve().parents[1] / "build/benchmarks"
PEERS = ("cupy", "cupy-cuda12x", "cupy-cuda13x", "pyvkfft", "transformers", "triton")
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


def _gpu_and_driver() -> dict[str, str]:
    """From another process, because one that has started CUDA cannot fork its measurements."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        gpu, driver = subprocess.check_output(query, text=True).split("\n")[0].rsplit(", ", 1)
    except (OSError, ValueError, subprocess.CalledProcessError):
        return {}
    return {"gpu": gpu, "driver": driver}


def _peer_versions() -> dict[str, str]:
    versions = {}
    for name in PEERS:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _compact(value: object) -> object:
    """Named tuples become objects, and floats keep four significant digits."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: _compact(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_compact(each) for each in value]
    return float(f"{value:.4g}") if isinstance(value, float) else value


def to_json(about: Mapping[str, object], rows: Mapping[str, object]) -> str:
    """A row a line, so that a diff shows which rows changed."""
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(row)}" for name, row in rows.items())
    return f'{{"about": {json.dumps(about)},\n"rows": {{\n{lines}\n}}}}\n'


class Report:
    """Writes a script's figures as JSON, prints Keel's verdicts, and sets the exit status.

    The file is named after the script, in the folder that BENCHMARK_RESULTS names or else in
    build/benchmarks. Only publish.py changes the published figures.
    """

    def __init__(self, script: str, **about: object) -> None:
        """`about` is what holds for every row, such as the number of repeats."""
        folder = Path(os.environ.get("BENCHMARK_RESULTS") or DEFAULT_FOLDER)
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{Path(script).stem}.json"
        self._path.unlink(
            missing_ok=True
        )  # A run that fails must not leave an older one's figures.
        self._about = {
            **_gpu_and_driver(),
            "cpus": len(os.sched_getaffinity(0)),
            "torch": torch.__version__,
            "peers": _peer_versions(),
            "date": datetime.date.today().isoformat(),
            **about,
        }
        self._rows: dict[str, dict[str, object]] = {}
        self._missed = 0
        # A run that is cut short should still show its rows, also through a pipe.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)

    def record(self, row: str, /, **figures: object) -> None:
        """Add figures to a row, with their units in their names. The file is rewritten at once."""
        self._rows.setdefault(row, {}).update({k: _compact(v) for k, v in figures.items()})
        self._path.write_text(to_json(self._about, self._rows), encoding="utf-8")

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
