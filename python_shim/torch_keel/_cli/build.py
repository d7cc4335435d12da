"""python -m torch_keel build: a library for a PyTorch that the package has none for."""

import contextlib
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from torch_keel import _builds


def _build_into(folder: Path) -> bool:
    """pip builds the sources that came with the package, and fetches the tools for that."""
    shutil.rmtree(folder, ignore_errors=True)  # What is left of an earlier build.
    folder.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        package, finished = Path(scratch, "site/torch_keel"), Path(scratch, "finished")
        # pip would take a wheel from its cache that was built for another PyTorch.
        options = "--no-deps", "--no-cache-dir", "--target", package.parent
        command = [sys.executable, "-m", "pip", "install", *options, _builds.SOURCE]
        variables = os.environ | {"KEEL_BUILD_PYTHONPATH": os.environ.get("PYTHONPATH", "")}
        if subprocess.run(list(map(str, command)), env=variables, check=False).returncode != 0:
            return False
        finished.mkdir(mode=0o755)
        for name in _builds.FILES:
            (package / name).rename(finished / name)
            (finished / name).chmod(0o644)
        # Another process, such as another rank, may have put the same there meanwhile.
        with contextlib.suppress(OSError):
            finished.rename(folder)
    return True


def run() -> int:
    """The exit status."""
    # With one of Keel's variables set, importing PyTorch would fail for want of this very build.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    for needed in ("torch", "pip"):
        if not importlib.util.find_spec(needed):
            sys.exit(f"The build needs {needed}, and {sys.executable} has none. Install it first.")
    torch = importlib.import_module("torch")
    try:
        if not _builds.find(torch):
            folder = _builds.cache_folder(torch)
            if not folder.is_absolute():
                sys.exit("You have no home folder to keep the build in. Set XDG_CACHE_HOME.")
            print(
                f"Building Keel for PyTorch {torch.__version__}, which takes minutes.", flush=True
            )
            if not _build_into(folder):
                return 1
        build = _builds.find(torch)
    except (ImportError, OSError) as error:
        sys.exit(str(error))
    if build is None:
        sys.exit(f"The build could not be put into {_builds.cache_folder(torch)}. Remove that.")
    print(f"Keel's library for PyTorch {torch.__version__} is {build.library}.")
    return 0
