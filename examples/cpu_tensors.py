"""Large CPU temporaries, which PyTorch would get anew from the system each time. It needs no GPU.

KEEL_ALLOC_CONF=cpu:true python examples/cpu_tensors.py
"""

import time

import torch

import torch_keel

data = torch.rand(4096, 4096)
start = time.perf_counter()
for _ in range(20):
    data = (data * 0.5 + 1).sqrt()
print(f"20 steps took {time.perf_counter() - start:.2f} s.")

pool = torch_keel.memory.stats()["cpu"]
print(f"Keel served {pool['allocations']} tensors from {pool['system_allocations']} buffers.")
