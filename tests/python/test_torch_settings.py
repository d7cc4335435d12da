"""PyTorch's and NCCL's own settings, and CUDA's errors, under Keel's allocator."""

import pytest

from scenarios.runner import FOLDER
from support import run_python

PAGED = {"KEEL_ALLOCATOR": "paged"}


@pytest.mark.parametrize(
    "backend", ["native", pytest.param("cudaMallocAsync", marks=pytest.mark.gpu)]
)
def test_keel_replaces_whichever_backend_is_named(backend):
    program = f"""
import torch
torch._C._accelerator_setAllocatorSettings("backend:{backend}")
if torch.cuda.is_available():
    assert torch.ones(9, device="cuda").sum().item() == 9
print(torch.cuda.get_allocator_backend())
"""
    done = run_python("-c", program, PYTORCH_ALLOC_CONF=f"backend:{backend}", **PAGED)
    assert done.stdout == "keel\n"


@pytest.mark.parametrize(
    ("variables", "value"),
    [
        (PAGED, "0"),
        (PAGED | {"NCCL_GRAPH_REGISTER": "1"}, "1"),
        (PAGED | {"PYTORCH_ALLOC_CONF": "expandable_segments:False"}, "unset"),
        ({"KEEL_FFT": "1"}, "unset"),
    ],
)
def test_nccl_registers_no_pages_for_graphs(monkeypatch, variables, value):
    monkeypatch.delenv("NCCL_GRAPH_REGISTER", raising=False)
    program = "import os, torch; os.system('echo ${NCCL_GRAPH_REGISTER-unset}')"
    assert run_python("-c", program, **variables).stdout.strip() == value


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"])
def test_a_script_may_turn_expandable_segments_off_after_importing_torch(name):
    program = f"""
import os, sys, torch
os.environ["{name}"] = "backend:native,expandable_segments:False"
sys.path.insert(0, {str(FOLDER.parent)!r})
from scenarios import driver
print(driver.is_cuda_malloc_memory(torch.empty(25 << 20, device="cuda")))
"""
    done = run_python("-c", program, **PAGED)
    assert (done.stdout, done.stderr) == ("True\n", "")


@pytest.mark.gpu
def test_cudas_errors_are_accelerator_errors():
    program = """
import pytest, torch, torch_keel
data = torch.ones(8, 1024, device="cuda")
torch_keel.fft.rfft(data)
torch.empty(16 << 20, device="cuda")
data[torch.tensor([1000], device="cuda")]
for action in (
    torch.cuda.synchronize,
    lambda: torch.empty(1 << 28, device="cuda"),
    lambda: torch_keel.fft.rfft(data),
    torch.cuda.empty_cache,
    torch_keel.memory.sleep,
):
    with pytest.raises(torch.AcceleratorError, match="device-side assert"):
        action()
print("raised")
"""
    assert run_python("-c", program, **PAGED).stdout == "raised\n"
