"""python -m torch_keel doctor: what is installed and set, and the remedy for whatever is wrong."""

import importlib.metadata
import os
import platform
import resource
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch_keel
from _torch_keel_autoload import VARIABLES, is_switched_on, unknown_variables
from torch_keel import _builds

_SELF_TEST_SECONDS = 120
# The address space that the allocator may reserve, in multiples of a GPU's memory.
_ADDRESS_SPACE_FACTOR = 40
_CACHE_REMEDY = "Set KEEL_CACHE_DIR to a folder that only you can write, or each run compiles anew."


class Finding(NamedTuple):
    topic: str
    text: str
    remedy: str = ""  # Given exactly if something is wrong.


def _versions() -> Iterator[Finding]:
    package = Path(torch_keel.__file__).parent
    yield Finding("Keel", f"{torch_keel.__version__}, in {package}")
    yield Finding("Python", f"{platform.python_version()}, {sys.executable}")
    for build in _builds.installed():
        toolkit = f"CUDA toolkit {build.toolkit}" if build.cuda else "no CUDA"
        yield Finding("Built against", f"PyTorch {build.torch}, {toolkit}")


def _torch() -> Iterator[Finding]:
    import torch

    cuda = f"CUDA {torch.version.cuda}" if torch.version.cuda else "no CUDA"
    yield Finding("Found", f"PyTorch {torch.__version__}, {cuda}")


def _variables() -> Iterator[Finding]:
    for name, value in sorted(os.environ.items()):
        if name in VARIABLES or (name.startswith("PYTORCH_") and "ALLOC" in name):
            yield Finding("Variable", f"{name}={value}")
    for name, meant in unknown_variables().items():
        remedy = (
            f"Unset it, or use {meant}." if meant else "Unset it, unless another program reads it."
        )
        yield Finding("Variable", f"{name} is not one of Keel's", remedy)

    if "keel" not in importlib.metadata.entry_points(group="torch.backends").names:
        remedy = "Install Keel with pip, or add `import torch_keel` to the program."
        yield Finding("Autoload", "`import torch` cannot find Keel's entry point", remedy)
    elif os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") == "1":
        yield Finding("Autoload", "`import torch` loads Keel if one of its variables is set")
    else:
        remedy = "Unset that, or add `import torch_keel` to the program."
        text = "TORCH_DEVICE_BACKEND_AUTOLOAD turns it off"
        yield Finding("Autoload", text, remedy * is_switched_on())


def _library_loads() -> Iterator[Finding]:
    from torch_keel._library import PATH, api

    api.strategy()
    yield Finding("Library", f"loads, from {PATH}")
    for line in api.describe_settings().splitlines():
        yield Finding("In force", line)


def _gpus() -> Iterator[Finding]:
    import torch

    from torch_keel import devices
    from torch_keel._library import BUILD, api

    if not BUILD.cuda:
        remedy = "Install the CUDA toolkit of PyTorch's version, and rebuild with KEEL_CUDA=ON."
        yield Finding("GPUs", "this build uses none", remedy * bool(torch.version.cuda))
        return
    version = api.driver_version()
    if version == 0:
        yield Finding("Driver", "none, so only the CPU operators and `replay` work")
        return
    is_old = version // 1000 < int(str(torch.version.cuda).partition(".")[0])
    remedy = "Update the NVIDIA driver, or install a PyTorch for its CUDA and rebuild Keel."
    yield Finding("Driver", f"for CUDA {version // 1000}.{version % 1000 // 10}", remedy * is_old)
    if devices.count() == 0:
        remedy = "Check CUDA_VISIBLE_DEVICES, and that nvidia-smi lists a GPU."
        yield Finding("GPUs", "the driver shows none", remedy)
    for device in devices.ids():
        yield Finding("GPU", devices.describe(device))
        yield from _features(api.device_features(device)._asdict())


def _features(gpu: dict[str, int]) -> Iterator[Finding]:
    if not gpu["virtual_memory"]:
        remedy = "For paging, sleep, spill and `guard`, use a whole GPU or a set-up that offers it."
        yield Finding("", "no virtual memory, so `paged` takes cudaMalloc segments", remedy)
    else:
        yield Finding("", f"virtual memory, {'with' if gpu['host_pages'] else 'without'} spill")
    if gpu["architecture"] < 80:
        yield Finding("", "older than sm_80, so its transforms go to cuFFT")
    addresses, _ = resource.getrlimit(resource.RLIMIT_AS)
    if addresses != resource.RLIM_INFINITY and addresses < _ADDRESS_SPACE_FACTOR * gpu["memory"]:
        text = f"`ulimit -v` allows only {addresses >> 30} GiB of addresses"
        yield Finding("", text, "They take no memory. Run: ulimit -v unlimited")


def _kernel_cache() -> Iterator[Finding]:
    from torch_keel._library import api

    if name := api.kernel_cache_folder():
        yield from _cache_in(Path(name))
    else:
        yield Finding("Kernel cache", "none, since there is no home folder", _CACHE_REMEDY)


def _cache_in(folder: Path) -> Iterator[Finding]:
    try:
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        yield Finding("Kernel cache", f"{folder} is unusable: {error.strerror}", _CACHE_REMEDY)
        return
    status = nearest.stat()
    if nearest == folder and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
        yield Finding("Kernel cache", f"another user can write to {folder}", _CACHE_REMEDY)
        return
    sizes = [file.stat().st_size for file in folder.glob("*.keel-kernel")]
    yield Finding("Kernel cache", f"{folder}, {len(sizes)} kernels, {sum(sizes) / 2**20:.1f} MiB")


def _self_test() -> Iterator[Finding]:
    has_chosen = os.environ.get("KEEL_ALLOCATOR", "").strip()
    choice = {} if has_chosen else {"KEEL_ALLOCATOR": "paged"}
    command = [sys.executable, "-m", "torch_keel._cli.self_test"]
    done = subprocess.run(
        command,
        env=os.environ | choice | {"KEEL_LOG": "error"},
        capture_output=True,
        text=True,
        timeout=_SELF_TEST_SECONDS,
        check=False,
    )
    tried = done.stdout.splitlines()
    if done.returncode == 0:
        yield Finding("Self-test", f"passed: {', '.join(tried)}")
        return
    cause = done.stderr.strip().rpartition("\n")[2] or f"it ended with status {done.returncode}"
    variables = [f"{name}={value}" for name, value in (choice | {"KEEL_LOG": "debug"}).items()]
    remedy = f"For the whole error, run: {shlex.join(variables + command)}"
    yield Finding("Self-test", f"failed at {tried[-1] if tried else 'its start'}: {cause}", remedy)


def _findings() -> Iterator[Finding]:
    """If a required check fails, the later ones cannot run."""
    for topic, check, is_required in (
        ("Keel", _versions, False),
        ("PyTorch", _torch, True),
        ("Variable", _variables, False),
        ("Library", _library_loads, True),
        ("GPUs", _gpus, False),
        ("Kernel cache", _kernel_cache, False),
        ("Self-test", _self_test, False),
    ):
        try:
            yield from check()
        except Exception as error:  # Keel's own errors say what to do.
            yield Finding(
                topic,
                "fails" + ", so the rest is not checked" * is_required,
                str(error) or repr(error),
            )
            if is_required:
                return


def run() -> int:
    """The exit status."""
    problems = 0
    for topic, text, remedy in _findings():
        print(f"{'!' if remedy else ' '} {topic:15}{text}", flush=True)
        if remedy:
            problems += 1
            print(f"  {'':15}{remedy}")
    print(f"\nProblems found: {problems}." if problems else "\nNothing is wrong.")
    return int(problems > 0)
