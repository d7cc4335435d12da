"""Patterns of allocation that strain an allocator. Each pauses after every step.

Only `training_steps` runs kernels. The others load no code, so all they take is the allocator's.
"""

import random
from collections.abc import Iterator

import torch
from torch import Tensor, nn

KIB, MIB = 2**10, 2**20


def block(size: int) -> Tensor:
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def long_lived() -> Iterator[None]:
    """400 tensors of 1 to 10 MiB, each made between two large temporaries, and kept."""
    sizes, kept = random.Random(0), []
    for _ in range(400):
        before = block(sizes.randint(32 * MIB, 256 * MIB))
        kept.append(block(sizes.randint(MIB, 10 * MIB)))
        after = block(sizes.randint(32 * MIB, 256 * MIB))
        yield
        del before, after


def growing_tensor() -> Iterator[None]:
    """One tensor that is replaced by a longer one 500 times, as `torch.cat` does it."""
    cache = block(1500 * KIB)
    for _ in range(500):
        cache = block(len(cache) + 1500 * KIB)
        yield


def growing_kv_cache() -> Iterator[None]:
    """The keys and values of 24 layers, growing a token at a time from 256 tokens to 768."""
    token = 32 * KIB
    caches = [block(256 * token) for _ in range(2 * 24)]
    for _ in range(512):
        for index in range(len(caches)):
            new = block(token)
            caches[index] = block(len(caches[index]) + len(new))
        yield


def varying_requests() -> Iterator[None]:
    """The activations of a four-layer transformer, for any batch to 64 and any length to 512."""
    shapes = random.Random(0)
    while True:
        batch, length = shapes.randint(1, 64), shapes.randint(16, 512)
        size = batch * length * 1024 * 2
        hidden = block(size)
        for _ in range(4):
            for temporaries in ((3 * size, batch * 16 * length**2 * 2), (4 * size, 4 * size)):
                live = [hidden, *map(block, temporaries)]
                hidden = block(size)
                del live
        del hidden
        yield


def training_steps() -> Iterator[None]:
    """One step of a small transformer under AdamW, again and again."""
    torch.manual_seed(0)
    layers = (nn.TransformerEncoderLayer(512, 8, batch_first=True) for _ in range(4))
    model = nn.Sequential(*layers).to("cuda")
    optimizer = torch.optim.AdamW(model.parameters())
    while True:
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(torch.randn(32, 384, 512, device="cuda")).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        yield
