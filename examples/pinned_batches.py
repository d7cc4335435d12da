"""A DataLoader whose batches vary in size, and the few pinned buffers that serve them all.

KEEL_ALLOCATOR=paged python examples/pinned_batches.py
"""

import sys

import torch
from torch.utils.data import DataLoader, Dataset

BATCHES = 200


class Clips(Dataset[torch.Tensor]):
    def __len__(self) -> int:
        return BATCHES

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.ones(1000 + index * 7919 % 3000, 1024)


if not torch.cuda.is_available():
    sys.exit("This example needs a GPU.")

total = torch.zeros((), device="cuda")
for batch in DataLoader(Clips(), batch_size=None, pin_memory=True):
    total += batch.cuda(non_blocking=True).mean()

stats = torch.cuda.host_memory_stats()
print(f"{total.item():.0f} batches went through {stats['num_host_alloc']} pinned buffers,")
print(f"which reserved at most {stats['allocated_bytes.peak'] / 2**20:.0f} MiB.")
