"""Pointwise operators as C++ expressions, over the functions of ops/generated/arithmetic.cuh."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import fx

from torch_keel._compile import graph
from torch_keel._compile.graph import aten, prims, value
from torch_keel._compile.operators import with_dim_order

TYPES = {
    torch.bool: "bool",
    torch.float16: "float",
    torch.bfloat16: "float",
    torch.float32: "float",
    torch.float64: "double",
    torch.complex64: "Complex<float>",
    torch.complex128: "Complex<double>",
}
"""What each dtype that can be read or written is computed in."""

COSTLY = 10
"""The instructions from which an operator is not computed twice."""

Operand = fx.Node | complex


def converted(text: str, dtype: torch.dtype, new: torch.dtype) -> str:
    if dtype.is_complex and not new.is_complex:
        return converted(f"{text}.re", dtype.to_real(), new)
    if TYPES[dtype] == TYPES[new]:
        return text
    if not new.is_complex:
        return f"static_cast<{TYPES[new]}>({text})"
    if dtype.is_complex:
        return f"widened<{TYPES[new.to_real()]}>({text})"
    # The zero takes part like any value, which keeps the signs of zeros that `angle` depends on.
    return f"{TYPES[new]}{{{converted(text, dtype, new.to_real())}, 0}}"


def rounded(text: str, dtype: torch.dtype) -> str:
    is_short = dtype in (torch.float16, torch.bfloat16)
    return f"rounded<{str(dtype).removeprefix('torch.')}>({text})" if is_short else text


def is_literal(operand: object) -> bool:
    return isinstance(operand, int | float | complex)


def literal(number: complex, dtype: torch.dtype) -> str:
    if not dtype.is_complex:
        text = repr(float(number.real)).replace("inf", "kInfinity").replace("nan", "kNan")
        return f"{TYPES[dtype]}({text})"
    parts = (literal(part, dtype.to_real()) for part in (number.real, number.imag))
    return f"{TYPES[dtype]}{{{', '.join(parts)}}}"


@dataclass(frozen=True)
class Formula:
    """`text` has a numbered field for each operand, which is first converted to its dtype."""

    text: str
    operands: tuple[tuple[Operand, torch.dtype], ...]
    cost: int
    """In instructions, roughly."""


Rule = Callable[[fx.Node], Formula | None]


def _apply(node: fx.Node, text: str, cost: int, *operands: Operand) -> Formula:
    return Formula(text, tuple((each, value(node).dtype) for each in operands), cost)


def _is_numeric(node: fx.Node) -> bool:
    return value(node).dtype != torch.bool


def _rule(text: str, cost: int, complex_text: str | None = None, complex_cost: int = 0) -> Rule:
    """For an operator whose arguments are all operands, of its result's dtype."""

    def rule(node: fx.Node) -> Formula | None:
        operands = graph.arguments(node).values()
        if graph.is_complex(node):
            return _apply(node, complex_text, complex_cost, *operands) if complex_text else None
        return _apply(node, text, cost, *operands) if _is_numeric(node) else None

    return rule


def _copy(name: str) -> Rule:
    def rule(node: fx.Node) -> Formula | None:
        source = graph.arguments(node)[name]
        is_test = graph.is_complex(source) and not _is_numeric(node)
        return None if is_test else _apply(node, "{0}", 0, source)

    return rule


def _sum(sign: str) -> Rule:
    def rule(node: fx.Node) -> Formula | None:
        one, other, alpha = graph.arguments(node).values()
        if not _is_numeric(node):
            return None
        if alpha in (1, -1):
            return _apply(
                node, "{0} + {1}" if (sign == "+") == (alpha == 1) else "{0} - {1}", 2, one, other
            )
        return _apply(node, f"{{0}} {sign} {{2}} * {{1}}", 4, one, other, alpha)

    return rule


def _quotient(node: fx.Node, one: Operand, other: Operand) -> Formula:
    if graph.is_complex(node):
        return _apply(node, "{0} / {1}", 24, one, other)
    return _apply(node, "quotient({0}, {1})", 6, one, other)


def _divide(node: fx.Node) -> Formula | None:
    one, other = graph.arguments(node).values()
    dtype = value(node).dtype
    if is_literal(other) and other != 0 and math.isfinite(abs(other)):
        return _apply(node, "{0} * {1}", 4, one, 1 / other)
    if dtype.is_complex and isinstance(other, fx.Node) and not graph.is_complex(other):
        return Formula("divided_by_real({0}, {1})", ((one, dtype), (other, dtype.to_real())), 12)
    return _quotient(node, one, other)


def _power(node: fx.Node) -> Formula | None:
    base, exponent = graph.arguments(node).values()
    is_magnitude = base.target == aten.abs.default and graph.is_complex(base.args[0])
    if exponent == 2 and is_magnitude and not graph.is_complex(node):
        z = base.all_input_nodes[0]
        return Formula("{0}.re * {0}.re + {0}.im * {0}.im", ((z, value(z).dtype),), 2)
    if exponent in (1, 2):
        return _apply(node, "{0} * {0}" if exponent == 2 else "{0}", 3, base)
    return (
        _apply(node, "square_root({0})", 4, base)
        if exponent == 0.5 and not graph.is_complex(node)
        else None
    )


def _of_complex(text: str, cost: int, otherwise: Rule = lambda _: None) -> Rule:
    def rule(node: fx.Node) -> Formula | None:
        z = node.all_input_nodes[0]
        return (
            Formula(text, ((z, value(z).dtype),), cost) if graph.is_complex(z) else otherwise(node)
        )

    return rule


def _from_reals(text: str, cost: int) -> Rule:
    def rule(node: fx.Node) -> Formula:
        dtype = value(node).dtype
        operands = tuple((each, dtype.to_real()) for each in graph.arguments(node).values())
        return Formula(text.replace("TYPE", TYPES[dtype]), operands, cost)

    return rule


def _compare(operator: str) -> Rule:
    def rule(node: fx.Node) -> Formula | None:
        operands = tuple(graph.arguments(node).values())
        dtype = torch.result_type(*(value(x) if isinstance(x, fx.Node) else x for x in operands))
        if dtype not in (torch.float32, torch.float64):
            return None
        return Formula(f"{{0}} {operator} {{1}}", tuple((each, dtype) for each in operands), 1)

    return rule


def _is_nan(node: fx.Node) -> Formula | None:
    (x,) = node.all_input_nodes
    return (
        Formula("{0} != {0}", ((x, value(x).dtype),), 1) if value(x).is_floating_point() else None
    )


def _where(node: fx.Node) -> Formula:
    condition, *choices = graph.arguments(node).values()
    chosen = ((choice, value(node).dtype) for choice in choices)
    return Formula("{0} ? {1} : {2}", ((condition, torch.bool), *chosen), 2)


def _both(name: str) -> tuple[object, object]:
    return getattr(aten, name).Tensor, getattr(aten, name).Scalar


_COPIES = (
    aten.alias.default, aten.clone.default, aten.expand.default, aten.resolve_conj.default,
    with_dim_order,
)  # fmt: skip
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_FUNCTIONS = {"log": 25, "log1p": 30, "sin": 30, "cos": 30, "tanh": 25, "erf": 25}

_RULES: dict[object, Rule] = {
    **dict.fromkeys(_COPIES, _copy("self")),
    aten.copy.default: _copy("src"),
    prims.convert_element_type.default: _copy("a"),
    aten.full.default: _copy("fill_value"),
    aten.scalar_tensor.default: _copy("s"),
    **dict.fromkeys(_both("add"), _sum("+")),
    **dict.fromkeys(_both("sub"), _sum("-")),
    **dict.fromkeys(_both("mul"), _rule("{0} * {1}", 1, "{0} * {1}", 4)),
    **dict.fromkeys(_both("div"), _divide),
    **{op: _compare(sign) for name, sign in _COMPARISONS.items() for op in _both(name)},
    **{getattr(aten, f).default: _rule(f + "({0})", cost) for f, cost in _FUNCTIONS.items()},
    aten.neg.default: _rule("-{0}", 0, "-{0}"),
    aten.reciprocal.default: lambda node: _quotient(node, 1, node.all_input_nodes[0]),
    aten.pow.Tensor_Scalar: _power,
    aten.exp.default: _rule("exp({0})", COSTLY, "complex_exp({0})", 60),
    aten.sqrt.default: _rule("square_root({0})", 4),
    aten.rsqrt.default: _rule("reciprocal(square_root({0}))", 8),
    aten.sigmoid.default: _rule("reciprocal(1 + exp(-{0}))", 16),
    aten.relu.default: lambda node: _apply(
        node, "maximum({0}, {1})", 2, node.all_input_nodes[0], 0
    ),
    **dict.fromkeys((aten.maximum.default, aten.clamp_min.default), _rule("maximum({0}, {1})", 2)),
    **dict.fromkeys((aten.minimum.default, aten.clamp_max.default), _rule("minimum({0}, {1})", 2)),
    aten.sign.default: _rule("({0} > 0) - ({0} < 0)", 3),
    aten.atan2.default: _rule("atan2({0}, {1})", 50),
    aten.isnan.default: _is_nan,
    aten.where.self: _where,
    aten._conj.default: _of_complex("conjugate({0})", 0),
    aten._conj_physical.default: _of_complex("conjugate({0})", 0),
    aten.abs.default: _of_complex("magnitude({0})", 14, _rule("fabs({0})", 0)),
    aten.sgn.default: _of_complex("unit_phasor({0})", 26),
    aten.polar.default: _from_reals("from_polar({0}, {1})", 45),
    aten.complex.default: _from_reals("TYPE{{{0}, {1}}}", 0),
}


def formula(node: fx.Node) -> Formula | None:
    """None unless the node is pointwise, and C++ can spell it."""
    if node.target not in _RULES or not all(map(graph.is_tensor, _non_sizes(node))):
        return None
    found = _RULES[node.target](node)
    is_spelt = found and all(isinstance(x, fx.Node) or is_literal(x) for x, _ in found.operands)
    return found if is_spelt else None


def _non_sizes(node: fx.Node) -> list[fx.Node]:
    """Its arguments that are nodes, apart from those in lists, which are sizes."""
    return [each for each in (*node.args, *node.kwargs.values()) if isinstance(each, fx.Node)]
