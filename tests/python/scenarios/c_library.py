"""Compiles the helpers in tests/python/c."""

import os
import subprocess
from pathlib import Path

import torch

SOURCES = Path(__file__).resolve().parents[1] / "c"


def compile_library(name, folder):
    """The path of a new shared library. CUDA's functions are left for the loader to find."""
    wheels = Path(torch.__file__).parents[1] / "nvidia"
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    includes = [f"-I{path}" for path in (*wheels.glob("cu*/include"), toolkit / "include")]
    library = Path(folder, f"{name}.so")
    flags = ["-O2", "-Wall", "-shared", "-fPIC", *includes]
    subprocess.run(["cc", *flags, SOURCES / f"{name}.c", "-o", library, "-ldl"], check=True)
    return str(library)
