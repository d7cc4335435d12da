"""The paged allocator under real PyTorch. tests/allocator covers its logic without a GPU."""

import json

import pytest

from scenarios.runner import FOLDER
from support import ROOT, complaints, run_python, sanitizer

gpu = pytest.mark.gpu


@gpu
def test_a_small_stress_is_clean_under_compute_sanitizer():
    program = f"""
import sys, torch
sys.path.insert(0, {str(FOLDER.parent)!r})
from scenarios.stress import stress
stress(steps=40, largest=6 << 20, room=128 << 20)
print("stressed", torch.cuda.get_allocator_backend())
"""
    done = run_python(
        "-c",
        program,
        under=sanitizer("memcheck"),
        KEEL_ALLOCATOR="paged",
        KEEL_ALLOC_CONF="page_size:4M",
    )
    assert "stressed keel" in done.stdout
    assert "ERROR SUMMARY: 0 errors" in done.stdout
    assert not complaints(done.stderr)


@gpu
def test_the_variable_that_turns_caching_off_is_honoured():
    program = """
import torch
tensor = torch.ones(6 << 20, dtype=torch.uint8, device="cuda")
print(torch.cuda.get_allocator_backend(), tensor.max().item())
print(torch.cuda.memory_allocated() >> 20, torch.cuda.memory_reserved() >> 20)
del tensor
print(torch.cuda.memory_allocated(), torch.cuda.memory_reserved())
"""
    done = run_python("-c", program, KEEL_ALLOCATOR="paged", PYTORCH_NO_CUDA_MEMORY_CACHING="1")
    assert done.stdout.splitlines() == ["keel 1", "6 6", "0 0"]


@gpu
def test_options_set_the_page_size_and_the_limit():
    program = """
import pytest, torch
tensor = torch.empty(5 << 20, dtype=torch.uint8, device="cuda")
print(torch.cuda.memory_reserved() >> 20)
with pytest.raises(torch.OutOfMemoryError, match="limited to 1.00 GiB"):
    tensor.new_empty(1020 << 20)
"""
    done = run_python(
        "-c", program, KEEL_ALLOCATOR="paged", KEEL_ALLOC_CONF="page_size:4M,limit:1G"
    )
    assert done.stdout == "8\n"


@gpu
def test_exit_is_quiet_with_pools_graphs_work_and_frees_pending():
    program = """
import torch
torch.cuda.memory._record_memory_history(stacks="python")
pool, graph = torch.cuda.MemPool(), torch.cuda.CUDAGraph()
with torch.cuda.use_mem_pool(pool):
    pooled = torch.ones(5 << 20, device="cuda")
with torch.cuda.graph(graph):
    captured = pooled * 2
graph.replay()
side, kept = torch.cuda.Stream(), torch.ones(1 << 20, device="cuda")
with torch.cuda.stream(side):
    torch.ops.keel.rfft(kept), torch.ops.keel.rfft(kept[:64])
    torch.cuda._sleep(10**9)
kept.record_stream(side)
torch.empty(1 << 20, device="cuda").record_stream(side)
"""
    assert run_python("-c", program, KEEL_ALLOCATOR="paged").stderr == ""


@gpu
def test_llama_trains_to_the_same_losses_and_fragments_little():
    command = (ROOT / "benchmarks/workloads/llama_finetune.py", "--layers=2", "--steps=10")
    native = json.loads(run_python(*command).stdout)
    keel = json.loads(run_python(*command, KEEL_ALLOCATOR="paged").stdout)
    assert (native["backend"], keel["backend"]) == ("native", "keel")
    assert keel["losses"] == native["losses"]
    assert keel["reserved"] <= 1.15 * keel["peak"]
