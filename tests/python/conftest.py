import os

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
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


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)], scope="session")
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)
