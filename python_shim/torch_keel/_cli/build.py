"""python -m torch_keel build: a library for a PyTorch that the package has none for."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from torch_keel import _builds


def _build_into(folder: Path) -> bool:
    """pip builds the sources that came with the package, and fetches the tools for that."""
    folder.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        package, finished = Path(scratch, "site/torch_keel"), Path(scratch, "finished")
        # pip would take a wheel from its cache that was built for another PyTorch.
        options = "--no-deps", "--no-cache-dir", "--target", package.parent
        command = [sys.executable, "-m", "pip", "install", *options, _builds.SOURCE]
        if subprocess.run(list(map(str, command)), check=False).returncode != 0:
            return False
        finished.mkdir(mode=0o755)
        for name in _builds.FILES:
            (package / name).rename(finished / name)
            (finished / name).chmod(0o644)
        # Another process, such as another rank, may have built the same meanwhile.
        if not folder.exists():
            finished.rename(folder)
    return True


def run() -> int:
    """The exit status."""
    # With one of Keel's variables set, importing PyTorch would fail for want of this very build.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    for needed in ("torch", "pip"):
        if not importlib.util.find_spec(needed):
            sys.exit(f"The build needs {needed}, and {sys.executable} has none. Install it first.")
    version = str(importlib.import_module("torch").__version__)
    if not _builds.find(version):
        print(f"Building Keel for PyTorch {version}. That takes several minutes.", flush=True)
        if not _build_into(_builds.cache_folder(version)):
            return 1
    build = _builds.find(version)
    if build is None:
        sys.exit(f"pip has built Keel for another PyTorch than {version}.")
    print(f"Keel's library for PyTorch {version} is {build.library}.")
    return 0
