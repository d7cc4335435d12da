"""The folder of compiled kernels, between real processes. tests/ops covers it without a GPU."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import run_python

pytestmark = pytest.mark.gpu
PROGRAM = """
import torch, torch_keel
assert torch.ops.keel.fft(torch.ones(64, device="cuda"))[0] == 64
torch_keel.fft.wait_for_kernels()
"""


def compiles(folder, program=PROGRAM):
    done = run_python("-c", program, KEEL_CACHE_DIR=str(folder), KEEL_LOG="info")
    return "compiling keel_r2c_twosided_64" in done.stderr


def test_eight_processes_fill_it_and_only_an_intact_private_one_is_read(tmp_path):
    folder = tmp_path / "My Kernels"
    with ThreadPoolExecutor(8) as threads:
        assert any(list(threads.map(compiles, [folder] * 8)))
    (kernel,) = folder.iterdir()
    kernel.write_bytes(kernel.read_bytes()[:-100] + bytes(100))
    assert compiles(folder)
    assert not compiles(folder)
    folder.chmod(0o777)
    assert compiles(folder)


def test_a_folder_that_takes_no_more_bytes_costs_only_time(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert compiles(tmp_path, limit + PROGRAM)
    assert list(tmp_path.iterdir()) == []


def test_the_switches_dump_a_kernel_and_report_its_registers(tmp_path):
    done = run_python("-c", PROGRAM, KEEL_JIT_DUMP_DIR=str(tmp_path), KEEL_JIT_REPORT="1")
    assert re.search(r"keel_r2c_twosided_64 on sm_\d+: \d+ registers, \d+ bytes", done.stderr)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".cu", ".cubin"]
