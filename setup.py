"""Hands the library's build to CMake. The rest of the package is described in pyproject.toml."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
BUILD = ROOT / "build" / "cmake"


def cmake(*arguments: object) -> None:
    if subprocess.run(["cmake", *map(str, arguments)], check=False).returncode != 0:
        sys.exit("Keel's build stopped. The cause is above.")


class BuildWithCMake(build_ext):
    def run(self) -> None:
        if not shutil.which("cmake"):
            sys.exit("Keel needs CMake 3.22 or later. Install it: apt install cmake")
        if not os.environ.get("CXX") and not shutil.which("c++"):
            sys.exit("Keel needs a C++20 compiler. Install one: apt install g++")
        cuda = os.environ.get("KEEL_CUDA", "").strip().upper() or "AUTO"
        jobs = os.environ.get("MAX_JOBS") or len(os.sched_getaffinity(0))
        site = Path(self.get_ext_fullpath("torch_keel.libkeel")).resolve().parent.parent
        options = [
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-DKEEL_CUDA={cuda}",
            "-DKEEL_TESTS=OFF",
        ]
        cmake("-S", ROOT, "-B", BUILD, *options)
        cmake("--build", BUILD, "--target", "keel", "--parallel", jobs)
        cmake("--install", BUILD, "--prefix", site)

    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split(".")).with_suffix(".so"))


setup(
    license="Apache-2.0",
    ext_modules=[Extension("torch_keel.libkeel", sources=[])],
    cmdclass={"build_ext": BuildWithCMake},
)
