"""What a build needs besides a C++ compiler, and what of that has to come from pip.

Run with a folder, it installs those packages there.
"""

import functools
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

MIN_CMAKE = (3, 22)
MIN_SETUPTOOLS = (70, 1)
NO_PYTORCH = f"""\
Keel is built against the PyTorch that will load it, and {sys.executable} has none.
With pip, run this first, which keeps any PyTorch that is there:
    python -m pip install torch
If PYTHONPATH gives you PyTorch, pip hides it: set KEEL_BUILD_PYTHONPATH to the same.
With uv, add this to your pyproject.toml:
    [tool.uv.extra-build-dependencies]
    torch-keel = [{{ requirement = "torch", match-runtime = true }}]"""
# It does not import PyTorch, which would take seconds.
_PRINT_CUDA = """
import importlib.util, pathlib, runpy
folder = pathlib.Path(importlib.util.find_spec("torch").origin).parent
print(runpy.run_path(str(folder / "version.py"))["cuda"] or "")
"""


@functools.cache
def find_pytorch() -> tuple[dict[str, str], str]:
    """The environment in which this Python finds PyTorch, and the version of its CUDA, if any.

    pip isolates a build by two variables. Without them, its Python is the user's again, but for the
    user's own PYTHONPATH, which KEEL_BUILD_PYTHONPATH carries past pip.
    """
    isolating = "PYTHONPATH", "PYTHONNOUSERSITE"
    users = {name: value for name, value in os.environ.items() if name not in isolating}
    users["PYTHONPATH"] = os.environ.get("KEEL_BUILD_PYTHONPATH", "")
    for variables in (dict(os.environ), users):
        command = [sys.executable, "-c", _PRINT_CUDA]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        if done.returncode == 0:
            return variables, done.stdout.strip()
    sys.exit(NO_PYTORCH)


def cuda_choice() -> str:
    return os.environ.get("KEEL_CUDA", "").strip().upper() or "AUTO"


def cuda_packages(cuda: str) -> list[str]:
    """PyTorch's own dependencies have the libraries, and all headers but these."""
    if cuda.startswith("12."):
        return [f"nvidia-cuda-nvcc-cu12=={cuda}.*", f"nvidia-cuda-cccl-cu12=={cuda}.*"]
    return [f"cuda-toolkit[crt,cccl]=={cuda}.*"]


def cmake_program() -> str:
    """pip's own command for CMake is a Python script, which needs the build's isolation."""
    installed = (Path(folder, "cmake/data/bin/cmake") for folder in sys.path)
    return next((str(path) for path in installed if path.exists()), "cmake")


def _version_of(program: str, pattern: str) -> tuple[int, ...]:
    if not shutil.which(program):
        return ()
    printed = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    found = re.search(pattern, printed)
    return tuple(map(int, found.groups())) if found else ()


def _setuptools_version() -> tuple[int, ...]:
    found = next(iter(importlib.metadata.distributions(name="setuptools")), None)
    return tuple(map(int, found.version.split(".")[:2])) if found else ()


def _has_cuda_headers(cuda: str) -> bool:
    """Whether cmake/Cuda.cmake will find them. pip asks before there is a CMake to run that."""
    if os.environ.get("CUDA_HOME"):
        return True
    major = cuda.partition(".")[0]
    package = "cuda_nvcc" if major == "12" else f"cu{major}"
    if any(Path(folder, "nvidia", package, "include/crt").exists() for folder in sys.path):
        return True
    nvcc = shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    return _version_of(nvcc, r"release (\d+)") == (int(major),)


def missing_packages() -> list[str]:
    _, cuda = find_pytorch()
    missing = []
    if _setuptools_version() < MIN_SETUPTOOLS:
        missing.append("setuptools>={}.{}".format(*MIN_SETUPTOOLS))
    if _version_of(cmake_program(), r"(\d+)\.(\d+)") < MIN_CMAKE:
        missing.append("cmake>={}.{}".format(*MIN_CMAKE))
    if not shutil.which("make") and not shutil.which("ninja"):
        missing.append("ninja>=1.11.1.3")
    if cuda and cuda_choice() not in ("OFF", "0", "FALSE", "NO") and not _has_cuda_headers(cuda):
        missing += cuda_packages(cuda)
    return missing


if __name__ == "__main__":
    if packages := missing_packages():
        pip = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--upgrade",
            "--target",
            sys.argv[1],
        ]
        sys.exit(subprocess.run([*pip, *packages]).returncode)
