"""Chooses the nodes that go into a transform's kernel, by the bytes that would be moved."""

from collections.abc import Collection, Iterator

from torch import fx

from torch_keel._compat import inductor
from torch_keel._compile import complex_rules, graph
from torch_keel._compile.codegen import movement, pointwise
from torch_keel._compile.codegen.function import (
    Element,
    Function,
    NotComputableError,
    Tensors,
    cost,
    operands,
)
from torch_keel._compile.codegen.indices import broadcast
from torch_keel._compile.graph import aten, value
from torch_keel._compile.transforms import TRANSFORM, Transform

_MAX_CHAIN = 48
"""Nodes on either side of a transform. It bounds the time that the choice takes."""


def size_in_bytes(node: fx.Node) -> int:
    return inductor.example_size(value(node).numel()) * value(node).itemsize


def _stays(node: fx.Node, region: Collection[fx.Node], depth: int = 0) -> bool:
    """Whether something outside the region needs it. The region may skip a node, as it does a
    `view_as_real` on the way to the real part.
    """
    if node in region:
        return False
    may_be_skipped = depth == 0 and node.target in (aten.view_as_real.default, aten.abs.default)
    return not may_be_skipped or any(
        _stays(user, region, 1) or node in (operands(user) or ()) for user in node.users
    )


def _outside_users(node: fx.Node, region: Collection[fx.Node]) -> list[fx.Node]:
    return [user for user in node.users if _stays(user, region)]


def _repeats(node: fx.Node, operand: fx.Node) -> bool:
    """Whether the node takes each of the operand's elements several times."""
    is_larger = inductor.example_size(value(node).numel()) > inductor.example_size(
        value(operand).numel()
    )
    return is_larger and (node.target == aten.unfold.default or bool(pointwise.formula(node)))


def producers(consumers: Collection[fx.Node], needed: Collection[fx.Node]) -> list[fx.Node]:
    """The nodes to inline so as to get those in `needed`, which the consumers use, from the last.

    One that only the kernel uses is never stored. Any other is computed again only if that is cheap
    and reads no more.
    """
    inlined, private, wanted = [], set(consumers), set(needed)
    repeated = {x for node in consumers for x in operands(node) or () if _repeats(node, x)}
    while wanted:
        node = max(wanted)  # The last in the graph, so that its users have been decided.
        wanted.remove(node)
        if (inputs := operands(node)) is None:
            continue
        is_private = not _outside_users(node, private)
        is_cheap = cost(node) < pointwise.COSTLY
        if node in repeated:
            pays = is_cheap and len(inputs) <= 1
        else:
            reads_more = 4 * sum(map(size_in_bytes, inputs)) > 5 * size_in_bytes(node)
            is_stored = any(user.op == "output" for user in node.users)
            pays = is_private or (is_cheap and not reads_more and not is_stored)
        if pays or graph.is_view(node):
            inlined.append(node)
            private.update([node] if is_private else [])
            repeated.update(x for x in inputs if node in repeated or _repeats(node, x))
            wanted.update(inputs)
    return inlined


def loads(transform: Transform) -> list[list[fx.Node]]:
    """What its load could compute, from the choice that moves the fewest bytes."""
    nodes = producers([transform.result], [transform.source])[:_MAX_CHAIN]
    inputs = {node: operands(node) or [] for node in nodes}

    def leaves(region: list[fx.Node]) -> set[fx.Node]:
        return {x for node in region for x in inputs[node]} - set(region)

    def traffic(count: int) -> int:
        read = leaves(nodes[:count]) if count else {transform.source}
        left = [node for node in nodes[count:] if not graph.is_view(node)]
        written = {graph.base(node) for node in read} & set(left)
        read_before = leaves(nodes[count:]) if left else set()
        return sum(map(size_in_bytes, (*read, *written, *read_before)))

    return [nodes[:count] for count in sorted(range(len(nodes), -1, -1), key=traffic)]


def _needs_memory(user: fx.Node) -> bool:
    """False if it can compute its input as it goes, in a kernel of Inductor's or a load."""
    if user.target == TRANSFORM:
        return False
    if graph.is_view(user):
        return any(map(_needs_memory, user.users))
    if any(map(graph.is_complex, (user, *user.all_input_nodes))):
        return not complex_rules.has_rule(user)
    return not inductor.generates_code_for(user)


def _users_within_two(node: fx.Node) -> set[fx.Node]:
    """All that may have it as an operand."""
    return {each for user in node.users for each in (user, *user.users)}


class Chain:
    """The nodes that a thread can compute from one value of a transform's result, in order.

    `upstream` is an earlier transform in the same kernel. What depends on it is not in memory yet.
    """

    def __init__(self, given: Element, upstream: fx.Node | None = None) -> None:
        self.given = given
        self.elements = {given.node: given}
        self._descendants = {given.node}
        trial = self._start(Tensors(), self.elements.keys())
        first = upstream or given.node
        self._descendants.add(first)
        node, near = first.next, _users_within_two(given.node)
        while node.op != "output" and len(self.elements) < _MAX_CHAIN:
            if not self._descendants.isdisjoint(node.all_input_nodes):
                self._descendants.add(node)
                if node in near:
                    self._try_to_add(node, trial)
                if node in self.elements:
                    near |= _users_within_two(node)
            node = node.next

    def _start(
        self, tensors: Tensors, inlined: Collection[fx.Node], real_dim: int | None = None
    ) -> Function:
        function = Function(tensors, inlined, real_dim)
        function.receive(self.given)
        return function

    def _try_to_add(self, node: fx.Node, trial: Function) -> None:
        inputs = [each for each in operands(node) or () if each in self._descendants]
        if not inputs or not all(each in self.elements for each in inputs):
            return
        if not (graph.is_view(node) or graph.is_dense(node)):
            return
        if element := self._place(node, inputs):
            self.elements[node] = element
            try:
                self._compute(trial, element)
            except NotComputableError:
                del self.elements[node]

    def _place(self, node: fx.Node, inputs: list[fx.Node]) -> Element | None:
        """The element that a thread gets. Over all threads, each must come up exactly once."""
        is_scatter = node.target == aten.slice_scatter.default
        source = self.elements[inputs[-1 if is_scatter else 0]]
        if is_scatter or pointwise.formula(node):
            is_whole = graph.same_sizes(value(node).shape, value(source.node).shape)
            return Element(node, source.indices, source.mask) if is_whole else None
        if (moved := movement.destination(node, source.indices)) is None:
            return None
        return Element(node, moved.indices, source.mask | {*moved.bounds})

    def _compute(self, function: Function, element: Element) -> None:
        node = element.node
        if node.target == aten.slice_scatter.default or pointwise.formula(node):
            function.evaluate(element)
        else:
            function.assume(element, function.evaluate(self.elements[node.all_input_nodes[0]]))

    def function(
        self, tensors: Tensors, region: list[fx.Node], real_dim: int | None = None
    ) -> Function:
        """It has computed the region, which starts with the transform."""
        needed = {x for node in region[1:] for x in operands(node) or ()} - set(region)
        function = self._start(tensors, {*region, *producers(region[1:], needed)}, real_dim)
        for node in region[1:]:
            self._compute(function, self.elements[node])
        return function

    def keeps_its_place(self, node: fx.Node) -> bool:
        """Whether a thread's element of it has the indices of its value of the transform."""
        sizes = value(self.given.node).shape
        element = self.elements[node]
        return value(node).dim() == len(sizes) and broadcast(element.indices, sizes) == broadcast(
            self.given.indices, sizes
        )

    def leading_to(self, last: fx.Node) -> list[fx.Node]:
        """The region that computes `last` and nothing else."""
        needed = {last}
        for node in reversed(self.elements):
            if node in needed:
                needed.update(operands(node) or ())
        return [node for node in self.elements if node in needed]

    def stores(self, constrained: set[fx.Node]) -> Iterator[list[fx.Node]]:
        """The regions that a store could compute, from the one that moves the fewest bytes."""
        nodes = list(self.elements)
        final = [node for node in nodes if any(map(_needs_memory, _outside_users(node, nodes)))]

        def traffic(region: list[fx.Node]) -> int:
            stored = results(region, constrained)
            later = [n for n in final if n not in region and graph.base(n) not in region]
            read_again = [n for n in stored if any(_reads(user, region) for user in n.users)]
            return sum(map(size_in_bytes, (*stored, *read_again, *later)))

        return iter(sorted((nodes[: i + 1] for i in range(len(nodes))), key=traffic))


def _reads(user: fx.Node, region: list[fx.Node]) -> bool:
    """Whether a later kernel reads its input through it."""
    if graph.is_view(user):
        return any(_reads(each, region) for each in user.users)
    return user.op != "output" and _stays(user, region)


def results(
    region: list[fx.Node], constrained: set[fx.Node], consumer: fx.Node | None = None
) -> list[fx.Node]:
    """The nodes of a region that must be stored, apart from what `consumer` needs.

    A view stays a view of its stored base, unless that would store more than is needed.
    """
    inside = {*region, consumer} if consumer else set(region)
    needed = {node for node in region if _outside_users(node, inside)}
    for node in reversed(region):
        if node in needed and graph.is_view(node):
            (source,) = operands(node) or []
            base = graph.base(node)
            is_smaller = size_in_bytes(node) < size_in_bytes(source)
            if not is_smaller or base in constrained or base in needed:
                needed.remove(node)
                needed.add(source)
    return [node for node in region if node in needed]
