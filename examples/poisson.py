"""Solves Poisson's equation in a periodic box that is spread over several ranks.

torchrun --nproc-per-node 8 examples/poisson.py --points 2048
torchrun --nproc-per-node 2 examples/poisson.py --cpu
"""

import argparse
import math
from typing import cast

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard, distribute_tensor

from torch_keel import distributed, fft


def along(dim: int, values: Tensor, mesh: DeviceMesh, field: Placement) -> DTensor:
    """One axis of a volume, to be broadcast with a field of that placement."""
    shape = [-1 if each == dim else 1 for each in range(3)]
    placement = field if field.is_shard(dim) else Replicate()
    return distribute_tensor(values.view(shape), mesh, [placement], src_data_rank=None)


def solve(source: DTensor) -> Tensor:
    """The field of mean zero whose Laplacian is `source`, in a box with sides of 2 pi."""
    points = source.shape[0]
    spectrum = distributed.rfftn(source)  # It comes back sharded on dimension 1.
    numbers = fft.fftfreq(points, 1 / points), fft.rfftfreq(points, 1 / points)
    kx, ky, kz = (
        along(dim, numbers[dim == 2], source.device_mesh, spectrum.placements[0])
        for dim in range(3)
    )
    return distributed.irfftn(spectrum / -(kx**2 + ky**2 + kz**2).clamp(min=1), s=source.shape)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=128, help="along each side")
    parser.add_argument("--cpu", action="store_true")
    options = parser.parse_args()
    dist.init_process_group("gloo" if options.cpu else "nccl")
    mesh = init_device_mesh("cpu" if options.cpu else "cuda", (dist.get_world_size(),))

    places = torch.arange(options.points) * (2 * math.pi / options.points)
    x, y, z = (along(dim, places, mesh, Shard(0)) for dim in range(3))
    source = cast(DTensor, x.sin() * (2 * y).cos() * (3 * z).sin())
    error = cast(DTensor, (-14 * solve(source) - source).abs().max()).full_tensor()
    if dist.get_rank() == 0:
        shard = " x ".join(map(str, source.to_local().shape))
        print(f"Each of {mesh.size()} ranks holds up to {shard}. The largest error is {error:.1e}")


if __name__ == "__main__":
    main()
    # Gloo's threads abort the process if they free a tensor as Python exits. A barrier keeps
    # alive the tensors that they still hold, so it stays in a global.
    if barrier := dist.barrier(async_op=True):
        barrier.wait()
    dist.destroy_process_group()
