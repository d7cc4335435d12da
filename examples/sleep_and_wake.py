"""A server lends its GPU to another job, and then carries on with the graph that it had.

KEEL_ALLOCATOR=paged python examples/sleep_and_wake.py
"""

import sys

import torch

from torch_keel import memory

if not torch.cuda.is_available():
    sys.exit("This example needs a GPU.")


def show(moment: str) -> None:
    tags = memory.stats()["tags"]
    states = ", ".join(f"{name} {tags[name]['state']}" for name in ("weights", "kv_cache"))
    print(f"{moment:10}{torch.cuda.memory_reserved() >> 20:6} MiB on the GPU: {states}")


torch.set_grad_enabled(False)
with memory.tag("weights"):
    model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096, device="cuda") for _ in range(8)))
with memory.tag("kv_cache"):
    cache = torch.zeros(2**16, 4096, device="cuda")

request = torch.randn(8, 4096, device="cuda")
model(request)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    cache[:8] += model(request)
graph.replay()
answer = cache[:8].cpu()
show("serving")

memory.sleep("kv_cache", keep=False)
memory.sleep()  # Everything else is saved on the host.
show("asleep")

memory.wake()
show("awake")
graph.replay()
print("The graph gives the same answer:", torch.equal(cache[:8].cpu(), answer))
