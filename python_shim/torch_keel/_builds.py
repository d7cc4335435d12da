"""Where the builds of libkeel.so are. Each serves one PyTorch. This module loads none of them."""

import hashlib
import json
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

PACKAGE = Path(__file__).parent
SOURCE = PACKAGE / "source.tar.gz"
BUILD_COMMAND = shlex.join([sys.executable, "-m", "torch_keel", "build"])
FILES = "libkeel.so", "build.json"


class Build(NamedTuple):
    library: Path
    torch: str
    cuda: bool
    toolkit: str


def _read(folder: Path) -> Build:
    about = json.loads((folder / "build.json").read_text())
    return Build(folder / "libkeel.so", about["torch"], about["cuda"], about["toolkit"])


def installed() -> list[Build]:
    """A build from source has one, and the wheel one for each release of PyTorch."""
    found = [*PACKAGE.glob("build.json"), *sorted(PACKAGE.glob("builds/*/build.json"))]
    return [_read(path.parent) for path in found]


def cache_folder(torch_version: str) -> Path:
    """It is named by the source too, since the package needs the library that it came with."""
    given = Path(os.environ.get("XDG_CACHE_HOME", ""))
    cache = given if given.is_absolute() else Path("~/.cache").expanduser()
    digest = hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:16]
    return cache / "torch_keel_builds" / f"{torch_version}-{digest}"


def _candidates(torch_version: str) -> Iterator[Build]:
    yield from installed()
    if not SOURCE.exists() or not (folder := cache_folder(torch_version)).exists():
        return
    status = folder.stat()
    if status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o022:
        raise ImportError(f"Keel loads no code from {folder}, which another user can write to.")
    yield _read(folder)


def find(torch_version: str) -> Build | None:
    return next((each for each in _candidates(torch_version) if each.torch == torch_version), None)
