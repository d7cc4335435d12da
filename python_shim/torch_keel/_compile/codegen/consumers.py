"""Chooses which of the nodes after a transform its kernel computes, and which it stores."""

from collections.abc import Collection
from dataclasses import dataclass

from torch import fx

from torch_keel._compat import inductor
from torch_keel._compile import complex_rules, graph
from torch_keel._compile.codegen import movement, pointwise
from torch_keel._compile.codegen.function import (
    Arguments,
    Element,
    Function,
    NotComputableError,
    Pairs,
    TooLargeError,
    operands,
)
from torch_keel._compile.codegen.indices import Index, broadcast
from torch_keel._compile.codegen.producers import MAX_NODES, outside_users, producers
from torch_keel._compile.graph import aten, size_in_bytes, value
from torch_keel._compile.sizes import same_sizes
from torch_keel._compile.transforms import TRANSFORM

_MAX_ELEMENTS = 4
"""Of one node, from one value of the transform."""


@dataclass(frozen=True)
class _Step:
    """An element that a thread has. It is computed, unless it is only `origin` in a new place."""

    element: Element
    origin: Element | None = None

    def take(self, function: Function) -> None:
        if self.origin is None:
            function.evaluate(self.element)
        else:
            dtypes = (value(each.node).dtype for each in (self.origin, self.element))
            function.assume(
                self.element, pointwise.converted(function.evaluate(self.origin), *dtypes)
            )


def _move(node: fx.Node, origin: Element) -> list[_Step] | None:
    if (pieces := movement.destinations(node, origin.node, origin.indices)) is None:
        return None
    return [
        _Step(
            Element(
                node, piece.indices, origin.mask | {b for b in piece.bounds if not b.is_static()}
            ),
            origin,
        )
        for piece in pieces
        if all(b.start <= b.index.offset < b.end for b in piece.bounds if b.is_static())
    ]


def _users_within_two(node: fx.Node) -> set[fx.Node]:
    """All that may have it as an operand."""
    return {each for user in node.users for each in (user, *user.users)}


class Chain:
    """The nodes that a thread can compute from one value of a transform's result, in order. Over
    all threads, each element of such a node comes up exactly once.

    `upstream` is an earlier transform in the same kernel. What depends on it is not in memory yet.
    """

    def __init__(self, given: Element, upstream: fx.Node | None = None) -> None:
        self._given = given
        self._steps = {given.node: [_Step(given)]}
        first = upstream or given.node
        self._descendants = {given.node, first}
        trial = self._start(Arguments(), self._steps.keys())
        node, near = first.next, _users_within_two(given.node)
        while node.op != "output" and len(self._steps) < MAX_NODES:
            if not self._descendants.isdisjoint(node.all_input_nodes):
                self._descendants.add(node)
                if node in near:
                    self._try_to_add(node, trial)
                if node in self._steps:
                    near |= _users_within_two(node)
            node = node.next

    def elements(self, node: fx.Node) -> list[Element]:
        return [step.element for step in self._steps[node]]

    def nodes_in_place(self) -> list[fx.Node]:
        """Those of which a thread has just the element with the indices of its own value."""
        sizes = value(self._given.node).shape
        own = [broadcast(self._given.indices, sizes)]
        return [
            node
            for node in self._steps
            if value(node).dim() == len(sizes)
            and [broadcast(element.indices, sizes) for element in self.elements(node)] == own
        ]

    def leading_to(self, last: fx.Node) -> list[fx.Node]:
        """The region that computes `last` and nothing else."""
        needed = {last}
        for node in reversed(self._steps):
            if node in needed:
                needed.update(operands(node) or ())
        return [node for node in self._steps if node in needed]

    def stores(self, constrained: set[fx.Node]) -> list[list[fx.Node]]:
        """The regions that a store could compute, from the one that moves the fewest bytes."""
        nodes = list(self._steps)
        final = [node for node in nodes if any(map(_needs_memory, outside_users(node, nodes)))]

        def traffic(region: list[fx.Node]) -> int:
            stored = results(region, constrained)
            later = [n for n in final if n not in region and graph.base(n) not in region]
            read_again = [n for n in stored if _is_read_later(n, region)]
            return sum(map(size_in_bytes, (*stored, *read_again, *later)))

        return sorted((nodes[: i + 1] for i in range(len(nodes))), key=traffic)

    def function(
        self, arguments: Arguments, region: list[fx.Node], pairs: Pairs | None = None
    ) -> Function:
        """It has computed the region, which starts with the transform."""
        needed = {x for node in region[1:] for x in operands(node) or ()} - set(region)
        function = self._start(arguments, {*region, *producers(region[1:], needed)}, pairs)
        for node in region[1:]:
            for step in self._steps[node]:
                step.take(function)
        return function

    def _start(
        self, arguments: Arguments, inlined: Collection[fx.Node], pairs: Pairs | None = None
    ) -> Function:
        function = Function(arguments, inlined, pairs)
        function.receive(self._given)
        return function

    def _try_to_add(self, node: fx.Node, trial: Function) -> None:
        inputs = [each for each in operands(node) or () if each in self._descendants]
        if not inputs or not all(each in self._steps for each in inputs):
            return
        is_storable = graph.is_dense(node) and not value(node).is_conj()
        steps = self._place(node, inputs) if graph.is_view(node) or is_storable else []
        if 0 < len(steps) <= _MAX_ELEMENTS:
            self._steps[node] = steps
            try:
                for step in steps:
                    step.take(trial)
            except (NotComputableError, TooLargeError):
                del self._steps[node]

    def _place(self, node: fx.Node, inputs: list[fx.Node]) -> list[_Step]:
        """Empty unless the threads would have all of the node between them."""
        is_scatter = node.target == aten.slice_scatter.default
        sources = self.elements(inputs[-1 if is_scatter else 0])
        if is_scatter or pointwise.formula(node):
            is_whole = same_sizes(value(node).shape, value(sources[0].node).shape)
            places = [(each.indices, each.mask) for each in sources if is_whole]
        elif node.target == aten.view_as_real.default:
            places = [
                ((*e.indices, Index(offset=part)), e.mask) for e in sources for part in (0, 1)
            ]
        elif node.target == aten.view_as_complex.default:
            if not all(each.indices[-1].is_static() for each in sources):
                return []
            places = [(e.indices[:-1], e.mask) for e in sources if e.indices[-1].offset == 0]
        else:
            moves = [_move(node, each) for source in inputs for each in self.elements(source)]
            is_whole = None not in moves and inputs == operands(node)
            return [step for steps in moves if is_whole for step in steps or ()]
        return [_Step(Element(node, indices, mask)) for indices, mask in places]


def _needs_memory(user: fx.Node) -> bool:
    """False if it can compute its input as it goes, in a kernel of Inductor's or a load."""
    if user.target == TRANSFORM:
        return False
    if user.target == aten.view_as_real.default and not all(
        map(complex_rules.selects_a_part, user.users)
    ):
        return True
    if graph.is_view(user):
        return any(map(_needs_memory, user.users))
    if any(map(graph.is_complex, (user, *user.all_input_nodes))):
        return not complex_rules.has_rule(user)
    return not inductor.generates_code_for(user)


def _is_read_later(node: fx.Node, region: list[fx.Node]) -> bool:
    readers = (user for user in outside_users(node, region) if not graph.is_view(user))
    views = filter(graph.is_view, node.users)
    return any(user.op != "output" for user in readers) or any(
        _is_read_later(view, region) for view in views
    )


def results(
    region: list[fx.Node], constrained: set[fx.Node], consumer: fx.Node | None = None
) -> list[fx.Node]:
    """The nodes of a region that must be stored, apart from what `consumer` needs.

    A view stays a view of its stored base, unless that would store more than is needed. A lazy
    conjugate always does, since what follows may rely on its bit.
    """
    inside = {*region, consumer} if consumer else set(region)
    needed = {node for node in region if outside_users(node, inside)}
    for node in reversed(region):
        if node in needed and graph.is_view(node):
            source, base = node.all_input_nodes[0], graph.base(node)
            is_smaller = size_in_bytes(node) < size_in_bytes(source)
            if not is_smaller or value(node).is_conj() or base in constrained or base in needed:
                needed.remove(node)
                needed.add(source)
    return [node for node in region if node in needed]
