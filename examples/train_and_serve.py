"""Training and inference take turns on a GPU that cannot hold both.

KEEL_ALLOCATOR=paged KEEL_ALLOC_CONF=limit:3G python examples/train_and_serve.py
"""

import torch

from torch_keel import memory

model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096, device="cuda") for _ in range(8)))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)  # Its state will take 1 GiB.
prompts = torch.randn(256, 4096, device="cuda")
with memory.tag("kv_cache"):
    kv_cache = torch.zeros(2**17, 4096, device="cuda")  # 2 GiB


def train() -> None:
    (model(prompts) - prompts).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()


@torch.no_grad()
def serve() -> None:
    kv_cache[: len(prompts)] = model(prompts)


def show(phase: str) -> None:
    tags = memory.stats()["tags"]
    states = ", ".join(f"{name} {tags[name]['state']}" for name in ("training", "kv_cache"))
    print(f"{phase}: {torch.cuda.memory_reserved() >> 20} MiB on the GPU ({states})")


for _ in range(2):
    memory.sleep("kv_cache", keep=False)  # Its contents are not needed again.
    with memory.tag("training"):
        memory.wake("training")
        train()
    show("train")

    memory.sleep("training")  # The optimizer's state is saved on the host.
    memory.wake("kv_cache")
    serve()
    show("serve")
