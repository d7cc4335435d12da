"""Keel on cudaMalloc segments, where virtual memory is missing or must not be used."""

import pytest

from support import complaints, run_python

pytestmark = pytest.mark.gpu


@pytest.fixture
def nccl_registers_segments():
    return {"TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK": "1"}


@pytest.fixture
def nccl_registers_graphs():
    return {"NCCL_GRAPH_REGISTER": "1"}


@pytest.fixture
def pages_are_refused(no_virtual_memory):
    return no_virtual_memory | {"REFUSE_PAGES": "1"}


@pytest.fixture
def few_addresses():
    return {"under": ("prlimit", f"--as={64 << 30}")}


@pytest.mark.parametrize(
    "cause",
    [
        "no_virtual_memory",
        "pages_are_refused",
        "few_addresses",
        "nccl_registers_segments",
        "nccl_registers_graphs",
    ],
)
def test_the_fallback_takes_pytorchs_segment_sizes_and_says_so_once(request, cause):
    program = """
import torch
torch.cuda.memory._record_memory_history(context=None)
for _ in range(2):
    kept = [torch.ones(size, dtype=torch.uint8, device="cuda") for size in (9, 11 << 20, 5 << 20)]
    assert all(tensor.cpu().all() for tensor in kept)
    segments = torch.cuda.memory_snapshot()
    assert not any(segment["is_expandable"] for segment in segments)
    print(sorted(segment["total_size"] >> 20 for segment in segments))
    del kept
    torch.cuda.empty_cache()
actions = [entry["action"] for entry in torch.cuda.memory._snapshot()["device_traces"][0]]
print([actions.count(f"segment_{kind}") for kind in ("alloc", "free", "map", "unmap")])
"""
    done = run_python("-c", program, KEEL_ALLOCATOR="paged", **request.getfixturevalue(cause))
    assert done.stdout.splitlines() == ["[2, 12, 20]", "[2, 12, 20]", "[6, 6, 0, 0]"]
    (warning,) = complaints(done.stderr)
    assert warning.startswith("keel warning:")
    assert "cudaMalloc" in warning
