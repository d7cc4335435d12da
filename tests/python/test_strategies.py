"""`round`, `naive`, `unpooled` and `guard` under real PyTorch."""

import pytest

from support import run_python

pytestmark = pytest.mark.gpu


def test_options_set_the_rounding_and_the_limit_and_leave_pinning_to_pytorch():
    program = """
import pytest, torch
def block(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")
assert block(32).data_ptr() == block(8191).data_ptr()
assert block(2097153).data_ptr() == block(3145728).data_ptr()
assert torch.cuda.memory_reserved() == 8192 + 3145728
assert not any(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())
block(64 << 20)
with pytest.raises(torch.OutOfMemoryError, match="limited to 64.00 MiB"):
    block((64 << 20) + 1)
torch.empty(5 << 20, dtype=torch.uint8, pin_memory=True)
print(torch.cuda.host_memory_stats()["allocated_bytes.current"] >> 20)
"""
    options = "round_to:8K,linear_cutoff:20,limit:64M,pinned:false"
    done = run_python("-c", program, KEEL_ALLOCATOR="round", KEEL_ALLOC_CONF=options)
    assert done.stdout == "8\n"
