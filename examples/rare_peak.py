"""Plain PyTorch training, in which one batch is three times as long as the others.

KEEL_ALLOCATOR=paged KEEL_ALLOC_CONF=limit:2G,spill:2G python examples/rare_peak.py
"""

import time

import torch
from torch import nn

model = nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)).cuda()
optimizer = torch.optim.AdamW(model.parameters())

for tokens in (15_000, 15_000, 45_000, 15_000, 15_000):
    torch.cuda.reset_peak_memory_stats()
    start = time.perf_counter()
    model(torch.randn(tokens, 1024, device="cuda")).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    torch.cuda.synchronize()
    milliseconds = 1000 * (time.perf_counter() - start)
    peak = torch.cuda.max_memory_allocated() >> 20
    print(f"{tokens} tokens: peak {peak} MiB, {milliseconds:.0f} ms")
