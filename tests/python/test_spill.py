"""`spill` under real PyTorch. tests/allocator covers its logic without a GPU."""

import json

import pytest

from support import ROOT, complaints, run_python

pytestmark = pytest.mark.gpu

PRELUDE = """
import pytest, torch
from torch_keel import memory
MIB = 2**20
def spilled():
    return memory.stats()["cuda:0"]["spilled_bytes"] // MIB
"""


def run(program, options):
    done = run_python("-c", PRELUDE + program, KEEL_ALLOCATOR="paged", KEEL_ALLOC_CONF=options)
    (warning,) = complaints(done.stderr)
    assert "spill to the host" in warning


def test_a_tensor_that_is_partly_on_the_host_works_like_any_other():
    program = """
expected = torch.randint(100, (96, 1024, 1024), dtype=torch.int32)
data = expected.cuda()
assert (torch.cuda.memory_reserved() // MIB, spilled()) == (256, 128)
assert torch.equal(data.cpu(), expected)
data[:48].copy_(data[48:])
assert torch.equal(data[:48].cpu(), expected[48:])
assert torch.equal(data[-1].cumsum(0).cpu(), expected[-1].cumsum(0))
square = data[-1].float()
assert torch.equal((square @ square).cpu(), expected[-1].float() @ expected[-1].float())
with pytest.raises(RuntimeError, match="spilled to the host"):
    data.untyped_storage()._share_cuda_()
with pytest.raises(torch.OutOfMemoryError, match="has spilled to the host, where 512.00 MiB may"):
    torch.empty(400 * MIB, dtype=torch.uint8, device="cuda")

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    total = (data[:4] + 1).sum()
memory.sleep()
memory.wake()
graph.replay()
assert total.item() == (expected[48:52] + 1).sum().item()
before = spilled()
del data
assert spilled() == before - 128
assert memory.stats()["cuda:0"]["spill_cache_bytes"] >= 128 * MIB
torch.cuda.empty_cache()
assert memory.stats()["cuda:0"]["spill_cache_bytes"] == 0
"""
    run(program, "limit:256M,spill:512M")


@pytest.mark.exclusive
def test_a_gpu_that_is_really_full_spills_and_can_still_load_kernels():
    program = """
huge = torch.empty(torch.cuda.mem_get_info()[0], dtype=torch.uint8, device="cuda")
assert 0 < spilled() <= 512
assert huge[-1024 * MIB:].fill_(3).min().item() == 3
square = torch.eye(64, device="cuda")
assert torch.equal(square @ square, square)
"""
    run(program, "spill:2G")


def test_training_with_a_peak_of_a_fifth_over_its_limit_gives_the_same_losses():
    command = (ROOT / "benchmarks/workloads/llama_finetune.py", "--layers=2", "--steps=6")
    roomy = json.loads(run_python(*command).stdout)
    limit = int(roomy["peak"] / 1.2)
    done = run_python(*command, KEEL_ALLOCATOR="paged", KEEL_ALLOC_CONF=f"limit:{limit},spill:2G")
    tight = json.loads(done.stdout)
    assert tight["losses"] == roomy["losses"]
    assert tight["reserved"] <= limit < tight["peak"]
    assert len(complaints(done.stderr)) == 1
