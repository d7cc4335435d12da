"""Replaces PyTorch's transforms, with the padding, casts and cropping around them, by Keel's."""

import enum
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx

from torch_keel._compat import inductor
from torch_keel._compile import complex_rules, graph
from torch_keel._compile.graph import aten, emit, prims, value
from torch_keel._compile.operators import with_dim_order
from torch_keel._compile.report import Report
from torch_keel._compile.sizes import at_most, can_compute, same_size, same_sizes

TRANSFORM = torch.ops.keel._transform.default


class Kind(enum.IntEnum):
    """As in ops/common/kind.h."""

    C2C = 0
    R2C_TWOSIDED = 1
    C2R_TWOSIDED = 2
    R2C = 3
    C2R = 4


class Scaling(enum.IntEnum):
    """What a result is divided by. The number is also that power of the length's square root."""

    NONE = 0
    ROOT_N = 1
    N = 2


@dataclass(eq=False)
class Transform:
    """The arguments of `keel::_transform` that compute `result` from `source`."""

    source: fx.Node
    result: fx.Node
    dims: list[int]
    lengths: list[int]
    """They may be dynamic, and so may any size."""
    kind: Kind
    inverse: bool
    scaling: Scaling
    swapped_weights: bool = False
    traced: fx.Node | None = None
    """PyTorch's operator that it replaces."""
    absorbed: list[str] = field(default_factory=list)

    @staticmethod
    def of(node: fx.Node) -> "Transform | None":
        """That of a call of the operator, if its sizes are known and it is not centred."""
        if node.target != TRANSFORM:
            return None
        source, dims, lengths, _, kind, inverse, scaling, swapped, centered, precision, _ = (
            graph.with_sizes(graph.arguments(node)).values()
        )
        is_known = _has_known_sizes(source) and _has_known_sizes(node)
        is_known = is_known and can_compute(node.graph, lengths)
        if centered or precision.itemsize == 2 or not is_known or inductor.depends_on_data(lengths):
            return None
        return Transform(
            source, node, list(dims), list(lengths), Kind(kind), inverse, Scaling(scaling), swapped
        )

    def emit(self, output_sizes: list[int], order: list[int]) -> fx.Node:
        return emit(
            self.source.graph, TRANSFORM, self.source, self.dims, self.lengths, output_sizes,
            int(self.kind), self.inverse, int(self.scaling), self.swapped_weights, False,
            value(self.result).dtype.to_real(), order,
        )  # fmt: skip

    def length(self, dim: int) -> int:
        return self.lengths[self.dims.index(dim)]

    def input_size(self, dim: int) -> int:
        return value(self.source).size(dim)

    def output_size(self, dim: int) -> int:
        return value(self.result).size(dim)


def _has_known_sizes(node: fx.Node) -> bool:
    return graph.is_rewritable(node) and can_compute(node.graph, value(node).shape)


def _describe(node: fx.Node) -> Transform | None:
    given = graph.arguments(node)
    source, dims = given["self"], list(given["dim"])
    if not dims or not all(isinstance(dim, int) and dim >= 0 for dim in dims):
        return None
    if not (_has_known_sizes(node) and _has_known_sizes(source)):
        return None
    if value(source).dtype.to_real() not in (torch.float32, torch.float64):
        return None
    lengths = [value(source).size(dim) for dim in dims]
    if node.target == aten._fft_c2c.default:
        kind, inverse = Kind.C2C, not given["forward"]
    elif node.target == aten._fft_r2c.default:
        kind, inverse = Kind.R2C if given["onesided"] else Kind.R2C_TWOSIDED, False
    elif at_most(lengths[-1], value(node).size(dims[-1]) // 2 + 1):
        kind, inverse, lengths[-1] = Kind.C2R, True, value(node).size(dims[-1])
    else:
        return None
    scaling = Scaling(given["normalization"])
    return Transform(source, node, dims, lengths, kind, inverse, scaling, traced=node)


def is_zeros(node: fx.Node | complex) -> bool:
    if not isinstance(node, fx.Node):
        return node == 0
    return node.target == aten.full.default and graph.arguments(node)["fill_value"] == 0


def _starts_at_zero(given: dict[str, Any]) -> bool:
    return given["start"] in (0, None) and given["step"] == 1


def _differ_only_in(one: fx.Node, other: fx.Node, dims: list[int]) -> bool:
    """Whether the two differ only in sizes along `dims`."""
    if not (_has_known_sizes(one) and _has_known_sizes(other)):
        return False
    pairs = enumerate(zip(value(one).shape, value(other).shape, strict=True))
    return all(dim in dims or same_size(size, same) for dim, (size, same) in pairs)


def lies_in(part: fx.Node, whole: fx.Node, dims: list[int], starts: list[int]) -> bool:
    """Whether it fits at that place, and is smaller only along `dims`."""
    return (
        _differ_only_in(part, whole, dims)
        and value(part).dtype == value(whole).dtype
        and all(
            starts[d] >= 0 and at_most(starts[d] + value(part).size(d), value(whole).size(d))
            for d in dims
        )
    )


def _is_corner(corner: fx.Node, whole: fx.Node, dims: list[int]) -> bool:
    return lies_in(corner, whole, dims, [0] * value(whole).dim())


def _moves_only_ends(pad: list[object]) -> bool:
    return all(before == 0 for before in pad[::2])


def _unpadded(node: fx.Node) -> fx.Node | None:
    """The tensor that `node` has at the start of each dimension, if the rest is zeros."""
    inner: fx.Node | None = None
    if node.target == aten.constant_pad_nd.default:
        given = graph.arguments(node)
        if given["value"] == 0 and _moves_only_ends(given["pad"]):
            inner = given["self"]
    elif node.target == aten.slice_scatter.default:
        given = graph.arguments(node)
        if is_zeros(given["self"]) and _starts_at_zero(given):
            inner = given["src"]
    elif node.target == aten.copy.default:
        inner = graph.arguments(node)["src"]
        if not same_sizes(value(node).shape, value(inner).shape):
            return None
    return inner if inner is not None and value(inner).dtype == value(node).dtype else None


def _absorb_load(transform: Transform) -> bool:
    node = transform.source
    if len(node.users) > 1:
        return False
    if (inner := _unpadded(node)) and _is_corner(inner, node, transform.dims):
        transform.absorbed.append("padding")
    elif node.target == prims.convert_element_type.default:
        inner = node.all_input_nodes[0]
        cast = value(inner).dtype, value(node).dtype
        if transform.kind == Kind.C2C and cast[0] == cast[1].to_real():
            transform.kind = Kind.R2C_TWOSIDED
        elif cast not in ((torch.float16, torch.float32), (torch.bfloat16, torch.float32)):
            return False
        transform.absorbed.append("a cast")
    else:
        return False
    transform.source = inner
    return True


def only_user(node: fx.Node) -> fx.Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def _crops(node: fx.Node) -> bool:
    if node.target == aten.slice.Tensor:
        return _starts_at_zero(graph.arguments(node))
    is_pad = node.target == aten.constant_pad_nd.default
    return is_pad and _moves_only_ends(graph.arguments(node)["pad"])


def _absorb_store(transform: Transform, exposed: set[fx.Node]) -> bool:
    node = transform.result
    if (user := only_user(node)) is None or (graph.is_view(user) and graph.base(user) in exposed):
        return False
    if _crops(user) and _is_corner(user, node, transform.dims):
        transform.absorbed.append("cropping")
    elif user.target == with_dim_order:
        pass  # Its layout becomes the transform's.
    elif transform.kind == Kind.C2C and (part := only_user(user)):
        if not complex_rules.selects_a_part(part) or graph.arguments(part)["index"] % 2:
            return False
        transform.kind, user = Kind.C2R_TWOSIDED, part
        transform.absorbed.append("the real part")
    else:
        return False
    transform.result = user
    return True


def _absorb_doubling(transform: Transform) -> None:
    """PyTorch's gradient of `irfft` is an R2C whose interior bins are then doubled."""
    spectrum, dim = transform.result, transform.dims[-1]
    if transform.kind != Kind.R2C or len(spectrum.users) != 2:
        return
    interior, scatter = sorted(spectrum.users)
    if (interior.target, scatter.target) != (aten.slice.Tensor, aten.slice_scatter.default):
        return
    doubled = graph.arguments(scatter)["src"]
    places = (
        [graph.arguments(n)[x] for x in ("dim", "start", "step")] for n in (interior, scatter)
    )
    if (
        scatter.args[0] is spectrum
        and doubled.target in (aten.mul.Scalar, aten.mul.Tensor)
        and doubled.args == (interior, 2)
        and (only_user(interior), only_user(doubled)) == (doubled, scatter)
        and all(place == [dim, 1, 1] for place in places)
        and same_size(value(interior).size(dim) + transform.output_size(dim), transform.length(dim))
    ):
        transform.result, transform.swapped_weights = scatter, True
        transform.absorbed.append("the weights of a gradient")


def _halve(transform: Transform) -> None:
    """The real part of a transform of one side of a spectrum is a C2R that counts each bin once.
    That is the form that PyTorch gives to the gradient of `rfft`.
    """
    dim, length = transform.dims[-1], transform.lengths[-1]
    if transform.kind == Kind.C2R_TWOSIDED and at_most(transform.input_size(dim), length // 2 + 1):
        transform.kind, transform.swapped_weights = Kind.C2R, True


def find_transforms(fx_graph: fx.Graph, exposed: set[fx.Node]) -> list[Transform]:
    """In the graph's order, each with all that it can absorb. No node is absorbed twice."""
    found = [_describe(node) for node in fx_graph.nodes if node.target in graph.ATEN_TRANSFORMS]
    transforms = [transform for transform in found if transform is not None]
    for transform in transforms:
        _absorb_doubling(transform)
        while _absorb_store(transform, exposed):
            pass
    results = {transform.result for transform in transforms}
    for transform in transforms:
        while transform.source not in results and _absorb_load(transform):
            pass
        _halve(transform)
    return transforms


def substitute(old: fx.Node, new: fx.Node, transforms: list[Transform]) -> None:
    graph.replace(old, new)
    for transform in transforms:
        if transform.source is old:
            transform.source = new


def replace_transforms(fx_graph: fx.Graph, transforms: list[Transform], report: Report) -> None:
    """Keel's operator also takes a transform that absorbs nothing, since it can keep its input's
    layout and its fake kernel has the true strides.
    """
    constrained = graph.constrained_bases(fx_graph, ignored=[each.traced for each in transforms])
    for each in transforms:
        old = each.result
        with fx_graph.inserting_before(old):
            order = graph.dim_order(old) if graph.base(old) in constrained else []
            substitute(old, each.emit([each.output_size(d) for d in each.dims], order), transforms)
        if each.absorbed:
            report.fused(" and ".join(dict.fromkeys(each.absorbed)), "a transform")
    fx_graph.eliminate_dead_code()
    for node in fx_graph.nodes:
        if node.target in graph.ATEN_TRANSFORMS:
            report.left(str(node.target), "of its dtype or device, or a size that no input gives")
