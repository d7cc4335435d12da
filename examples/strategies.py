"""What each strategy holds for the same tensors.

KEEL_ALLOCATOR=round KEEL_ALLOC_CONF=linear_cutoff:20 python examples/strategies.py
"""

import sys

import torch

import torch_keel

if not torch.cuda.is_available():
    sys.exit("This example needs a GPU.")

print("strategy:", torch_keel.status()["allocator"])
print(f"{'requested':>12}{'rounded':>12}{'reserved':>12}{'after free':>12}")
for size in (32, 10_000, 2**21 + 1, 300 * 2**20):
    tensor = torch.empty(size, dtype=torch.uint8, device="cuda")
    row = [
        torch_keel.devices.allocated(0),
        torch.cuda.memory_allocated(),
        torch.cuda.memory_reserved(),
    ]
    del tensor
    print("".join(f"{value:12}" for value in (*row, torch.cuda.memory_reserved())))
    torch.cuda.empty_cache()
