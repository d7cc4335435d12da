"""Trains under DDP and under FSDP2, and prints the losses. It knows nothing of Keel."""

import argparse
import contextlib
import itertools
import json
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

STEPS = 30


def under_ddp(model, device):
    return nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)


def under_fsdp(model, device):
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    for module in (*model[::2], model):
        fully_shard(module, mesh=mesh)
    return model


class RegisteredPool:
    """NCCL has an allocator of its own only on GPUs with multicast."""

    def __init__(self, device):
        self.backend = dist.group.WORLD._get_backend(device)
        has_own = self.backend.supports_tensor_alloc(device)
        self.pool = torch.cuda.MemPool(self.backend.mem_allocator if has_own else None)

    @contextlib.contextmanager
    def in_use(self):
        with torch.cuda.use_mem_pool(self.pool):
            yield
        self.backend.register_mem_pool(self.pool)

    def deregister(self):
        self.backend.deregister_mem_pool(self.pool)


def losses_of(wrap, device, registers):
    """If it `registers`, the weights and DDP's buckets are in a registered pool."""
    torch.manual_seed(0)
    widths = 64, 1024, 512, 8
    layers = [m for pair in itertools.pairwise(widths) for m in (nn.Linear(*pair), nn.GELU())]

    def take_step(step):
        batch = torch.randn(64 + 97 * (step % 5), widths[0]).to(device)
        loss = (model(batch) - batch[:, : widths[-1]]).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        total = loss.detach().clone()
        dist.all_reduce(total)
        return total.item()

    pool = RegisteredPool(device) if registers else None
    with pool.in_use() if pool else contextlib.nullcontext():
        model = wrap(nn.Sequential(*layers[:-1]).to(device), device)
        optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
        torch.manual_seed(1 + dist.get_rank())
        losses = [take_step(0), take_step(1)]  # DDP makes its buckets anew in the second.
    losses += map(take_step, range(2, STEPS))
    if pool:
        pool.deregister()
    return losses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", required=True)
    parser.add_argument("--device", required=True, type=torch.device)
    parser.add_argument("--registered-pool", action="store_true", help="train in one too")
    options = parser.parse_args()
    device = options.device
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)
    dist.init_process_group(
        options.backend, device_id=device if options.backend == "nccl" else None
    )

    report = {"has_keel": "torch_keel" in sys.modules}
    for wrap in (under_ddp, under_fsdp):
        report[wrap.__name__] = losses_of(wrap, device, registers=False)
        if options.registered_pool:
            report[f"{wrap.__name__} in a pool"] = losses_of(wrap, device, registers=True)
    if device.type == "cuda":
        assert torch.cuda.get_allocator_backend() == ("keel" if report["has_keel"] else "native")
        gpus = range(torch.cuda.device_count())
        assert [gpu for gpu in gpus if torch._C._cuda_hasPrimaryContext(gpu)] == [device.index]
    if dist.get_rank() == 0:
        print(json.dumps(report))


if __name__ == "__main__":
    main()
    # Gloo's threads abort the process if they free a tensor as Python exits. A barrier keeps
    # alive the tensors that they still hold, so it stays in a global.
    if barrier := dist.barrier(async_op=True):
        barrier.wait()
    dist.destroy_process_group()
