"""Where the builds of libkeel.so are. Each serves one PyTorch. This module loads none of them."""

import hashlib
import json
import os
import shlex
import sys
from pathlib import Path
from types import ModuleType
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


def cache_folder(torch: ModuleType) -> Path:
    """It is named by the sources and by PyTorch's commit, since two builds can share a version.

    It is relative if the user has no home.
    """
    given = Path(os.environ.get("XDG_CACHE_HOME", ""))
    cache = given if given.is_absolute() else Path(os.path.expanduser("~/.cache"))  # noqa: PTH111
    identity = f"{torch.version.git_version} {torch.version.cuda}".encode() + SOURCE.read_bytes()
    digest = hashlib.sha256(identity).hexdigest()[:16]
    return cache / "torch_keel_builds" / f"{torch.__version__}-{digest}"


def _cached(torch: ModuleType) -> Build | None:
    if not SOURCE.exists():
        return None
    folder = cache_folder(torch)
    files = [folder / name for name in FILES]
    if not folder.is_absolute() or not all(os.access(file, os.R_OK) for file in files):
        return None
    for path in (folder.parent, folder, *files):
        status = path.stat()
        if status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o022:
            raise ImportError(
                f"Keel loads no code from {path}, which another user can write to. Remove it, or "
                "set XDG_CACHE_HOME to a folder of your own."
            )
    return _read(folder)


def find(torch: ModuleType) -> Build | None:
    matching = (each for each in installed() if each.torch == str(torch.__version__))
    return next(matching, None) or _cached(torch)
