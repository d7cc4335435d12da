"""Writes the body of one generated function: a load, a spectral function or a store."""

import functools
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import torch
from torch import fx

from torch_keel._compat import inductor
from torch_keel._compile import graph
from torch_keel._compile.codegen import movement, pointwise
from torch_keel._compile.codegen.indices import Bound, Index, Indices, broadcast, coordinates
from torch_keel._compile.codegen.pointwise import TYPES
from torch_keel._compile.graph import aten, value

MAX_RANK = 6
"""As in ops/generated/params.cuh."""

_MAX_EVALUATIONS = 400
"""Each shift of a value with two users doubles them."""

Mask = frozenset[Bound]


class NotComputableError(Exception):
    """A value would need an element of the transform's result that another thread has."""


class TooLargeError(Exception):
    """The kernel would have too many tensors, or too much arithmetic."""


@dataclass(frozen=True)
class Element:
    """An element of a node's value, which exists only within the mask."""

    node: fx.Node
    indices: Indices
    mask: Mask


def is_accessible(node: fx.Node) -> bool:
    """Whether a generated function can read it or write it."""
    return (
        graph.is_rewritable(node)
        and value(node).dtype in TYPES
        and value(node).dim() <= MAX_RANK
        and not value(node).is_neg()
        and inductor.example_size(value(node).numel()) < 2**31
    )


def operands(node: fx.Node) -> list[fx.Node] | None:
    """The tensors that a generated function would compute it from, or None if it cannot."""
    if node.op != "call_function" or not is_accessible(node):
        return None
    if formula := pointwise.formula(node):
        sources = [operand for operand, _ in formula.operands]
    elif node.target == aten.view_as_real.default:
        sources = [node.all_input_nodes[0]]
    elif node.target == aten.view_as_complex.default and operands(graph.base(node)) is not None:
        sources = [node.all_input_nodes[0]]  # Stored pairs are better read as complex values.
    elif pieces := movement.sources(node, coordinates(value(node).dim())):
        sources = [piece.source for piece in pieces]
    else:
        return None
    tensors = [source for source in sources if not pointwise.is_literal(source)]
    found = [each for each in tensors if isinstance(each, fx.Node) and is_accessible(each)]
    on_its_device = all(value(each).device == value(node).device for each in found)
    return list(dict.fromkeys(found)) if len(found) == len(tensors) and on_its_device else None


def cost(node: fx.Node) -> int:
    formula = pointwise.formula(node)
    return formula.cost if formula else 0 if graph.is_view(node) else 2


@dataclass
class Tensors:
    """Those of one kernel, with the first access to each."""

    operands: dict[fx.Node, Indices] = field(default_factory=dict)
    results: dict[fx.Node, Indices] = field(default_factory=dict)


class Function:
    """It computes the nodes in `inlined` as they are needed, and reads all others from memory.

    The kernel may call it for pairs of real values along `real_dim`.
    """

    def __init__(
        self, tensors: Tensors, inlined: Collection[fx.Node], real_dim: int | None = None
    ) -> None:
        self._tensors, self._inlined, self._real_dim = tensors, inlined, real_dim
        self._known: dict[tuple[fx.Node, Indices], list[tuple[Mask, str]]] = {}
        self._variables: dict[str, str] = {}
        self._given: fx.Node | None = None
        self.lines: list[str] = []
        self.cost = self._evaluations = 0

    def receive(self, element: Element) -> None:
        """Makes the function's parameter `value` that element."""
        self._given = element.node
        self.assume(element, "value" if graph.is_complex(element.node) else "value.re")

    def assume(self, element: Element, text: str) -> None:
        key = element.node, broadcast(element.indices, value(element.node).shape)
        self._known.setdefault(key, []).append((element.mask, text))

    def evaluate(self, element: Element) -> str:
        """A name for its value, which outside its mask may be anything."""
        node, mask = element.node, element.mask
        indices = broadcast(element.indices, value(node).shape)
        for known_mask, text in self._known.get((node, indices), ()):
            if known_mask <= mask:
                return text
        if node is self._given:
            raise NotComputableError
        if node in self._inlined:
            self.cost += cost(node)
            self._evaluations += 1
            if self._evaluations > _MAX_EVALUATIONS:
                raise TooLargeError
            text = pointwise.rounded(self._compute(node, indices, mask), value(node).dtype)
        else:
            self._tensors.operands.setdefault(node, indices)
            number = list(self._tensors.operands).index(node)
            text = _call(f"Operand{number}::read", *self._access(indices, mask))
        name = self._define(TYPES[value(node).dtype], text)
        self.assume(element, name)
        return name

    def write(self, element: Element) -> str:
        """The expression of a Write of that element."""
        self._tensors.results[element.node] = element.indices
        exists, *indices = self._access(element.indices, element.mask)
        function = f"Result{list(self._tensors.results).index(element.node)}::write"
        return _call(function, f"at.writes && {exists}", self.evaluate(element), *indices)

    def masked(self, element: Element, dtype: torch.dtype) -> str:
        """Its value as a complex dtype, and zero outside its mask."""
        text = pointwise.converted(self.evaluate(element), value(element.node).dtype, dtype)
        return f"{self.condition(element.mask)} ? {text} : Value{{}}"

    def _access(self, indices: Indices, mask: Mask) -> list[str]:
        """Its condition and its indices. Where a pair can be one access, they name its first."""
        dim = self._real_dim
        moving = [index for index in indices if dim in index.dims]
        if (
            dim is None
            or len(moving) != 1
            or not (moving[0].keeps_pairs(dim) and all(bound.keeps_pairs(dim) for bound in mask))
        ):
            return [self.condition(mask), *map(str, indices)]
        first = functools.partial(re.compile(rf"\bi{dim}\b").sub, "even")
        texts = (
            f"InPair{{{first(str(i))}, at.odd}}" if i is moving[0] else str(i) for i in indices
        )
        return [self.condition(first(str(bound)) for bound in mask), *texts]

    def condition(self, bounds: Iterable[Bound | str]) -> str:
        return (
            " && ".join(self._define("bool", text) for text in sorted(map(str, bounds))) or "true"
        )

    def _define(self, type_name: str, text: str) -> str:
        key = f"{type_name} {text}"
        if key not in self._variables:
            self._variables[key] = f"v{len(self._variables)}"
            self.lines.append(f"const {type_name} {self._variables[key]} = {text};")
        return self._variables[key]

    def _operand(
        self, source: pointwise.Operand, at: Indices, mask: Mask, dtype: torch.dtype
    ) -> str:
        if not isinstance(source, fx.Node):
            return pointwise.literal(source, dtype)
        text = self.evaluate(Element(source, at, mask))
        return pointwise.converted(text, value(source).dtype, dtype)

    def _compute(self, node: fx.Node, indices: Indices, mask: Mask) -> str:
        if formula := pointwise.formula(node):
            texts = (self._operand(each, indices, mask, dtype) for each, dtype in formula.operands)
            return formula.text.format(*texts)
        source, dtype = node.all_input_nodes[0], value(node).dtype
        if node.target == aten.view_as_real.default:
            pair = self.evaluate(Element(source, indices[:-1], mask))
            return f"{indices[-1]} == 0 ? {pair}.re : {pair}.im"
        if node.target == aten.view_as_complex.default:
            parts = (Element(source, (*indices, Index(offset=part)), mask) for part in (0, 1))
            return f"{TYPES[dtype]}{{{', '.join(map(self.evaluate, parts))}}}"
        # The last goes first, since what it computes under the widest mask can serve the others.
        pieces = (movement.sources(node, indices) or [])[::-1]
        text, *choices = (
            self._operand(p.source, p.indices, mask | {*p.bounds}, dtype) for p in pieces
        )
        for piece, choice in zip(pieces[1:], choices, strict=True):
            text = f"{self.condition(piece.bounds)} ? {choice} : {text}"
        return text


def _call(function: str, *arguments: object) -> str:
    return f"{function}({', '.join(map(str, ('memory', *arguments)))})"
