"""Writes the body of one generated function: a load, a spectral function or a store."""

import functools
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import fx

from torch_keel._compat import inductor
from torch_keel._compile import graph
from torch_keel._compile.codegen import movement, pointwise
from torch_keel._compile.codegen.indices import Bound, Index, Indices, broadcast, coordinates
from torch_keel._compile.codegen.pointwise import TYPES
from torch_keel._compile.graph import aten, value
from torch_keel._compile.sizes import Expression, as_expression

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
class Arguments:
    """Those of one kernel: its tensors, with the first access to each, and its dynamic sizes."""

    operands: dict[fx.Node, Indices] = field(default_factory=dict)
    results: dict[fx.Node, Indices] = field(default_factory=dict)
    sizes: dict[Expression, int] = field(default_factory=dict)

    def copy(self) -> "Arguments":
        return Arguments(dict(self.operands), dict(self.results), dict(self.sizes))

    def spell(self, size: Expression) -> str:
        if isinstance(size, int):
            return str(size)
        return f"memory.given.sizes[{self.sizes.setdefault(size, len(self.sizes))}]"


class Pairs(NamedTuple):
    """The kernel may call a function for pairs of real values along this dimension."""

    dim: int
    length: Expression


class Function:
    """It computes the nodes in `inlined` as they are needed, and reads all others from memory."""

    def __init__(
        self, arguments: Arguments, inlined: Collection[fx.Node], pairs: Pairs | None = None
    ) -> None:
        self._arguments, self._inlined, self._pairs = arguments, inlined, pairs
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
        for index, size in zip(indices, value(node).shape, strict=True):
            if index.is_computed():  # As an `int`. A launch checks that the sizes it is given fit.
                self._arguments.spell(as_expression(size))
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
            self._arguments.operands.setdefault(node, indices)
            number = list(self._arguments.operands).index(node)
            text = _call(f"Operand{number}::read", *self._access(indices, mask))
        name = self._define(TYPES[value(node).dtype], text)
        self.assume(element, name)
        return name

    def write(self, element: Element) -> str:
        """The expression of a Write of that element."""
        self._arguments.results[element.node] = element.indices
        exists, *indices = self._access(element.indices, element.mask)
        function = f"Result{list(self._arguments.results).index(element.node)}::write"
        return _call(function, f"at.writes && {exists}", self.evaluate(element), *indices)

    def masked(self, element: Element, dtype: torch.dtype) -> str:
        """Its value as a complex dtype, and zero outside its mask."""
        text = pointwise.converted(self.evaluate(element), value(element.node).dtype, dtype)
        return f"{self.condition(element.mask)} ? {text} : Value{{}}"

    def _access(self, indices: Indices, mask: Mask) -> list[str]:
        """Its condition and its indices. Where a pair can be one access, they name its first."""
        spell = self._arguments.spell
        if (moving := self._paired_index(indices, mask)) is None:
            return [self.condition(mask), *(index.text(spell) for index in indices)]
        first = functools.partial(re.compile(rf"\bi{moving.dims[0]}\b").sub, "even")
        texts = (
            f"InPair{{{first(i.text(spell))}, at.odd}}" if i is moving else i.text(spell)
            for i in indices
        )
        return [self.condition(mask, first), *texts]

    def _paired_index(self, indices: Indices, mask: Mask) -> Index | None:
        if self._pairs is None:
            return None
        moving = [index for index in indices if self._pairs.dim in index.dims]
        is_paired = len(moving) == 1 and moving[0].keeps_pairs(self._pairs.dim)
        return moving[0] if is_paired and all(b.keeps_pairs(*self._pairs) for b in mask) else None

    def condition(self, bounds: Iterable[Bound], edit: Callable[[str], str] = str) -> str:
        """They are sorted, so that the same graph always gives the same source."""
        ordered = sorted(bounds, key=lambda bound: bound.text(str))
        texts = (edit(bound.text(self._arguments.spell)) for bound in ordered)
        return " && ".join(self._define("bool", text) for text in texts) or "true"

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
            return f"{indices[-1].text(self._arguments.spell)} == 0 ? {pair}.re : {pair}.im"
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
