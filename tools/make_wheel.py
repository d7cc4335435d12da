"""Builds one manylinux wheel into dist/, with a library for each release of PyTorch.

The compiler is conda-forge's, with the headers of glibc 2.28. It is linked as Red Hat's toolsets
are: to an old libstdc++, with only the newer functions taken from the static one. A whole static
copy would not do, since PyTorch and Keel pass each other streams and exceptions.
"""

import argparse
import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from build_tools import cuda_packages

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build/wheel"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "torch_keel_wheel"
PLATFORM = "manylinux_2_28_x86_64"
OLDEST_TORCH = (2, 11)
ARCHITECTURES = "7.5;8.0;9.0;10.0;12.0"
COMPILER = "gxx_linux-64=12", "sysroot_linux-64=2.28", "cmake", "ninja"
OLD_RUNTIME = "libstdcxx-ng=7.5"  # The newest that the platform's tag allows.
LINKED = "libc10.so", "libc10_cuda.so", "libtorch_cpu.so", "libtorch_cuda.so"
FROM_PYTORCH = *LINKED, "libcudart.so.*", "libcufft.so.*", "libnvrtc.so.*"


def run(*command: object, **variables: object) -> None:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    subprocess.run(list(map(str, command)), cwd=ROOT, env=environment, check=True)


def pip(*arguments: object) -> None:
    run(sys.executable, "-m", "pip", "--quiet", *arguments)


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    folder = CACHE / name
    if not (folder / "complete").exists():
        print(f"Fetching {name}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        fill(folder)
        (folder / "complete").touch()
    return folder


def conda(*packages: str) -> Path:
    create = "micromamba", "create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge"
    name = "-".join(packages).replace("=", "-")
    return cached(name, lambda folder: run(*create, "--prefix", folder, *packages))


def releases(index: list[str]) -> list[str]:
    command = [sys.executable, "-m", "pip", "index", "versions", "torch", *index]
    listed = subprocess.check_output(command, text=True).split("Available versions: ")[1]
    versions = listed.splitlines()[0].split(", ")
    return [each for each in versions if tuple(map(int, each.split(".")[:2])) >= OLDEST_TORCH][::-1]


def fetch_torch(version: str, index: list[str]) -> Path:
    """Only what a build reads of it."""

    def unpack(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as download:
            pip("download", "--no-deps", "--dest", download, f"torch=={version}", *index)
            wanted = "torch/include/", "torch/version.py", *(f"torch/lib/{lib}" for lib in LINKED)
            with zipfile.ZipFile(next(Path(download).glob("*.whl"))) as wheel:
                wheel.extractall(folder, [n for n in wheel.namelist() if n.startswith(wanted)])

    return cached(f"torch-{version}", unpack) / "torch"


def fetch_cuda(version: str) -> Path:
    # PyTorch's headers include those of the first three.
    parts = "cublas,cusolver,cusparse,cudart,cufft,nvrtc"
    packages = f"cuda-toolkit[{parts}]=={version}.*", *cuda_packages(version)
    return cached(f"cuda-{version}", lambda folder: pip("install", "--target", folder, *packages))


def linker_flags(compiler: Path) -> str:
    static = subprocess.check_output([compiler, "-print-file-name=libstdc++.a"], text=True).strip()
    shared = conda(OLD_RUNTIME) / "lib/libstdc++.so.6"
    (WORK / "libstdc++.so").write_text(f'INPUT("{shared}" "{static}")\n')
    return f'-L"{WORK}" -Wl,--exclude-libs,libstdc++.a -Wl,--strip-all'


def drop_absolute_rpaths(library: Path) -> None:
    """conda's compiler adds its own folder, which has a newer libstdc++."""
    patchelf = Path(sysconfig.get_path("scripts"), "patchelf")
    paths = subprocess.check_output([patchelf, "--print-rpath", library], text=True).strip()
    relative = ":".join(path for path in paths.split(":") if path.startswith("$ORIGIN"))
    run(patchelf, "--set-rpath", relative, library)


def build_library(torch: Path, package: Path) -> None:
    about = runpy.run_path(str(torch / "version.py"))
    print(f"Building for PyTorch {about['__version__']}", flush=True)
    tools = conda(*COMPILER) / "bin"
    compiler = next(tools.glob("*-conda-linux-gnu-g++"))
    # One folder for each CUDA, so that what knows nothing of PyTorch is compiled once.
    build = WORK / f"cuda-{about['cuda']}"
    folders = torch / "lib", torch / "include", torch / "include/torch/csrc/api/include"
    options = {
        "CMAKE_CXX_COMPILER": compiler,
        "CMAKE_MAKE_PROGRAM": tools / "ninja",
        "CMAKE_SHARED_LINKER_FLAGS": linker_flags(compiler),
        "Python_EXECUTABLE": sys.executable,
        "KEEL_PIP_FOLDERS": fetch_cuda(about["cuda"]),
        "KEEL_TORCH": ";".join([about["__version__"], about["cuda"], *map(str, folders)]),
    }
    cmake, defined = tools / "cmake", [f"-D{name}={value}" for name, value in options.items()]
    variables = {"TORCH_CUDA_ARCH_LIST": ARCHITECTURES, "CUDA_HOME": ""}
    jobs = os.environ.get("MAX_JOBS") or len(os.sched_getaffinity(0))
    run(cmake, "-S", ROOT, "-B", build, "-G", "Ninja", *defined, **variables)
    run(cmake, "--build", build, "--target", "keel", "--parallel", jobs, **variables)
    run(cmake, "--install", build, "--component", "wheel", "--prefix", package)
    drop_absolute_rpaths(package / "builds" / about["__version__"] / "libkeel.so")


def audit(wheel: Path, folder: Path) -> Path:
    """A copy in `folder` with the platform's tag, which auditwheel gives only if that is true.

    With no patcher, a library that neither the platform nor PyTorch brings is an error. Otherwise
    auditwheel would copy it into the wheel.
    """
    auditwheel = sys.executable, "-m", "auditwheel"
    options = "--plat", PLATFORM, "--only-plat", "--patcher", "none"
    excluded = [f"--exclude={name}" for name in FROM_PYTORCH]
    with tempfile.TemporaryDirectory() as scratch:  # A repair that fails may leave a wheel too.
        try:
            run(*auditwheel, "repair", *options, *excluded, "--wheel-dir", scratch, wheel)
        except subprocess.CalledProcessError:
            run(*auditwheel, "show", "--json", wheel)  # `repair` does not always name the cause.
            sys.exit(f"The wheel needs more than {PLATFORM} and PyTorch bring, as listed above.")
        (tagged,) = Path(scratch).iterdir()
        folder.mkdir(exist_ok=True)
        return Path(shutil.move(tagged, folder / tagged.name))


def pack(package: Path) -> Path:
    """From an sdist, since a build in the checkout would take in what earlier ones left there."""
    with tempfile.TemporaryDirectory() as folder:
        run(sys.executable, "-m", "build", "--outdir", folder, KEEL_WHEEL_LIBRARIES=package)
        return audit(next(Path(folder).glob("*.whl")), ROOT / "dist")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", nargs="+", metavar="VERSION", help="only these releases")
    parser.add_argument(
        "--index",
        action="append",
        default=[],
        metavar="URL",
        help="also the releases of this index, such as PyTorch's own for CUDA 12",
    )
    options = parser.parse_args()
    if not shutil.which("micromamba"):
        sys.exit("The wheel's compiler comes from conda-forge. Install micromamba to fetch it.")
    package = WORK / "package"
    shutil.rmtree(package, ignore_errors=True)
    package.mkdir(parents=True)
    for index in ([], *(["--index-url", url] for url in options.index)):
        for version in releases(index):
            if not options.torch or version.partition("+")[0] in options.torch:
                build_library(fetch_torch(version, index), package)
    if not any(package.iterdir()):
        sys.exit("No index has such a release of PyTorch.")
    print(f"Built {pack(package)}")


if __name__ == "__main__":
    main()
