"""Fuses each transform with the nodes around it, and with the inverse transform that follows."""

import contextlib
import copy
from collections.abc import Iterator

from torch import fx

from torch_keel._compat import inductor
from torch_keel._compile import graph
from torch_keel._compile.codegen import producers, pruning, slices, splitting
from torch_keel._compile.codegen.block_pass import Pass
from torch_keel._compile.codegen.consumers import Chain
from torch_keel._compile.codegen.function import TooLargeError, is_accessible
from torch_keel._compile.codegen.kernel import Kernel, element_of
from torch_keel._compile.graph import value
from torch_keel._compile.report import Report
from torch_keel._compile.sizes import same_size
from torch_keel._compile.transforms import TRANSFORM, Kind, Transform

_MAY_FOLLOW = {
    Kind.R2C: (Kind.C2R,),
    Kind.R2C_TWOSIDED: (Kind.C2C, Kind.C2R_TWOSIDED),
    Kind.C2C: (Kind.C2C, Kind.C2R_TWOSIDED),
}


def _described(node: fx.Node) -> Transform | None:
    transform = Transform.of(node)
    is_usable = transform and is_accessible(node) and is_accessible(transform.source)
    return transform if is_usable else None


def _chain(transform: Transform, upstream: fx.Node | None = None) -> Chain:
    return Chain(element_of(transform, transform.result), upstream)


def _follows(first: Transform, second: Transform) -> bool:
    """Whether `second` takes the spectrum of `first` along the same dimensions and lengths."""
    ours, theirs = value(first.result).shape, value(second.source).shape
    batch = [dim for dim in range(len(ours)) if dim not in first.dims]
    return (
        second.kind in _MAY_FOLLOW.get(first.kind, ())
        and sorted(first.dims) == sorted(second.dims)
        and all(same_size(first.length(dim), second.length(dim)) for dim in first.dims)
        and (first.kind != Kind.R2C or first.dims[-1] == second.dims[-1])
        and value(first.result).dtype == value(second.source).dtype
        and all(same_size(ours[dim], theirs[dim]) for dim in batch)
    )


def _partner(first: Transform, chain: Chain) -> Transform | None:
    """A transform whose source a thread can compute from its own bin of the first's spectrum."""
    for node in chain.nodes_in_place():
        for user in node.users:
            if (second := _described(user)) and _follows(first, second):
                return second
    return None


def _has_work_around(transform: Transform, constrained: set[fx.Node]) -> bool:
    store = _chain(transform).stores(constrained)[0]
    return not all(map(graph.is_view, (*producers.loads(transform)[0], *store[1:])))


def _split_all(fx_graph: fx.Graph) -> set[fx.Node]:
    """Splits those over several dimensions that have something to fuse. Returns their passes."""
    passes: set[fx.Node] = set()
    first_dims: dict[fx.Node, int] = {}
    for node in fx_graph.find_nodes(op="call_function", target=TRANSFORM):
        whole = _described(node)
        if whole is None or len(whole.dims) == 1:
            continue
        constrained, first = graph.constrained_bases(fx_graph), first_dims.get(node)
        pruning.prune(whole, constrained)
        is_pruned = pruning.is_pruned(whole)
        if len(whole.dims) == 2 and not (is_pruned or Pass.of(whole).why_not_generated()):
            continue
        shared = [dim for dim in splitting.complex_dims(whole) if dim != first]
        partner = _partner(whole, _chain(whole)) if shared else None
        if partner:
            first_dims.setdefault(partner.result, shared[0])
        if partner or first is not None or is_pruned or _has_work_around(whole, constrained):
            last = first_dims[partner.result] if partner else None
            passes.update(splitting.split(whole, constrained, first, last))
    return passes


def _copy(kernel: Kernel) -> Kernel:
    other = copy.copy(kernel)
    other.arguments = kernel.arguments.copy()
    other.bodies, other.fused = list(kernel.bodies), set(kernel.fused)
    return other


def _starts(first: Transform, chain: Chain, constrained: set[fx.Node]) -> Iterator[Kernel]:
    """Kernels with all but their store, from the one that fuses the most."""
    second = _partner(first, chain) if len(first.dims) == 1 else None
    for transforms in ([first, second], [first]) if second else ([first],):
        loads = producers.loads(first)
        for inlined in loads:
            kernel = Kernel(transforms, constrained)
            with contextlib.suppress(TooLargeError):
                kernel.load(inlined, max(loads, key=len))
                if len(transforms) == 2:
                    kernel.spectral(chain)
                yield kernel
                break


def _kernels(first: Transform) -> Iterator[Kernel]:
    """For each start, the one with the best store that fits."""
    chain, constrained = _chain(first), graph.constrained_bases(first.result.graph)
    for start in _starts(first, chain, constrained):
        last = start.transforms[-1]
        last_chain = chain if last is first else _chain(last, upstream=first.result)
        for region in last_chain.stores(constrained):
            kernel = _copy(start)
            with contextlib.suppress(TooLargeError):
                kernel.store(last_chain, region)
                yield kernel
                break


def _fuse(first: Transform, is_a_pass: bool, report: Report) -> None:
    reason = ""
    for kernel in _kernels(first):
        if not (kernel.fused or is_a_pass or len(kernel.transforms) == 2):
            break
        reason = kernel.as_pass().why_not_generated()
        if not (reason or (kernel.arguments.operands and kernel.has_its_sizes())):
            reason = "the graph's inputs do not give its values or its sizes"
        if not reason:
            report.fused_kernel((n.target for n in sorted(kernel.fused)), len(kernel.transforms))
            kernel.emit()
            return
    if reason:
        report.left("a transform apart from its neighbours", reason)


def fuse_transforms(fx_graph: fx.Graph, report: Report) -> None:
    if inductor.mutates_before_its_end(fx_graph):
        report.left("the transforms apart from their neighbours", "the graph writes in place")
        return
    slices.drop_copies_into_slices(fx_graph)
    passes = _split_all(fx_graph)
    for node in fx_graph.find_nodes(op="call_function", target=TRANSFORM):
        # One that was fused as the second of two has lost its users.
        if node.users and (first := _described(node)) and len(first.dims) <= 2:
            _fuse(first, node in passes, report)
