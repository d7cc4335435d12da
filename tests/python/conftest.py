import ctypes
import os

import pytest
import torch
from hypothesis import HealthCheck, settings

from scenarios.c_library import compile_library
from support import BACKENDS, switched_on

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

REQUIRE_GPU = os.environ.get("REQUIRE_GPU") == "1"


def pytest_runtest_setup(item):
    import torch_keel

    usable = torch_keel.status()["cuda"] and torch.cuda.is_available()
    if item.get_closest_marker("gpu") and not usable:
        pytest.skip("needs a CUDA device")


def refuse_skips(report):
    if REQUIRE_GPU and report.skipped:
        report.outcome = "failed"
        report.longrepr = f"Skipped, which REQUIRE_GPU forbids: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return refuse_skips((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skips((yield))


ON_A_GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("cuda", "kernels", "cufft")]


@pytest.fixture
def backends():
    """The library of tests/support/test_backends.cpp."""
    import torch_keel._library  # noqa: F401  (It must find this copy of libkeel.so loaded.)

    if not BACKENDS.exists():
        pytest.skip(f"needs {BACKENDS.name}, which `make test` builds")
    return ctypes.CDLL(str(BACKENDS))


@pytest.fixture
def forced_kernels(backends):
    """Every call waits for its specialized kernels, however small it is."""
    with switched_on("force_kernels"):
        yield


@pytest.fixture
def only_cufft(backends):
    """As on a GPU that Keel's kernels do not support."""
    # Inductor's caches tell real GPUs apart, but would give this one graphs with Keel's kernels.
    with switched_on("disable_kernels"), torch.compiler.config.patch(cache_key_tag="only_cufft"):
        yield


@pytest.fixture
def emulated_kernels(backends):
    """The signal operators run Keel's kernels on CPU tensors, in the emulator."""
    with switched_on("emulate_kernels"):
        yield


@pytest.fixture
def fusing(monkeypatch, request):
    """The override is on. Away from a GPU, torch.compile rewrites graphs of CPU tensors too."""
    from torch_keel import fft
    from torch_keel._compile import graph

    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setattr(graph, "DEVICE_TYPES", {"cuda", "cpu"})
    torch.compiler.reset()
    # Inductor's vectorised C++ cannot take some bit casts.
    with fft.override(), torch._inductor.config.patch({"cpp.simdlen": 1}):
        yield
    torch.compiler.reset()


def device_for(request):
    if request.param == "emulated":
        request.getfixturevalue("emulated_kernels")
        return "cpu"
    if request.param in ("kernels", "cufft"):
        request.getfixturevalue("forced_kernels" if request.param == "kernels" else "only_cufft")
        return "cuda"
    return request.param


@pytest.fixture(params=["cpu", *ON_A_GPU])
def device(request):
    """The CPU, and a GPU as it is, with specialized kernels alone, and with cuFFT alone."""
    return device_for(request)


@pytest.fixture(params=["cpu", "emulated", *ON_A_GPU[:2]])
def site(request):
    """Those but cuFFT alone, and the emulator. Its 16-bit type is not PyTorch's."""
    return device_for(request)


@pytest.fixture(params=["emulated", ON_A_GPU[1]])
def kernel_site(request):
    """Wherever Keel's kernels run."""
    return device_for(request)


@pytest.fixture(params=ON_A_GPU)
def gpu(request):
    return device_for(request)


@pytest.fixture(scope="session")
def no_virtual_memory(tmp_path_factory):
    """The variables of a process whose GPU seems to have none."""
    shim = compile_library("no_virtual_memory", tmp_path_factory.mktemp("shim"))
    return {"LD_PRELOAD": f"{shim} {os.environ.get('LD_PRELOAD', '')}".strip()}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)
