"""Hands the library's build to CMake. The rest of the package is described in pyproject.toml."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
BUILD = ROOT / "build" / "cmake"
sys.path.insert(0, str(ROOT / "tools"))

import build_tools  # noqa: E402

# What `python -m torch_keel build` needs in order to build Keel again.
SOURCES = (
    *("CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml", "setup.py"),
    *("allocator", "cmake", "ops", "plugin", "python_shim", "runtime", "tools"),
)


def cmake(*arguments: object) -> None:
    variables, _ = build_tools.find_pytorch()
    generator = {} if shutil.which("make") else {"CMAKE_GENERATOR": "Ninja"}
    command = [build_tools.cmake_program(), *map(str, arguments)]
    if subprocess.run(command, env=generator | variables).returncode != 0:
        sys.exit("Keel's build stopped. The cause is above.")


def build_library(package: Path) -> None:
    if not os.environ.get("CXX") and not shutil.which("c++"):
        sys.exit("Keel needs a C++20 compiler. Install one: apt install g++")
    if missing := build_tools.missing_packages():
        words = " ".join(f'"{name}"' for name in missing)
        sys.exit(f"Keel's build lacks tools. Let pip isolate the build, or: pip install {words}")
    options = [
        f"-DPython_EXECUTABLE={sys.executable}",
        f"-DKEEL_CUDA={build_tools.cuda_choice()}",
        f"-DKEEL_PIP_FOLDERS={';'.join(sys.path)}",
        "-DKEEL_TESTS=OFF",
        "-UCMAKE_MAKE_PROGRAM",  # An earlier build's may have gone with pip's isolation.
        "-UCUDA*",  # CMake would keep the toolkit that an earlier build found.
    ]
    jobs = os.environ.get("MAX_JOBS") or len(os.sched_getaffinity(0))
    cmake("-S", ROOT, "-B", BUILD, *options)
    cmake("--build", BUILD, "--target", "keel", "--parallel", jobs)
    cmake("--install", BUILD, "--component", "python", "--prefix", package)


def pack_sources(archive: Path) -> None:
    def is_source(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        is_made = member.name.endswith(("__pycache__", ".egg-info", ".so", archive.name))
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return None if is_made else member

    with tarfile.open(archive, "w:gz") as sources:
        for name in SOURCES:
            sources.add(ROOT / name, f"torch_keel/{name}", filter=is_source)


class BuildWithCMake(build_ext):
    def run(self) -> None:
        package = Path(self.get_ext_fullpath("torch_keel.libkeel")).resolve().parent
        # tools/make_wheel.py has built the libraries already.
        if built := os.environ.get("KEEL_WHEEL_LIBRARIES"):
            shutil.copytree(built, package, dirs_exist_ok=True)
        else:
            build_library(package)
        pack_sources(package / "source.tar.gz")

    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split(".")).with_suffix(".so"))


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        """The library has no use for libpython."""
        return "py3", "none", super().get_tag()[2]


setup(
    license="Apache-2.0",
    ext_modules=[Extension("torch_keel.libkeel", sources=[])],
    cmdclass={"build_ext": BuildWithCMake, "bdist_wheel": WheelForAnyPython},
)
