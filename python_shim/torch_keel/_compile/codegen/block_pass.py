"""One launch's transforms, and how its threads are arranged over the dimensions."""

from collections.abc import Collection
from dataclasses import dataclass

import torch
from torch import fx

from torch_keel._compat import inductor
from torch_keel._compile import graph
from torch_keel._compile.codegen.description import Description
from torch_keel._compile.codegen.function import Pairs
from torch_keel._compile.codegen.indices import Indices, coordinates
from torch_keel._compile.graph import value
from torch_keel._compile.sizes import is_one
from torch_keel._compile.transforms import Kind, Scaling, Transform

_BATCH = 2
"""`Innermost::batch` of ops/fft/pass_shape.h. The axes are 0 and 1."""
_MANY = 2**20
"""A batch that repays compiling a kernel."""


def order_of_access(accesses: dict[fx.Node, Indices], rank: int) -> list[int]:
    """The transform's dimensions, from the innermost in the largest of the tensors."""
    by_size = sorted(accesses, key=graph.size_in_bytes, reverse=True)
    dims = [
        each
        for node in by_size
        for dim in reversed(graph.dim_order(node))
        if inductor.example_size(value(node).stride(dim)) and not is_one(value(node).size(dim))
        for each in accesses[node][dim].dims
    ]
    return list(dict.fromkeys([*dims, *reversed(range(rank))]))


def _describe(
    precision: torch.dtype,
    transforms: list[tuple[Kind, bool, Scaling, bool]],
    lengths: list[int],
    batch: list[int],
    innermost: list[int],
) -> Description:
    described = Description()
    described.add("precision", precision)
    described.add("transforms", *(each for transform in transforms for each in transform))
    described.add("lengths", *lengths)
    described.add("batch", *batch)
    described.add("innermost", *innermost)
    return described


def _why_not_generated(described: Description, device: torch.device) -> str:
    sizes = list(map(inductor.example_size, described.sizes.values()))
    with inductor.real_tensors():
        return str(torch.ops.keel._why_not_generated(device, described.text(), sizes))


def holds_real_lines(length: int, precision: torch.dtype, device: torch.device) -> bool:
    """Whether one block can take the real transform of that length, and then its inverse."""
    pair = [(Kind.R2C, False, Scaling.NONE, False), (Kind.C2R, True, Scaling.NONE, False)]
    return not _why_not_generated(_describe(precision, pair, [length], [_MANY], [0, 0]), device)


@dataclass
class Pass:
    """One transform along a line or a plane, or two along the same line."""

    transforms: list[Transform]
    input_order: list[int]
    """The dimensions, from the one along which neighbouring threads should read."""
    output_order: list[int]
    shared_dims: Collection[int] = ()
    """Transforms that differ only in these read the same values, and should run together."""

    @staticmethod
    def of(*transforms: Transform) -> "Pass":
        """As if its load and its store moved nothing."""
        first, last = transforms[0].source, transforms[-1].result
        rank = value(first).dim()
        orders = (order_of_access({node: coordinates(rank)}, rank) for node in (first, last))
        return Pass(list(transforms), next(orders), next(orders))

    def axes(self) -> list[int]:
        """Real values are read along the first, and written along the last."""
        first = self.transforms[0]
        if first.kind in (Kind.R2C, Kind.C2R):
            return first.dims[:: -1 if first.kind == Kind.R2C else 1]
        order = sorted(first.dims, key=self.input_order.index)
        return order[::-1] if first.kind == Kind.C2R_TWOSIDED else order

    def batch_dims(self) -> list[int]:
        first = self.transforms[0]
        order = self.output_order if self.input_order[0] in first.dims else self.input_order
        dims = [d for d in order if d not in first.dims and not is_one(first.input_size(d))]
        return sorted(dims, key=lambda dim: (dim != order[0], dim not in self.shared_dims))

    def description(self) -> Description:
        first, axes = self.transforms[0], self.axes()
        innermost = self.input_order[0], self.output_order[0]
        otherwise = _BATCH if self.batch_dims() else 0
        return _describe(
            value(first.result).dtype.to_real(),
            [(t.kind, t.inverse, t.scaling, t.swapped_weights) for t in self.transforms],
            list(map(first.length, axes)),
            list(map(first.input_size, self.batch_dims())),
            [axes.index(dim) if dim in axes else otherwise for dim in innermost],
        )

    def why_not_generated(self) -> str:
        """By the sizes of this call."""
        return _why_not_generated(self.description(), value(self.transforms[0].source).device)

    def body(self, lines: list[str], pairs: Pairs | None) -> str:
        """With the definitions of the coordinates."""
        places = {dim: f"at.batch[{i}]" for i, dim in enumerate(self.batch_dims())}
        places |= {dim: f"at.axis[{i}]" for i, dim in enumerate(self.axes())}
        names = [f"even = {places[pairs.dim]}"] if pairs else []
        places |= {pairs.dim: "even + at.odd"} if pairs else {}
        names += (f"i{dim} = {places.get(dim, 0)}" for dim in range(len(self.input_order)))
        return "\n".join(f"    {line}" for line in (f"const int {', '.join(names)};", *lines))
