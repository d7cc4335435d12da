"""Runs an operator on DTensors, with each rank doing its own part of the batch."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from torch_keel import _compat
from torch_keel.distributed._shards import Layout, as_dtensor, local_part, mesh_of, order_of


def transformed_dims(
    count: int, shape: Sequence[int] | None, dims: Sequence[int] | int | None
) -> list[int]:
    """What a transform's `s` and `dim` choose of `count` dimensions, counting from 0."""
    if dims is None:
        return list(range(count - (count if shape is None else len(shape)), count))
    chosen = dims if isinstance(dims, Sequence) else [dims]
    return [dim + count if dim < 0 else dim for dim in chosen]


@dataclass(frozen=True)
class _Batch:
    """The dimensions of a call that its result has too, and that can be done in parts."""

    sizes: Mapping[int, int]
    # For each argument that has a batch: what makes one of its dimensions one of the result's.
    offsets: Mapping[str, int]

    @staticmethod
    def of(name: str, given: Mapping[str, Any]) -> "_Batch":
        input = given["self"]
        if "dim" in given:
            dims = transformed_dims(input.ndim, given.get("s"), given["dim"])
            return _Batch({d: n for d, n in enumerate(input.shape) if d not in dims}, {"self": 0})
        if name == "spectral_conv":
            return _Batch({0: input.size(0)}, {"self": 0})
        # How many of the last dimensions it works along.
        last = 2 if name == "istft" else given.get("ndim", 1)
        leading = {key: given[key].shape[:-last] for key in ("self", "kernel") if key in given}
        shape = torch.broadcast_shapes(*leading.values())
        offsets = {key: len(shape) - len(sizes) for key, sizes in leading.items()}
        return _Batch(dict(enumerate(shape)), offsets)

    def has(self, key: str, tensor: Tensor, dim: int) -> bool:
        """Whether an argument has the whole of the result's `dim`, and is not broadcast to it."""
        own = dim - self.offsets[key] if key in self.offsets else -1
        return own >= 0 and dim in self.sizes and tensor.shape[own] == self.sizes[dim]

    def placement(self, tensors: Mapping[str, DTensor], mesh_dim: int) -> Placement:
        """That of the result, which follows the first argument that is sharded on the batch."""
        for key, offset in self.offsets.items():
            own = tensors[key].placements[mesh_dim]
            if type(own) is Shard and self.has(key, tensors[key], own.dim + offset):
                return Shard(own.dim + offset)
        return Replicate()

    def part(self, key: str, tensor: DTensor, result: Sequence[Placement]) -> Tensor:
        """What this rank needs of an argument."""
        wanted: list[Placement] = []
        gradient_placements: list[Placement] = []
        for placement in result:
            if isinstance(placement, Shard) and self.has(key, tensor, placement.dim):
                wanted.append(Shard(placement.dim - self.offsets[key]))
                gradient_placements.append(wanted[-1])
            else:
                wanted.append(Replicate())
                gradient_placements.append(Partial() if placement.is_shard() else Replicate())
        return local_part(tensor, wanted, gradient_placements)


def _on_mesh(name: str, key: str, tensor: Tensor, mesh: DeviceMesh) -> DTensor:
    if isinstance(tensor, DTensor):
        if tensor.device_mesh != mesh:
            raise ValueError(f"{name}: {key} is on {tensor.device_mesh}, and not on {mesh}.")
        return tensor
    if tensor.requires_grad and torch.is_grad_enabled():
        raise TypeError(
            f"{name}: {key} is a plain tensor that needs a gradient, of which each rank would "
            "get only its own part. Make it a DTensor, with distribute_tensor."
        )
    if tensor.device.type != mesh.device_type:
        raise ValueError(f"{name}: {key} is on {tensor.device}, but the mesh is {mesh}.")
    return DTensor.from_local(tensor, mesh)


def _warn_if_gathering(name: str, input: DTensor, batch: _Batch) -> None:
    for placement in input.placements:
        if isinstance(placement, Shard) and (
            placement.dim + batch.offsets["self"] not in batch.sizes
        ):
            warnings.warn(
                f"{name} works along dimension {placement.dim}, which is sharded, so every rank "
                "gathers it. Shard a batch dimension, or use torch_keel.distributed.",
                stacklevel=1,
            )


def _as_meta(tensor: Tensor) -> Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _needed_by_the_gradient(name: str, tensors: Mapping[str, DTensor]) -> list[DTensor]:
    """All operators but one are linear in their input, which then serves only others' gradients."""
    others = [tensor for key, tensor in tensors.items() if key != "self"]
    if name == "spectrogram" or any(tensor.requires_grad for tensor in others):
        return list(tensors.values())
    return others


def run_on_shards(
    operator: Any,  # noqa: ANN401
    arguments: Sequence[object],
    options: Mapping[str, object],
) -> DTensor:
    """The result of a public operator, of whose arguments at least one is a DTensor."""
    name = _compat.operator_name(operator).removeprefix("keel::")
    defaults = _compat.argument_defaults(operator)
    given = defaults | dict(zip(defaults, arguments, strict=False)) | dict(options)
    if "out" in given:
        raise TypeError(f"{name}: out= cannot be used with DTensors. Take the result instead.")

    mesh = next(mesh_of(value) for value in given.values() if isinstance(value, DTensor))
    tensors = {k: _on_mesh(name, k, v, mesh) for k, v in given.items() if isinstance(v, Tensor)}
    whole = operator(**given | {key: _as_meta(tensor) for key, tensor in tensors.items()})
    batch = _Batch.of(name, given)
    _warn_if_gathering(name, tensors["self"], batch)
    placements = [batch.placement(tensors, mesh_dim) for mesh_dim in range(mesh.ndim)]
    parts = {key: batch.part(key, tensor, placements) for key, tensor in tensors.items()}
    layout = Layout(mesh, placements, whole.shape, order_of(whole))
    return as_dtensor(operator(**given | parts), layout, _needed_by_the_gradient(name, tensors))
