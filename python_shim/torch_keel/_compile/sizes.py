"""Sizes that may be dynamic. Nothing here adds a guard."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import SymInt, fx

from torch_keel._compat import inductor

Size = int | SymInt
Expression = Any
"""A size as an `int`, or in SymPy if it is dynamic. Unlike a `SymInt`, it can be hashed, and `==`
compares its form."""

_OPERATORS: dict[str, Callable[[Any, Any], Size]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Pow": operator.pow,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Max": torch.sym_max,
    "Min": torch.sym_min,
}


def is_one(size: Size) -> bool:
    return isinstance(size, int) and size == 1


def are_static(sizes: Iterable[Size]) -> bool:
    return all(isinstance(size, int) for size in sizes)


def same_size(one: Size, other: Size) -> bool:
    if str(one) == str(other):
        return True
    difference = as_expression(one) - as_expression(other)
    return bool(not isinstance(difference, int) and difference.expand() == 0)


def same_sizes(one: Sequence[Size], other: Sequence[Size]) -> bool:
    return len(one) == len(other) and all(map(same_size, one, other))


def at_most(one: Size, other: Size) -> bool:
    """In every call that the graph serves."""
    return inductor.is_known(one <= other)


def as_expression(size: Size | Expression) -> Expression:
    found: Any = inductor.expression(size) if isinstance(size, SymInt) else size
    return int(found) if isinstance(found, int) or found.is_Integer else found


@functools.cache
def _divides(divisor: Expression, number: Expression) -> bool:
    """Once the remainder of each symbol is fixed, the halvings in a shift can be worked out."""
    symbols = list((divisor * number).free_symbols)
    return len(symbols) <= 2 and all(
        any((number - times * divisor).subs(case).expand() == 0 for times in range(-2, 3))
        for rests in itertools.product(range(4), repeat=len(symbols))
        for case in [{each: 4 * each - rest for each, rest in zip(symbols, rests, strict=True)}]
    )


def congruent(number: Expression, modulus: Expression) -> Expression:
    """One with the same remainder, which is that remainder if it is static or known to be zero."""
    number = as_expression(number)
    if isinstance(number, int) and isinstance(modulus, int):
        return number % modulus
    return 0 if number == 0 or _divides(modulus, number) else number


def remainder(number: Expression, modulus: Expression) -> Expression:
    return as_expression(inductor.Remainder(number, modulus))


def _find_input(graph: fx.Graph, expression: object) -> tuple[fx.Node, int | None] | None:
    """An input that is this size, or one that has it along a dimension. An incoming gradient does
    not count, since the forward part of a joint graph cannot read it.
    """
    late = inductor.incoming_gradients(graph)
    for node in (each for each in graph.find_nodes(op="placeholder") if each not in late):
        example = node.meta.get("val")
        sizes = (
            dict(enumerate(example.shape)) if isinstance(example, torch.Tensor) else {None: example}
        )
        for dim, size in sizes.items():
            if isinstance(size, SymInt) and inductor.expression(size) == expression:
                return node, dim
    return None


def _can_compute(graph: fx.Graph, expression: Expression) -> bool:
    if isinstance(expression, int) or expression.is_Integer or _find_input(graph, expression):
        return True
    is_known = type(expression).__name__ in _OPERATORS and expression.is_integer
    return bool(is_known) and all(_can_compute(graph, each) for each in expression.args)


def can_compute(graph: fx.Graph, sizes: Iterable[Size | Expression]) -> bool:
    """Whether `as_argument` takes them."""
    return all(_can_compute(graph, as_expression(size)) for size in sizes)


def _call(graph: fx.Graph, target: Callable[..., Size], *arguments: int | fx.Node) -> fx.Node:
    node = graph.call_function(target, arguments)
    node.meta["val"] = target(*fx.map_arg(arguments, lambda each: each.meta["val"]))
    return node


def as_argument(graph: fx.Graph, size: Size | Expression) -> int | fx.Node:
    """It is computed from the graph's inputs, so that it keeps no other tensor alive."""
    if isinstance(expression := as_expression(size), int):
        return expression
    if found := _find_input(graph, expression):
        node, dim = found
        return node if dim is None else _call(graph, torch.ops.aten.sym_size.int, node, dim)
    call = functools.partial(_call, graph, _OPERATORS[type(expression).__name__])
    return functools.reduce(call, [as_argument(graph, each) for each in expression.args])


def take_from_inputs(graph: fx.Graph) -> None:
    """A tensor that is asked for its size would count as used, and so be stored."""
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.sym_size.int):
        size, is_of_an_input = node.meta.get("val"), node.all_input_nodes[0].op == "placeholder"
        if isinstance(size, SymInt) and not is_of_an_input and can_compute(graph, [size]):
            with graph.inserting_before(node):
                computed = as_argument(graph, size)
            if isinstance(computed, fx.Node):
                node.replace_all_uses_with(computed)
                graph.erase_node(node)
