"""Chooses which of the nodes before a kernel it computes itself, by the bytes that are moved."""

from collections.abc import Collection

from torch import fx

from torch_keel._compat import inductor
from torch_keel._compile import graph
from torch_keel._compile.codegen import pointwise
from torch_keel._compile.codegen.function import cost, operands
from torch_keel._compile.graph import aten, size_in_bytes, value
from torch_keel._compile.transforms import Transform

MAX_NODES = 64
"""On either side of a transform. It bounds the time that the choice takes."""


def outside_users(node: fx.Node, region: Collection[fx.Node]) -> list[fx.Node]:
    """Those that stay if the region goes. It takes a squared magnitude without the `abs`."""

    def is_skipped(user: fx.Node) -> bool:
        squares = (each in region and user not in (operands(each) or ()) for each in user.users)
        return user.target == aten.abs.default and all(squares)

    return [user for user in node.users if user not in region and not is_skipped(user)]


def _repeats(node: fx.Node, operand: fx.Node) -> bool:
    """Whether the node takes each of the operand's elements several times."""
    count, operand_count = (inductor.example_size(value(n).numel()) for n in (node, operand))
    broadcasts = node.target == aten.unfold.default or pointwise.formula(node) is not None
    return broadcasts and count > operand_count


def producers(consumers: Collection[fx.Node], needed: Collection[fx.Node]) -> list[fx.Node]:
    """The nodes to inline so as to get those in `needed`, which the consumers use, from the last.

    One that only the kernel uses is never stored. Any other is computed again only if that is cheap
    and reads no more.
    """
    inlined, private, wanted = list[fx.Node](), set(consumers), set(needed)
    repeated = {x for node in consumers for x in operands(node) or () if _repeats(node, x)}
    while wanted and len(inlined) < MAX_NODES:
        node = max(wanted)  # The last in the graph, so that its users have been decided.
        wanted.remove(node)
        if (inputs := operands(node)) is None:
            continue
        is_private = not outside_users(node, private)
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
    nodes = producers([transform.result], [transform.source])
    inputs = {node: operands(node) or [] for node in nodes}

    def leaves(region: list[fx.Node]) -> set[fx.Node]:
        return {x for node in region for x in inputs[node]} - set(region)

    def traffic(count: int) -> tuple[int, int]:
        read = leaves(nodes[:count]) if count else {transform.source}
        left = {node for node in nodes[count:] if not graph.is_view(node)}
        written = {graph.base(node) for node in read} & left
        read_before = leaves(nodes[count:]) if left else set()
        # A view reads no more when the load finds it in its base.
        moved = (*read, *written, *read_before) if left else leaves(nodes) or read
        return sum(map(size_in_bytes, moved)), -count

    return [nodes[:count] for count in sorted(range(len(nodes) + 1), key=traffic)]
