"""Replaces convolutions by `keel::_convolve`, where transforms of its own choice are faster."""

import math
from collections.abc import Iterator

import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from torch_keel._compat import inductor
from torch_keel._compile import gradients, graph
from torch_keel._compile.codegen.block_pass import Pass
from torch_keel._compile.graph import aten, emit, value
from torch_keel._compile.report import Report
from torch_keel._compile.sizes import are_static, same_sizes
from torch_keel._compile.spectral_products import (
    Convolution,
    Operand,
    find_convolutions,
    without_shared_spectra,
)
from torch_keel._compile.transforms import (
    TRANSFORM,
    Kind,
    Scaling,
    Transform,
    find_transforms,
    substitute,
)

_SHORT_FILTER = 4
"""Overlap-save gains on a filter that is this many times shorter than the transform."""
_MAX_RADIX = 31


def _is_fast(length: int, *, is_real: bool) -> bool:
    """Whether it is static, has only factors that are radices, and lets real values go in pairs."""
    if not isinstance(length, int) or (is_real and length % 2):
        return False
    return pow(math.factorial(_MAX_RADIX), length.bit_length(), length) == 0


def _fast_length(needed: int) -> int:
    """There are four to an octave, as for `fftconv`."""
    step = 1 << max(needed.bit_length() - 3, 1)
    return -(-needed // step) * step


def _pays(convolution: Convolution) -> bool:
    """Otherwise generated kernels transform as much, and also take the work around them."""
    signal, taps, inverse = convolution.signal, convolution.taps, convolution.inverse
    nodes = signal.samples, taps.samples, convolution.result
    sizes = [inductor.example_size(value(node).size(-1)) for node in nodes]
    if taps.is_conjugated and sizes[1] > 2 * sizes[0] and sizes[1] < 2 * sizes[2]:
        return False  # A correlation cannot swap its operands, to cut the longer into segments.
    # The operator has three transforms for each row of the product, which is then summed.
    product, ndim = value(convolution.path[-1]), len(inverse.dims)
    rows = [inductor.example_size(math.prod(value(x).shape[:-ndim])) for x in nodes]
    if max(rows) < inductor.example_size(math.prod(product.shape[:-ndim])):
        return False
    *others, last = inverse.lengths
    are_fast = (_is_fast(length, is_real=False) for length in others)
    if not (_is_fast(last, is_real=inverse.kind != Kind.C2C) and all(are_fast)):
        return True
    return ndim == 1 and (
        _SHORT_FILTER * min(sizes) <= inverse.lengths[0]
        or bool(Pass.of(signal.transform).why_not_generated())
    )


def _chosen(transforms: list[Transform], exposed: set[fx.Node]) -> list[Convolution]:
    return without_shared_spectra(list(filter(_pays, find_convolutions(transforms, exposed))))


def _nodes_after_samples(operand: Operand) -> Iterator[fx.Node]:
    """Those that its values pass through, on their way to the product."""
    node = operand.path[0]
    while node is not operand.samples:
        yield node
        node = graph.arguments(node).get("src") or node.all_input_nodes[0]


def save_samples(joint_graph: fx.Graph) -> None:
    """The gradients of a convolution are correlations. With the samples saved in place of their
    spectra, the backward graph has all of each, and is rewritten as any other.
    """
    backward = gradients.backward_nodes(joint_graph)
    exposed = graph.exposed_bases(joint_graph) - backward
    for convolution in _chosen(find_transforms(joint_graph, exposed), exposed):
        for operand in (convolution.signal, convolution.taps):
            is_saved = convolution.result in backward and operand.samples not in backward
            if is_saved and not gradients.is_checkpointed(operand.transform.result):
                nodes = list(_nodes_after_samples(operand))
                for node in nodes:
                    node.meta.setdefault("recompute", CheckpointPolicy.MUST_RECOMPUTE)
                gradients.save_a_copy(operand.samples, nodes)


def _with_batch_of(path: list[fx.Node], values: fx.Node, ndim: int) -> fx.Node:
    """Does to the batch of the values what the nodes, from the last, do to that of the spectra."""
    for node in path[-2::-1]:
        sizes = [*value(node).shape[:-ndim], *value(values).shape[-ndim:]]
        if node.target == aten.sum.dim_IntList:
            values = emit(node.graph, node.target, values, *node.args[1:], **node.kwargs)
        elif not same_sizes(sizes, value(values).shape):
            view = node.target if node.target == aten.expand.default else aten.reshape.default
            values = emit(node.graph, view, values, sizes)
    return values


class _Emitter:
    """As in `fftconv`, plain transforms take all dimensions but the last."""

    def __init__(self, convolution: Convolution) -> None:
        self._convolution, self._graph = convolution, convolution.result.graph
        self._ndim = len(convolution.inverse.dims)
        self._dims = range(-self._ndim, -1)
        self._precision = value(convolution.result).dtype.to_real()
        self._lengths = [self._length(dim) for dim in self._dims]

    def _length(self, dim: int) -> int:
        given = self._convolution.inverse.lengths[dim]
        may_grow = are_static([given]) and self._convolution.is_linear(dim)
        return _fast_length(given) if may_grow and not _is_fast(given, is_real=True) else given

    def _transform(self, source: fx.Node, sizes: list[int], kind: Kind, inverse: bool) -> fx.Node:
        dims = [dim + value(source).dim() for dim in self._dims]
        return emit(
            self._graph, TRANSFORM, source, dims, self._lengths, sizes, int(kind), inverse,
            int(Scaling.N if inverse else Scaling.NONE), False, False, self._precision,
            list(range(value(source).dim())),
        )  # fmt: skip

    def _rows(self, operand: Operand) -> fx.Node:
        rows = _with_batch_of(operand.path, operand.samples, self._ndim)
        while value(rows).dim() < value(self._convolution.path[-1]).dim():
            rows = emit(self._graph, aten.unsqueeze.default, rows, 0)
        if not self._dims:
            return rows
        if any(operand.zeros[:-1]):
            pad = [amount for dim in self._dims[::-1] for amount in (operand.zeros[dim], 0)]
            rows = emit(self._graph, aten.constant_pad_nd.default, rows, [0, 0, *pad], 0)
        if graph.is_complex(rows):
            return self._transform(rows, self._lengths, Kind.C2C, inverse=False)
        bins = [*self._lengths[:-1], self._lengths[-1] // 2 + 1]
        return self._transform(rows, bins, Kind.R2C, inverse=False)

    def _from_rows(self, rows: fx.Node) -> fx.Node:
        starts, old = self._convolution.starts, self._convolution.result
        ends = [starts[dim] + value(old).size(dim) for dim in self._dims]
        kind = Kind.C2C if graph.is_complex(old) else Kind.C2R
        result = self._transform(rows, ends, kind, inverse=True)
        for dim in self._dims:
            if starts[dim]:
                result = emit(self._graph, aten.slice.Tensor, result, dim, starts[dim])
        return result

    def emit(self) -> fx.Node:
        each = self._convolution
        result = emit(
            self._graph, torch.ops.keel._convolve.default, self._rows(each.signal),
            self._rows(each.taps), each.first_result(-1), value(each.result).size(-1),
            each.taps.is_conjugated, self._precision,
        )  # fmt: skip
        result = _with_batch_of(each.path, result, self._ndim)
        result = self._from_rows(result) if self._dims else result
        is_scaled = not math.isclose(each.scale, 1, rel_tol=1e-15)
        return emit(self._graph, aten.mul.Tensor, result, each.scale) if is_scaled else result


def fuse_convolutions(fx_graph: fx.Graph, transforms: list[Transform], report: Report) -> None:
    """Takes the transforms that it fuses out of the list."""
    constrained = graph.constrained_bases(fx_graph, ignored=[each.traced for each in transforms])
    # From the last, since the result of one may be the samples of a later one.
    for each in reversed(_chosen(transforms, constrained)):
        old = each.result
        with fx_graph.inserting_before(old):
            new = _Emitter(each).emit()
            is_constrained = graph.base(old) in constrained
            substitute(old, graph.with_layout_of(old, new) if is_constrained else new, transforms)
        fused = each.inverse, each.signal.transform, each.taps.transform
        transforms[:] = [transform for transform in transforms if transform not in fused]
        name = "a correlation" if each.taps.is_conjugated else "a convolution"
        report.fused("three transforms and a product", name)
    fx_graph.eliminate_dead_code()
