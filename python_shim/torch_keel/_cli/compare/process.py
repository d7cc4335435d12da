"""Runs the script once in a fresh process, on stock PyTorch or under Keel."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SIDES = {"stock": "stock PyTorch", "keel": "Keel"}
KEEL_DEFAULTS = {"KEEL_ALLOCATOR": "paged", "KEEL_FFT": "1"}
SECONDS_TO_STOP = 5
TAIL_LINES = 12
TAIL_BYTES = 8192


@dataclass
class Run:
    exit_code: int  # As in subprocess: -N if signal N ended it.
    seconds: float
    stdout_tail: str
    stderr_tail: str
    records: list[dict[str, Any]]  # From the probe: one for each process that imported torch.


def keel_variables() -> dict[str, str]:
    own = {k: v for k, v in os.environ.items() if k.startswith("KEEL_") and v.strip()}
    return KEEL_DEFAULTS | own


def _environment(side: str, probe_folder: Path) -> dict[str, str]:
    variables = {k: v for k, v in os.environ.items() if not k.startswith("KEEL_")}
    paths = [str(probe_folder), os.environ.get("PYTHONPATH")]
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return variables | keel_variables() if side == "keel" else variables


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - TAIL_BYTES, 0))
        lines = file.read().decode(errors="replace").rstrip().splitlines()
    return "\n".join(lines[-TAIL_LINES:])


def _stop(child: subprocess.Popen[bytes]) -> None:
    """Interrupts the script and its workers as Ctrl-C would, and then kills what is left."""
    try:
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(child.pid, signal.SIGINT)
            child.wait(SECONDS_TO_STOP)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def run(arguments: list[str], side: str, *, profile: bool = False) -> Run:
    """Runs `python *arguments`. With `profile`, its records have the time in transforms."""
    with tempfile.TemporaryDirectory(prefix="keel-compare-", ignore_cleanup_errors=True) as name:
        folder, sources = Path(name), Path(__file__).parent
        shutil.copyfile(sources / "probe.py", folder / "sitecustomize.py")
        if profile:
            shutil.copyfile(sources / "transform_profile.py", folder / "transform_profile.py")
        with (folder / "stdout").open("wb") as stdout, (folder / "stderr").open("wb") as stderr:
            start = time.monotonic()
            child = subprocess.Popen(
                [sys.executable, *arguments],
                env=_environment(side, folder),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
            try:
                exit_code = child.wait()
            except BaseException:
                _stop(child)
                raise
            seconds = time.monotonic() - start
        records = [json.loads(path.read_bytes()) for path in folder.glob("*.json")]
        return Run(exit_code, seconds, _tail(folder / "stdout"), _tail(folder / "stderr"), records)
