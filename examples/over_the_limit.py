"""A job whose peak is over its limit slows down in place of failing.

KEEL_ALLOCATOR=paged KEEL_ALLOC_CONF=limit:1G,spill:512M python examples/over_the_limit.py
"""

import sys

import torch

from torch_keel import memory

if not torch.cuda.is_available():
    sys.exit("This example needs a GPU.")


def show(moment: str) -> None:
    now = memory.stats()["cuda:0"]
    on_gpu, on_host = now["reserved_bytes"] >> 20, now["spilled_bytes"] >> 20
    print(f"{moment}: {on_gpu} MiB on the GPU, {on_host} on the host")


data = torch.ones(640 * 2**18, device="cuda")
doubled = data * 2
show("at the peak")
print("The sum is right:", doubled.sum().item() == 2 * data.numel())
del doubled
show("after it")
