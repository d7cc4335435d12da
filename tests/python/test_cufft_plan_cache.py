"""torch.backends.cuda.cufft_plan_cache stands for Keel's plan cache under the override."""

import pytest
import torch

from support import run_python
from torch_keel import fft

pytestmark = pytest.mark.gpu


@pytest.fixture
def torchs():
    return torch.backends.cuda.cufft_plan_cache


@pytest.fixture
def keels(torchs):
    """Keel's cache. Both are empty, and get their limits back."""
    cache = fft.get_plan_cache()
    limits = torchs.max_size, cache.get_size()
    cache.clear()
    torchs.clear()
    yield cache
    with fft.override():
        torchs.max_size = limits[0]
    cache.set_size(limits[1])


def make_plans(count):
    for length in range(100, 100 + count):
        torch.fft.rfft(torch.ones(length, device="cuda"))


def test_it_counts_bounds_and_clears_keels_plans(keels, torchs):
    with fft.override():
        make_plans(5)
        assert torchs.size == torchs[0].size == len(keels) == 5
        torchs.max_size = 2
        assert torchs.size == len(keels) == keels.get_size() == 2
        torchs.clear()
        assert torchs.size == len(keels) == 0
        torchs.max_size = 0
        make_plans(1)
        assert len(keels) == 0


def test_max_size_shows_keels_limit_and_can_be_written_back(keels, torchs):
    with fft.override():
        keels.set_size(7)
        assert torchs.max_size == 7
        keels.set_size(-1)
        unlimited = torchs.max_size
        torchs.max_size = 3
        torchs.max_size = unlimited
        assert keels.get_size() == -1


def test_without_the_override_it_is_pytorchs_alone(keels, torchs):
    limit = keels.get_size()
    with fft.override():
        make_plans(3)
    make_plans(2)
    assert (torchs.size, len(keels)) == (2, 3)
    torchs.max_size = 1
    torchs.clear()
    assert (torchs.size, len(keels), keels.get_size()) == (0, 3, limit)


def test_a_max_size_passes_to_keel_once_when_the_override_comes_on(keels, torchs):
    torchs.max_size = 2
    with fft.override():
        keels.set_size(4)
        make_plans(6)
        assert len(keels) == 4
    with fft.override():
        assert keels.get_size() == 4
    torchs.max_size = 3
    with fft.override():
        assert keels.get_size() == len(keels) == 3


@pytest.mark.parametrize(("setting", "plans"), [("cache.max_size = 2", 2), ("", 3)])
def test_a_max_size_from_before_keel_was_loaded_is_obeyed(setting, plans):
    """PyTorch's default must not displace Keel's variable."""
    program = f"""
import os, torch
cache = torch.backends.cuda.cufft_plan_cache
{setting}
os.environ["KEEL_FFT_CACHE_SIZE"] = "3"
from torch_keel import fft
fft.override()
for length in range(100, 106):
    torch.fft.rfft(torch.ones(length, device="cuda"))
print(fft.get_plan_cache().stats()["evictions"], cache.size, cache.max_size)
"""
    assert run_python("-c", program).stdout == f"{6 - plans} {plans} {plans}\n"
