"""Replaces one pass of a transform, and the nodes around it, by `keel::_generated_fft`."""

import contextlib
import math
import operator
from dataclasses import dataclass, field

import torch
from torch import fx

from torch_keel._compat import inductor
from torch_keel._compile import graph
from torch_keel._compile.codegen import consumers
from torch_keel._compile.codegen.block_pass import Pass, order_of_access
from torch_keel._compile.codegen.description import Description
from torch_keel._compile.codegen.function import Arguments, Element, Function, Pairs, TooLargeError
from torch_keel._compile.codegen.indices import Bound, Indices, coordinates
from torch_keel._compile.codegen.pruning import is_pruned
from torch_keel._compile.graph import emit, value
from torch_keel._compile.operators import with_dim_order
from torch_keel._compile.sizes import are_static, as_argument, as_expression, can_compute, is_one
from torch_keel._compile.transforms import TRANSFORM, Kind, Transform

_MAX_TENSORS, _MAX_SIZES = 10, 16
"""As in ops/generated/params.cuh."""
_MAX_LOADED_TENSORS = 7
_MAX_COST = 100
"""Instructions for each value in one function. Past that, a pass over memory is cheaper."""
_ALIGNED_VALUES = 8
_CACHED_BYTES = 8 * 2**20


def element_of(transform: Transform, node: fx.Node) -> Element:
    """A thread's element of the transform's source or result."""
    indices = coordinates(value(node).dim())
    bounds = (Bound.of(indices[dim], 0, value(node).size(dim)) for dim in transform.dims)
    return Element(node, indices, frozenset(bounds))


@dataclass
class Kernel:
    """Built from its start, by one call each of `load`, perhaps `spectral`, and `store`."""

    transforms: list[Transform]
    constrained: set[fx.Node]
    """The nodes that must keep their traced layout."""
    arguments: Arguments = field(default_factory=Arguments)
    input_order: list[int] = field(default_factory=list)
    relaid: set[fx.Node] = field(default_factory=set)
    """Operands that are to be stored in that order."""
    stored: dict[fx.Node, Indices] = field(default_factory=dict)
    bodies: list[list[str]] = field(default_factory=lambda: [[], [], []])
    fused: set[fx.Node] = field(default_factory=set)

    def load(self, inlined: list[fx.Node], producers: list[fx.Node]) -> None:
        """Inductor computes the other producers, and stores them in the order that they read."""
        first, origins = self.transforms[0], Arguments()
        with contextlib.suppress(TooLargeError):  # The reads up to then show the order too.
            Function(origins, producers).evaluate(element_of(first, first.source))
        self.input_order = order_of_access(origins.operands, value(first.source).dim())
        function = Function(self.arguments, inlined, self._pairs(0))
        result = function.masked(element_of(first, first.source), self._complex_dtype())
        self.relaid = {
            n
            for n in self.arguments.operands
            if n in producers and n not in self.constrained and not graph.is_view(n)
        }
        self._finish(0, function, [f"return {result};"], inlined)
        if len(self.arguments.operands) > _MAX_LOADED_TENSORS:
            raise TooLargeError

    def spectral(self, chain: consumers.Chain) -> None:
        second = self.transforms[1]
        region = chain.leading_to(second.source)
        function = chain.function(self.arguments, region)
        stored = consumers.results(region, self.constrained, consumer=second.result)
        lines = [
            f"{function.write(each)}.commit();" for node in stored for each in chain.elements(node)
        ]
        result = function.masked(chain.elements(second.source)[0], self._complex_dtype())
        self._finish(1, function, [*lines, f"return {result};"], region[1:])

    def store(self, chain: consumers.Chain, region: list[fx.Node]) -> None:
        function = chain.function(self.arguments, region, self._pairs(2))
        elements = [
            each
            for node in consumers.results(region, self.constrained)
            for each in chain.elements(node)
        ]
        self.stored = {element.node: element.indices for element in elements}
        writes = ", ".join(map(function.write, elements))
        self._finish(2, function, [f"then({writes});"], region[1:])

    def _pairs(self, function: int) -> Pairs | None:
        first, last = self.transforms[0], self.transforms[-1]
        is_mirrored = (first.kind, last.kind) == (Kind.R2C_TWOSIDED, Kind.C2R_TWOSIDED)
        has_pairs = (first.kind == Kind.R2C, False, last.kind == Kind.C2R)[function]
        pairs = Pairs(first.dims[-1], as_expression(first.lengths[-1]))
        return pairs if has_pairs or (is_mirrored and function != 1) else None

    def _complex_dtype(self) -> torch.dtype:
        return value(self.transforms[0].result).dtype.to_complex()

    def _finish(
        self, number: int, function: Function, last: list[str], fused: list[fx.Node]
    ) -> None:
        self.bodies[number] = [*function.lines, *last]
        self.fused.update(node for node in fused if not graph.is_view(node))
        count = len(self.arguments.operands) + len(self.arguments.results)
        has_room = count <= _MAX_TENSORS and len(self.arguments.sizes) <= _MAX_SIZES
        if not has_room or function.cost > _MAX_COST:
            raise TooLargeError

    def _in_input_order(self, indices: Indices) -> list[int]:
        ranks = [list(map(self.input_order.index, index.dims)) for index in indices]
        return sorted(range(len(ranks)), key=lambda d: (min(ranks[d], default=math.inf), -d))

    def _layout(self, node: fx.Node) -> list[int]:
        """A result's dimensions from the innermost. They stay as they were traced, unless that
        takes a transposition which nothing needs. A few modes do not decide for a whole signal.
        """
        indices = self.arguments.results[node]
        innermost = order_of_access({node: indices}, len(self.input_order))[0]
        first = self.transforms[0]
        is_from_few = first.kind == Kind.C2R and innermost in first.dims and is_pruned(first)
        if node in self.constrained or innermost == self.input_order[0] or is_from_few:
            return graph.dim_order(node)[::-1]
        return self._in_input_order(indices)

    def _laid_out(self, operand: fx.Node) -> fx.Node:
        """The kernel takes any layout, but its threads are arranged for one."""
        if operand in self.relaid:
            order = self._in_input_order(self.arguments.operands[operand])[::-1]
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
            i for n, i in self.arguments.operands.items() if graph.size_in_bytes(n) > _CACHED_BYTES
        )
        return {dim for indices in large for dim in dims.difference(*(i.dims for i in indices))}

    def as_pass(self) -> Pass:
        largest = max(self.stored, key=graph.size_in_bytes)
        written = [dim for dim in self._layout(largest) if not is_one(value(largest).size(dim))]
        dims = (each for dim in written for each in self.stored[largest][dim].dims)
        output_order = list(dict.fromkeys((*dims, *self.input_order)))
        return Pass(self.transforms, self.input_order, output_order, self._shared_dims())

    def has_its_sizes(self) -> bool:
        nodes = (self.transforms[0].source, *self.arguments.results)
        sizes = [size for node in nodes for size in value(node).shape]
        return can_compute(nodes[0].graph, [*sizes, *self.arguments.sizes])

    def _strides(self, node: fx.Node) -> list[int]:
        """Between two passes, each long row starts a sector."""
        sizes = value(node).shape
        pads = node not in self.constrained and all(u.target == TRANSFORM for u in node.users)
        strides, stride = [1] * len(sizes), 1
        for dim in self._layout(node):
            strides[dim], size = stride, sizes[dim]
            if pads and is_one(stride) and inductor.example_size(size) >= 4 * _ALIGNED_VALUES:
                size = (size + _ALIGNED_VALUES - 1) // _ALIGNED_VALUES * _ALIGNED_VALUES
            stride = stride * size
        return strides

    def _description(self) -> Description:
        described, results = self.as_pass().description(), self.arguments.results
        tensors = map(value, (*self.arguments.operands, *results))
        described.add("arguments", *self.arguments.sizes)
        described.add("static_strides", all(are_static((*t.shape, *t.stride())) for t in tensors))
        for node in results:
            described.add("result", value(node).dtype)
            described.add("sizes", *value(node).shape)
            described.add("strides", *self._strides(node))
        return described

    def emit(self) -> None:
        whole, described = self.as_pass(), self._description()
        fx_graph, results = self.transforms[0].result.graph, list(self.arguments.results)
        bodies = (whole.body(x, self._pairs(i)) if x else "" for i, x in enumerate(self.bodies))
        with fx_graph.inserting_before(self.transforms[-1].result):
            call = emit(
                fx_graph, torch.ops.keel._generated_fft.default,
                list(map(self._laid_out, self.arguments.operands)), described.text(), *bodies,
                [as_argument(fx_graph, size) for size in described.sizes],
            )  # fmt: skip
            items = [emit(fx_graph, operator.getitem, call, i) for i in range(len(results))]
        for node, item in zip(results, items, strict=True):
            graph.replace(node, item)
        # An operand of the store may come later in the graph than the transform did.
        inductor.sort_topologically(fx_graph)
        fx_graph.eliminate_dead_code()
