"""`.ci/install` runs these. A first run builds Keel three times, and downloads three PyTorches."""

import ast
import json
import os
import pickle
import re
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from environments import CACHE, ROOT, TEMPORARY, WORK, Environment, copy_of_source, make_once, run

TESTED = "torch==2.11.0", "setuptools>=70.1"
CPU_ONLY = *TESTED, "--extra-index-url", "https://download.pytorch.org/whl/cpu", "torch==2.11.0+cpu"
CUDA_12 = "cuda-toolkit[cccl,cublas,cudart,cufft,cusolver,cusparse,nvcc,nvrtc,nvtx]==12.6.*"
NO_AUTOLOAD = {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
PRINT_STRATEGY = "print(torch_keel.status()['allocator'])"


def install(environment, *arguments):
    """It must add Keel, and change nothing else."""
    before = environment.packages()
    environment.pip("install", *arguments)
    assert [each.split("==")[0].replace("_", "-") for each in environment.packages() ^ before] == [
        "torch-keel"
    ]


def run_the_job(environment, **variables):
    """Gives all that it printed, and Keel's status."""
    job = shutil.copy(Path(__file__).with_name("job.py"), TEMPORARY)
    output = environment.python(job, KEEL_ALLOCATOR="paged", KEEL_FFT="1", **variables).stdout
    status = ast.literal_eval(output.splitlines()[-1])
    assert status["allocator"] == "paged"
    assert Path(status["library"]).is_relative_to(environment.folder)
    environment.python("-m", "torch_keel", "doctor", **variables)

    history = [{"action": "alloc", "addr": 2**30, "size": 2**26, "stream": 0}]
    (TEMPORARY / "job.pickle").write_bytes(
        pickle.dumps({"segments": [], "device_traces": [history]})
    )
    replayed = environment.python(
        "-W", "ignore", "-m", "torch_keel", "replay", "job.pickle", "--json"
    )
    assert json.loads(replayed.stdout)["peak_bytes"] == 2**26
    return output, status


def build(source, hook):
    """By the hook that any tool would call."""
    program = f"import build_backend; print(build_backend.{hook}({str(WORK)!r}))"
    done = Environment(*TESTED).python("-c", program, folder=source, PYTHONPATH="tools")
    return WORK / done.stdout.split()[-1]


@pytest.fixture(scope="module")
def wheel():
    built = build(copy_of_source(), "build_wheel")
    shutil.rmtree(TEMPORARY / "source")
    return built


def test_a_wheel(wheel):
    assert "-py3-none-" in wheel.name
    environment = Environment(*TESTED)
    install(environment, "--force-reinstall", wheel)
    run_the_job(environment)


@pytest.mark.parametrize("isolation", [(), ("--no-build-isolation",)], ids=["isolated", "shared"])
@pytest.mark.parametrize("kind", ["folder", "sdist", "git"])
def test_from_source(source, kind, isolation):
    given = {"folder": source, "git": f"git+{source.as_uri()}"}.get(kind)
    given = given or build(source, "build_sdist")
    environment = Environment(*TESTED)
    install(environment, "--no-cache-dir", *isolation, given)
    shutil.rmtree(source)
    run_the_job(environment)


@pytest.mark.parametrize("isolation", [(), ("--no-build-isolation",)], ids=["isolated", "shared"])
def test_without_pytorch_a_build_stops_with_the_command(source, isolation):
    environment = Environment("setuptools>=70.1")
    before = environment.packages()
    done = environment.pip("install", *isolation, source, check=False)
    assert done.returncode != 0
    assert "python -m pip install torch" in done.stdout
    assert environment.packages() == before


def test_a_build_forgets_the_wrong_toolkit(source):
    toolkit = TEMPORARY / "cuda-11"
    for name in ("bin/nvcc", "include/cuda_runtime.h", "lib64/libcudart.so"):
        (toolkit / name).parent.mkdir(parents=True)
        (toolkit / name).write_text("#!/bin/sh\necho 'Cuda compilation tools, V11.8.89'\n")
        (toolkit / name).chmod(0o755)
    environment = Environment(*TESTED)
    refused = environment.pip("install", source, check=False, CUDA_HOME=toolkit)
    assert "set CUDA_HOME to it" in " ".join(refused.stdout.split())
    install(environment, source)


def test_each_way_in(wheel):
    environment = Environment(*TESTED)
    install(environment, wheel)
    for program, variables in (
        ("import torch, torch_keel", {"KEEL_ALLOCATOR": "paged"}),
        ("import torch_keel, torch", {"KEEL_ALLOCATOR": "paged"}),
        ("import torch, torch_keel; torch_keel.install('paged')", NO_AUTOLOAD),
    ):
        output = environment.python("-c", f"{program}; {PRINT_STRATEGY}", **variables).stdout
        assert output.split()[-1] == "paged"

    library = environment.value_of("torch_keel.library_path()", "torch_keel")
    bare = f"""
import sys, torch
torch.ops.load_library({library!r})
print(torch.cuda.get_allocator_backend(), torch.ops.keel.fft(torch.ones(4))[0].real.item())
assert "torch_keel" not in sys.modules
"""
    output = environment.python("-c", bare, KEEL_ALLOCATOR="paged", **NO_AUTOLOAD).stdout
    assert output.split()[-2:] == ["keel", "4.0"]


def build_libtorch_example(prefix, **options):
    folder = TEMPORARY / "tone"
    shutil.rmtree(folder, ignore_errors=True)
    configure = "cmake", "-S", ROOT / "examples/libtorch", "-B", folder
    done = run(*configure, f"-DCMAKE_PREFIX_PATH={prefix}", **options)
    if done.returncode != 0:
        return done.stdout
    run("cmake", "--build", folder)
    return run(folder / "tone").stdout


def test_cmake_installs_a_package_for_libtorch(source):
    environment, folder, prefix = Environment(*TESTED), source / "build/cmake", WORK / "prefix"
    run("cmake", "-S", source, "-B", folder, f"-DPython_EXECUTABLE={environment.program}")
    run("cmake", "--build", folder, "--parallel", str(os.cpu_count()))
    run("cmake", "--install", folder, "--prefix", prefix)
    shutil.rmtree(source)
    assert "loudest bin: 50" in build_libtorch_example(prefix)


def test_a_wheel_has_that_package_too(wheel):
    environment = Environment(*TESTED)
    install(environment, wheel)
    prefix = environment.value_of("torch_keel.__path__[0]", "torch_keel")
    assert "loudest bin: 50" in build_libtorch_example(prefix)


def test_a_wheel_for_another_pytorch_leaves_it_alone_and_is_refused(wheel):
    environment = Environment(*newest_requirements())
    install(environment, wheel)
    environment.python("-c", "import torch")
    done = environment.python("-c", "import torch", check=False, KEEL_ALLOCATOR="paged")
    assert "Keel was built for PyTorch 2.11.0" in done.stdout
    assert "-m torch_keel build" in done.stdout
    (prefix,) = environment.folder.glob("lib/*/site-packages/torch_keel")
    bare = f"""
import torch
torch.ops.load_library({str(prefix / "libkeel.so")!r})
print(torch.cuda.get_allocator_backend(), hasattr(torch.ops.keel, "fft"))
"""
    output = environment.python("-c", bare, KEEL_ALLOCATOR="paged", **NO_AUTOLOAD).stdout
    assert re.search("built for PyTorch 2.11.0.* registered nothing.* torch_keel build", output)
    assert output.split()[-2:] == ["native", "False"]
    assert "built for PyTorch 2.11.0" in build_libtorch_example(prefix, check=False)


def test_one_command_builds_a_library_for_another_pytorch(wheel):
    environment = Environment(*newest_requirements())
    install(environment, wheel)
    variables = {"KEEL_ALLOCATOR": "paged", "XDG_CACHE_HOME": TEMPORARY / "cache"}
    environment.python("-m", "torch_keel", "build", TORCH_CUDA_ARCH_LIST="7.5", **variables)
    job = shutil.copy(Path(__file__).with_name("job.py"), TEMPORARY)
    assert str(TEMPORARY / "cache") in environment.python(job, KEEL_FFT="1", **variables).stdout


def test_the_release_wheel_needs_no_compiler_and_outlasts_an_upgrade():
    (release,) = (ROOT / "dist").glob("*manylinux*.whl")
    for requirements in (TESTED, newest_requirements()):
        environment = Environment(*requirements)
        environment.pip("install", "--no-index", release, PATH="")
        _, status = run_the_job(environment, PATH="")
        assert Path(status["library"]).parent.name == status["torch"]


def test_the_release_wheel_gives_libtorch_the_library_for_its_version():
    environment = Environment(*TESTED)
    install(environment, *(ROOT / "dist").glob("*manylinux*.whl"))
    prefix = environment.value_of("torch_keel.__path__[0]", "torch_keel")
    assert "loudest bin: 50" in build_libtorch_example(prefix)


def only_a_compiler():
    """Variables under which a build finds no CMake, no make and no CUDA toolkit."""
    folder = TEMPORARY / "bin"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name in ("c++", "as", "ld", "ar", "ranlib", "ccache", "git", "uname"):
        (folder / name).symlink_to(shutil.which(name))
    (folder / "nvcc").write_text("#!/bin/sh\n")  # It hides the one in /usr/local/cuda.
    (folder / "nvcc").chmod(0o755)
    return {"PATH": folder, "CUDA_HOME": "", "TORCH_CUDA_ARCH_LIST": "7.5"}


def test_a_build_needs_only_a_compiler(source):
    environment = Environment(*TESTED)
    environment.pip("install", source, **only_a_compiler())
    assert "nvidia/cu13/include" in (source / "build/cmake/compile_commands.json").read_text()
    run_the_job(environment)


def test_uv_add_with_the_documented_setting(source):
    uv = Environment("uv").folder / "bin/uv"
    (setting,) = re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs/install.md").read_text())
    project = TEMPORARY / "project"
    variables = {"UV_CACHE_DIR": CACHE / "uv", "UV_PYTHON": sys.executable}
    variables["TORCH_CUDA_ARCH_LIST"] = "7.5"
    run(uv, "init", "--bare", project, **variables)
    with (project / "pyproject.toml").open("a") as file:
        file.write(setting)
    for package in (TESTED[0], f"git+{source.as_uri()}"):
        run(uv, "add", package, folder=project, **variables)
    job = Path(__file__).with_name("job.py")
    done = run(project / ".venv/bin/python", job, KEEL_ALLOCATOR="paged", KEEL_FFT="1")
    assert "'allocator': 'paged'" in done.stdout


def test_cpu_only_pytorch_needs_no_toolkit(source):
    given = os.environ.get("CPU_PYTHON")
    environment = Environment(over=given) if given else Environment(*CPU_ONLY)
    assert environment.value_of("torch.version.cuda", "torch") == "None"
    install(environment, source)
    assert "CUDAToolkit" not in (source / "build/cmake/CMakeCache.txt").read_text()
    output, status = run_the_job(environment)
    assert not status["cuda"]
    assert output.count("has nothing to do") == 1


def test_the_sources_compile_against_cuda_12(source):
    environment, folder = Environment(*TESTED), source / "build/cmake"
    packages = make_once(CUDA_12, lambda to: environment.pip("install", "--target", to, CUDA_12))
    headers = [word for each in packages.glob("nvidia/*/include") for word in ("-isystem", each)]
    run("cmake", "-S", source, "-B", folder, f"-DPython_EXECUTABLE={environment.program}")

    def check(words):
        """Whether the file has the toolkit in its path, in which case CUDA 12 takes its place."""
        toolkit = [i for i, word in enumerate(words) if (Path(word) / "cuda.h").exists()]
        for i in reversed(toolkit):
            words[i - 1 : i + 1] = headers
        if toolkit:
            run(*words, "-fsyntax-only", "-include", version_check, folder=folder)
        return bool(toolkit)

    version_check = TEMPORARY / "is_cuda_12.h"
    version_check.write_text("#include <cuda.h>\nstatic_assert(CUDA_VERSION / 1000 == 12);\n")
    commands = json.loads((folder / "compile_commands.json").read_text())
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        assert any(list(threads.map(check, (shlex.split(each["command"]) for each in commands))))


def development_requirements(torch):
    lines = (ROOT / "requirements-dev.txt").read_text().splitlines()
    return torch, *(line for line in lines if not line.startswith(("#", "torch=")))


def newest_requirements():
    """It names PyTorch by its number, so that a new release gets a new environment."""
    listed = run(sys.executable, "-m", "pip", "index", "versions", "torch").stdout
    newest = listed.split("Available versions: ")[1].split(",")[0]
    return development_requirements(f"torch=={newest}")


def test_the_newest_pytorch_passes_the_tests(source):
    environment = Environment(*newest_requirements())
    run("make", "test", f"PYTHON={environment.program}", folder=source)
    install(environment, source)
    run_the_job(environment)


def test_the_readmes_commands(source):
    blocks = re.findall(r"(?s)```sh\n(.*?)```", (source / "README.md").read_text(encoding="utf-8"))
    environment = Environment(*development_requirements(TESTED[0]))
    shutil.copy(Path(__file__).with_name("job.py"), source / "train.py")
    # The copy's `pip` command would install into the environment that it was copied from.
    environment.pip("install", "--force-reinstall", "pip")
    path = f"{environment.program.parent}:{os.environ['PATH']}"
    # `make test` runs under each PyTorch already. Here it has only to start.
    variables = {"PATH": path, "PYTEST_FLAGS": "-k test_loading"}
    assert (
        "'allocator': 'paged'"
        in run("bash", "-ec", "".join(blocks), folder=source, **variables).stdout
    )
