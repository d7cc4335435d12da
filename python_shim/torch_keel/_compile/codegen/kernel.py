"""Replaces one pass of a transform, and the nodes around it, by `keel::_generated_fft`."""

import math
import operator
from collections.abc import Collection
from dataclasses import dataclass, field

import torch
from torch import fx

from torch_keel._compat import inductor
from torch_keel._compile import graph
from torch_keel._compile.codegen import regions
from torch_keel._compile.codegen.function import Element, Function, Tensors
from torch_keel._compile.codegen.indices import Bound, Indices, coordinates
from torch_keel._compile.graph import aten, emit, value
from torch_keel._compile.operators import with_dim_order
from torch_keel._compile.transforms import TRANSFORM, Kind, Transform

_MAX_TENSORS = 10
"""As in ops/generated/params.cuh."""
_MAX_LOADED_TENSORS = 7
_MAX_COST = 100
"""Instructions for each value in one function. Past that, a pass over memory is cheaper."""
_ALIGNED_VALUES = 8
_CACHED_BYTES = 8 * 2**20
_BATCH = 2
"""`Innermost::batch` of ops/fft/pass_shape.h. The axes are 0 and 1."""


def element_of(transform: Transform, node: fx.Node) -> Element:
    """A thread's element of the transform's source or result."""
    indices = coordinates(value(node).dim())
    bounds = (Bound(indices[dim], 0, value(node).size(dim)) for dim in transform.dims)
    return Element(node, indices, frozenset(bounds))


def _order_of_access(accesses: dict[fx.Node, Indices], rank: int) -> list[int]:
    """The transform's dimensions, from the innermost in the largest of the tensors."""
    by_size = sorted(accesses, key=regions.size_in_bytes, reverse=True)
    dims = [
        each
        for node in by_size
        for dim in reversed(graph.dim_order(node))
        if inductor.example_size(value(node).stride(dim))
        and not graph.is_one(value(node).size(dim))
        for each in accesses[node][dim].dims
    ]
    return list(dict.fromkeys([*dims, *reversed(range(rank))]))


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
        orders = (_order_of_access({node: coordinates(rank)}, rank) for node in (first, last))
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
        dims = [d for d in order if d not in first.dims and not graph.is_one(first.input_size(d))]
        return sorted(dims, key=lambda dim: (dim != order[0], dim not in self.shared_dims))

    def arguments(self, batch: object) -> tuple[object, ...]:
        """Those that `_why_not_generated` and `_generated_fft` have in common."""
        first, axes = self.transforms[0], self.axes()
        fields = [(t.kind, t.inverse, t.scaling, t.swapped_weights) for t in self.transforms]
        innermost = self.input_order[0], self.output_order[0]
        return (
            [int(each) for transform in fields for each in transform],
            [first.length(dim) for dim in axes],
            batch,
            value(first.result).dtype.to_real(),
            [axes.index(dim) if dim in axes else _BATCH for dim in innermost],
        )

    def why_not_generated(self) -> str:
        first = self.transforms[0]
        batch = [inductor.example_size(first.input_size(dim)) for dim in self.batch_dims()]
        with inductor.real_tensors():
            device = value(first.source).device
            return str(torch.ops.keel._why_not_generated(device, *self.arguments(batch)))

    def body(self, lines: list[str], real_dim: int | None) -> str:
        """With the definitions of the coordinates."""
        places = {dim: f"at.batch[{i}]" for i, dim in enumerate(self.batch_dims())}
        places |= {dim: f"at.axis[{i}]" for i, dim in enumerate(self.axes())}
        names = [] if real_dim is None else [f"even = {places[real_dim]}"]
        places |= {} if real_dim is None else {real_dim: "even + at.odd"}
        names += (f"i{dim} = {places.get(dim, 0)}" for dim in range(len(self.input_order)))
        return "\n".join(f"    {line}" for line in (f"const int {', '.join(names)};", *lines))


class TooLargeError(Exception):
    """The kernel would have too many tensors, or too much arithmetic."""


@dataclass
class Kernel:
    """Built from its start, by one call each of `load`, perhaps `spectral`, and `store`."""

    transforms: list[Transform]
    constrained: set[fx.Node]
    """The nodes that must keep their traced layout."""
    tensors: Tensors = field(default_factory=Tensors)
    input_order: list[int] = field(default_factory=list)
    relaid: set[fx.Node] = field(default_factory=set)
    """Operands that are to be stored in that order."""
    stored: dict[fx.Node, Indices] = field(default_factory=dict)
    bodies: list[list[str]] = field(default_factory=lambda: [[], [], []])
    fused: set[fx.Node] = field(default_factory=set)

    def load(self, inlined: list[fx.Node], producers: list[fx.Node]) -> None:
        """Inductor computes the other producers, and stores them in the order that they read."""
        first, origins = self.transforms[0], Tensors()
        Function(origins, producers).evaluate(element_of(first, first.source))
        self.input_order = _order_of_access(origins.operands, value(first.source).dim())
        function = Function(self.tensors, inlined, self._real_dim(0))
        result = function.masked(element_of(first, first.source), self._complex_dtype())
        self.relaid = {
            n
            for n in self.tensors.operands
            if n in producers and n not in self.constrained and not graph.is_view(n)
        }
        self._finish(0, function, [f"return {result};"], inlined)
        if len(self.tensors.operands) > _MAX_LOADED_TENSORS:
            raise TooLargeError

    def spectral(self, chain: regions.Chain) -> None:
        second = self.transforms[1]
        region = chain.leading_to(second.source)
        function = chain.function(self.tensors, region)
        stored = regions.results(region, self.constrained, consumer=second.result)
        lines = [f"{function.write(chain.elements[node])}.commit();" for node in stored]
        result = function.masked(chain.elements[second.source], self._complex_dtype())
        self._finish(1, function, [*lines, f"return {result};"], region[1:])

    def store(self, chain: regions.Chain, region: list[fx.Node]) -> None:
        function = chain.function(self.tensors, region, self._real_dim(2))
        elements = [chain.elements[node] for node in regions.results(region, self.constrained)]
        self.stored = {element.node: element.indices for element in elements}
        writes = ", ".join(map(function.write, elements))
        self._finish(2, function, [f"then({writes});"], region[1:])

    def _real_dim(self, function: int) -> int | None:
        """The dimension along which the load or the store may be called for pairs of values."""
        first, last = self.transforms[0], self.transforms[-1]
        is_mirrored = (first.kind, last.kind) == (Kind.R2C_TWOSIDED, Kind.C2R_TWOSIDED)
        has_pairs = (first.kind == Kind.R2C, False, last.kind == Kind.C2R)[function]
        return first.dims[-1] if has_pairs or (is_mirrored and function != 1) else None

    def _complex_dtype(self) -> torch.dtype:
        return value(self.transforms[0].result).dtype.to_complex()

    def _finish(
        self, number: int, function: Function, last: list[str], fused: list[fx.Node]
    ) -> None:
        self.bodies[number] = [*function.lines, *last]
        self.fused.update(node for node in fused if not graph.is_view(node))
        count = len(self.tensors.operands) + len(self.tensors.results)
        if count > _MAX_TENSORS or function.cost > _MAX_COST:
            raise TooLargeError

    def _in_input_order(self, indices: Indices) -> list[int]:
        ranks = [list(map(self.input_order.index, index.dims)) for index in indices]
        return sorted(range(len(ranks)), key=lambda d: (min(ranks[d], default=math.inf), -d))

    def _layout(self, node: fx.Node) -> list[int]:
        """A result's dimensions from the innermost. If it is free to, it follows the input."""
        if node in self.constrained:
            return graph.dim_order(node)[::-1]
        return self._in_input_order(self.tensors.results[node])

    def _laid_out(self, operand: fx.Node) -> fx.Node:
        """The kernel takes any layout, but its threads are arranged for one."""
        if operand in self.relaid:
            order = self._in_input_order(self.tensors.operands[operand])[::-1]
            return emit(operand.graph, with_dim_order, operand, order)
        is_free = inductor.generates_code_for(operand) and not graph.is_view(operand)
        return (
            graph.with_layout_of(operand, operand)
            if is_free and not graph.is_complex(operand) and graph.is_dense(operand)
            else operand
        )

    def _shared_dims(self) -> set[int]:
        """Those along which an operand that L2 would not keep is broadcast."""
        dims = set(range(len(self.input_order)))
        large = (
            i for n, i in self.tensors.operands.items() if regions.size_in_bytes(n) > _CACHED_BYTES
        )
        return {dim for indices in large for dim in dims.difference(*(i.dims for i in indices))}

    def as_pass(self) -> Pass:
        largest = max(self.stored, key=regions.size_in_bytes)
        written = [
            dim for dim in self._layout(largest) if not graph.is_one(value(largest).size(dim))
        ]
        dims = (each for dim in written for each in self.stored[largest][dim].dims)
        output_order = list(dict.fromkeys((*dims, *self.input_order)))
        return Pass(self.transforms, self.input_order, output_order, self._shared_dims())

    def has_its_sizes(self) -> bool:
        """Whether each dynamic size that it needs is a size of one of its operands."""
        nodes = (self.transforms[0].source, *self.tensors.results)
        sizes = [size for node in nodes for size in value(node).shape]
        return bool(self.tensors.operands) and all(
            isinstance(size, int) or self._find_size(size) for size in sizes
        )

    def _find_size(self, size: torch.SymInt) -> tuple[fx.Node, int] | None:
        found = (
            (node, dim)
            for node in self.tensors.operands
            for dim, own in enumerate(value(node).shape)
            if graph.same_size(own, size)
        )
        return next(found, None)

    def _size(self, size: int | torch.SymInt) -> int | fx.Node:
        if isinstance(size, int) or (found := self._find_size(size)) is None:
            return int(size)
        return emit(found[0].graph, aten.sym_size.int, *found)

    def _strides(self, node: fx.Node, sizes: list[int | fx.Node]) -> list[int | fx.Node]:
        """Between two passes, each long row starts a sector."""
        pads = node not in self.constrained and all(u.target == TRANSFORM for u in node.users)
        strides: list[int | fx.Node] = [1] * len(sizes)
        stride: int | fx.Node = 1
        for dim in self._layout(node):
            strides[dim], size = stride, sizes[dim]
            if not (isinstance(stride, int) and isinstance(size, int)):
                stride = emit(node.graph, operator.mul, stride, size)
            elif pads and stride == 1 and size >= 4 * _ALIGNED_VALUES:
                stride = size + -size % _ALIGNED_VALUES
            else:
                stride *= size
        return strides

    def emit(self) -> None:
        first, whole = self.transforms[0], self.as_pass()
        fx_graph, inputs = first.result.graph, list(self.tensors.operands)
        results = list(self.tensors.results)
        layouts = [(*value(node).shape, *value(node).stride()) for node in (*inputs, *results)]
        with fx_graph.inserting_before(self.transforms[-1].result):
            batch = [self._size(first.input_size(dim)) for dim in whole.batch_dims()]
            sizes = [list(map(self._size, value(node).shape)) for node in results]
            call = emit(
                fx_graph, torch.ops.keel._generated_fft.default, list(map(self._laid_out, inputs)),
                [whole.body(x, self._real_dim(i)) if x else "" for i, x in enumerate(self.bodies)],
                *whole.arguments(batch),
                all(isinstance(number, int) for layout in layouts for number in layout),
                [size for each in sizes for size in each],
                [x for pair in zip(results, sizes, strict=True) for x in self._strides(*pair)],
                list(map(len, sizes)),
                [str(value(node).dtype).removeprefix("torch.") for node in results],
            )  # fmt: skip
            items = [emit(fx_graph, operator.getitem, call, i) for i in range(len(results))]
        for node, item in zip(results, items, strict=True):
            graph.replace(node, item)
        # An operand of the store may come later in the graph than the transform did.
        inductor.sort_topologically(fx_graph)
        fx_graph.eliminate_dead_code()
