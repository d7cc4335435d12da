"""For each ATen operator that Keel takes, its complex form in terms of real ones."""

from collections.abc import Callable

from torch import fx

from torch_keel._compile import graph
from torch_keel._compile.complex_math import Complex, Real, from_pairs, polar
from torch_keel._compile.graph import aten, emit, prims, value
from torch_keel._compile.operators import with_dim_order
from torch_keel._compile.sizes import is_one


class Call:
    """A node's arguments, in the form that its rule computes with."""

    def __init__(self, node: fx.Node, parts_of: Callable[[fx.Node], Complex]) -> None:
        self.node, self.given, self._parts_of = node, graph.arguments(node), parts_of

    def __getitem__(self, name: str) -> Complex:
        return self.promote(self.given[name])

    def parts(self) -> Complex:
        """Those of the first argument, in its own precision."""
        return self._parts_of(self.node.all_input_nodes[0])

    def promote(self, operand: fx.Node | complex) -> Complex:
        """A tensor or a number, as complex values of the result's precision."""
        if not isinstance(operand, fx.Node):
            return Complex(self.full(operand.real), self.full(operand.imag))
        if graph.is_complex(operand):
            parts = self._parts_of(operand)
            return Complex(self.converted(parts.re), self.converted(parts.im))
        re = self.converted(Real(operand)) if graph.is_tensor(operand) else self.full(operand)
        return Complex(re, self.full(0).apply(aten.expand_as.default, re))

    def converted(self, part: Real) -> Real:
        dtype = value(self.node).dtype.to_real()
        is_right = value(part.node).dtype == dtype
        return part if is_right else part.apply(prims.convert_element_type.default, dtype)

    def full(self, number: float | fx.Node, sizes: object = ()) -> Real:
        result = value(self.node)
        options = {"dtype": result.dtype.to_real(), "device": result.device}
        return Real(emit(self.node.graph, aten.full.default, sizes, number, **options))


def _scaled_other(call: Call) -> Complex:
    alpha, other = call.given["alpha"], call["other"]
    return other if alpha == 1 else -other if alpha == -1 else call["alpha"] * other


def _on_each_part(call: Call) -> Complex:
    # The parts may be stored otherwise than the tensor, so only `reshape` can be relied on.
    target = aten.reshape.default if call.node.target == aten.view.default else call.node.target
    return call.parts().apply(target, *call.node.args[1:], **call.node.kwargs)


def _scatter(call: Call) -> Complex:
    into, source = call["self"], call["src"]
    rest = {name: given for name, given in call.given.items() if name not in ("self", "src")}
    re = into.re.apply(call.node.target, source.re, *rest.values())
    return Complex(re, into.im.apply(call.node.target, source.im, *rest.values()))


def _pad(call: Call) -> Complex:
    parts, pad, fill = call["self"], call.given["pad"], complex(call.given["value"])
    re = parts.re.apply(call.node.target, pad, fill.real)
    return Complex(re, parts.im.apply(call.node.target, pad, fill.imag))


def _cat(call: Call) -> Complex:
    pieces = [call.promote(piece) for piece in call.given["tensors"]]
    lists = [piece.re.node for piece in pieces], [piece.im.node for piece in pieces]
    joined = (emit(call.node.graph, aten.cat.default, each, call.given["dim"]) for each in lists)
    return Complex(*map(Real, joined))


def _full(call: Call) -> Complex:
    fill, sizes = complex(call.given["fill_value"]), call.given["size"]
    return Complex(call.full(fill.real, sizes), call.full(fill.imag, sizes))


def _where(call: Call) -> Complex:
    condition, if_true, if_false = Real(call.given["condition"]), call["self"], call["other"]
    return Complex(
        condition.choose(if_true.re, if_false.re), condition.choose(if_true.im, if_false.im)
    )


def _complex(call: Call) -> Complex:
    re, im = Real(call.given["real"]), Real(call.given["imag"])
    shape = re + im  # Only its sizes are used.
    return Complex(re, im).apply(aten.expand_as.default, shape)


def _matrix_product(call: Call) -> Complex:
    left, right = call["self"], call["mat2"]
    products = left.apply(aten.unsqueeze.default, -1) * right.apply(aten.unsqueeze.default, 1)
    return products.apply(aten.sum.dim_IntList, [2])


def is_short_and_has_a_vector(product: fx.Node) -> tuple[bool, bool]:
    """Of a `bmm`: whether Inductor would unroll its sums, and whether a factor is a vector."""
    depth = value(product.all_input_nodes[0]).size(-1)
    return isinstance(depth, int) and depth < 8, any(map(is_one, value(product).shape[1:]))


def _convert(call: Call) -> Complex | Real:
    return call["a"] if graph.is_complex(call.node) else call.converted(call.parts().re)


def _select(call: Call) -> Complex | Real:
    if graph.is_complex(call.node):
        return _on_each_part(call)
    return call.parts().im if call.given["index"] % 2 else call.parts().re


_ON_EACH_PART = (
    aten.alias.default, aten.diagonal.default, aten.expand.default, aten.permute.default,
    aten.reshape.default, aten.slice.Tensor, aten.squeeze.default, aten.squeeze.dim,
    aten.squeeze.dims, aten.unfold.default, aten.unsqueeze.default, aten.view.default,
    aten.index.Tensor, aten._unsafe_index.Tensor, aten.repeat.default, prims.rev.default,
    aten.sum.default, aten.sum.dim_IntList, aten.mean.default, aten.mean.dim,
)  # fmt: skip

RULES: dict[object, Callable[[Call], Complex | Real]] = {
    **dict.fromkeys(_ON_EACH_PART, _on_each_part),
    **dict.fromkeys((aten.add.Tensor, aten.add.Scalar), lambda c: c["self"] + _scaled_other(c)),
    **dict.fromkeys((aten.sub.Tensor, aten.sub.Scalar), lambda c: c["self"] - _scaled_other(c)),
    **dict.fromkeys((aten.mul.Tensor, aten.mul.Scalar), lambda c: c["self"] * c["other"]),
    **dict.fromkeys((aten.div.Tensor, aten.div.Scalar), lambda c: c["self"] / c["other"]),
    **dict.fromkeys((aten._conj.default, aten._conj_physical.default), lambda c: c["self"].conj()),
    **dict.fromkeys((aten.clone.default, with_dim_order), Call.parts),
    **dict.fromkeys((aten.slice_scatter.default, aten.select_scatter.default), _scatter),
    aten.neg.default: lambda c: -c["self"],
    aten.reciprocal.default: lambda c: c.promote(1) / c["self"],
    aten.pow.Tensor_Scalar: lambda c: c["self"] * c["self"],
    aten.exp.default: lambda c: c["self"].exp(),
    aten.abs.default: lambda c: abs(c["self"]),
    aten.angle.default: lambda c: c["self"].angle(),
    aten.polar.default: lambda c: polar(Real(c.given["abs"]), Real(c.given["angle"])),
    aten.copy.default: lambda c: c["src"].apply(aten.expand_as.default, c["self"].re),
    aten.bmm.default: _matrix_product,
    aten.complex.default: _complex,
    aten.where.self: _where,
    aten.full.default: _full,
    aten.constant_pad_nd.default: _pad,
    aten.cat.default: _cat,
    prims.convert_element_type.default: _convert,
    aten.view_as_complex.default: lambda c: from_pairs(Real(c.given["self"])),
    # `real` and `imag` are a `select` of a `view_as_real`, which stands for its input.
    aten.view_as_real.default: Call.parts,
    aten.select.int: _select,
}


def selects_a_part(node: fx.Node) -> bool:
    """Whether it is the `real` or the `imag` of a complex tensor."""
    if node.target != aten.select.int or graph.is_complex(node):
        return False
    pairs, dim, index = graph.arguments(node).values()
    is_last = dim in (-1, value(pairs).dim() - 1)
    return pairs.target == aten.view_as_real.default and is_last and isinstance(index, int)


def has_rule(node: fx.Node) -> bool:
    """Whether a node that takes or gives complex values has a rule that serves its arguments."""
    if node.target not in RULES:
        return False
    given = graph.arguments(node)
    if node.target == aten.pow.Tensor_Scalar:
        return bool(given["exponent"] == 2)
    if node.target == prims.convert_element_type.default:
        return graph.is_complex(node) or value(node).is_floating_point()
    if node.target == aten.bmm.default:
        return any(is_short_and_has_a_vector(node))  # cuBLAS is then no faster.
    if node.target == aten.copy.default:
        return graph.is_complex(node)
    if node.target == prims.rev.default:
        return value(node).dim() > 0  # Inductor fails on a real one with no dimension.
    if node.target in _ON_EACH_PART:
        return given.get("dtype") is None
    # Inductor would multiply a dynamic `alpha` and another dynamic number as integers.
    return not any(isinstance(given.get(x), fx.Node) for x in ("alpha", "fill_value", "value"))
