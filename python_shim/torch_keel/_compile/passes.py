"""What Keel adds to a compilation by Inductor, while the override is on."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor, fx

import torch_keel
from torch_keel._compat import inductor
from torch_keel._compile import (
    complex_parts,
    convolutions,
    decompositions,
    gradients,
    graph,
    hook,
    in_place,
    mixing,
    repairs,
    rewrites,
    scalars,
    sizes,
    spectrograms,
    transforms,
    views,
)
from torch_keel._compile.codegen import fusion
from torch_keel._compile.report import Report
from torch_keel._library import api


@functools.cache
def _identity() -> str:
    """That of the passes, for the caches."""
    sources = [*sorted(Path(__file__).parent.rglob("*.py")), Path(inductor.__file__)]
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    return f"keel {torch_keel.__version__} {digest.hexdigest()}"


def _count_passes(fx_graph: fx.Graph) -> int:
    """One for each call that touches complex memory, and for each dimension of a transform."""
    count = 0
    for node in fx_graph.nodes:
        if node.target in (*graph.ATEN_TRANSFORMS, transforms.TRANSFORM):
            count += len(node.args[1])
        elif graph.namespace(node) in ("aten", "prims", "keel") and not graph.is_view(node):
            is_keels = graph.namespace(node) == "keel"
            count += is_keels or any(map(graph.is_complex, (node, *node.all_input_nodes)))
    return count


def _publish(report: Report, reports: list[Report] | None) -> None:
    if reports is not None:
        reports.append(report)
    for line in report.lines():
        api.log_info(f"torch.compile: {line}")


class JointRewrites(inductor.GraphPass):
    """What has to be done before the forward graph and the backward graph are parted."""

    def __call__(self, fx_graph: fx.Graph) -> None:
        with inductor.fake_tensors():
            sizes.take_from_inputs(fx_graph)
            mixing.replace_products(fx_graph)
            convolutions.save_samples(fx_graph)
            spectrograms.save_signals(fx_graph)
        gradients.recompute_free_values(fx_graph)

    def uuid(self) -> str:
        return _identity()


class SpectralFusion(inductor.GraphPass):
    """With a list for its reports, it turns the caches off, so that it is sure to run."""

    def __init__(self, reports: list[Report] | None = None) -> None:
        self._reports = reports

    def __call__(self, fx_graph: fx.Graph) -> None:
        if not any(graph.is_complex(node) for node in fx_graph.nodes):
            return
        report, passes_before = Report(), _count_passes(fx_graph)
        inductor.sort_topologically(fx_graph)
        with inductor.fake_tensors():
            sizes.take_from_inputs(fx_graph)
            gradients.close_gaps(fx_graph)
            repairs.fold_conjugated_numbers(fx_graph)
            repairs.resolve_gradients(fx_graph)
            in_place.separate_overwritten_updates(fx_graph)
            if inductor.uses_cuda_graphs():
                repairs.resolve_conjugated_outputs(fx_graph)
            scalars.move_to_the_gpu(fx_graph)
            rewrites.rewrite_for_fusion(fx_graph, report)
            mixing.keep_modes_innermost(fx_graph, report)
            found = transforms.find_transforms(fx_graph, graph.exposed_bases(fx_graph))
            convolutions.fuse_convolutions(fx_graph, found, report)
            transforms.replace_transforms(fx_graph, found, report)
            fusion.fuse_transforms(fx_graph, report)
            repairs.pin_layouts(fx_graph)
            results = complex_parts.split_into_parts(fx_graph, report)
            fx_graph.eliminate_dead_code()
            in_place.keep_scatters_out_of_place(fx_graph)
            views.lower_views(fx_graph)
        report.passes(passes_before, _count_passes(fx_graph) + results)
        _publish(report, self._reports)

    def uuid(self) -> str | None:
        return _identity() if self._reports is None else None


def _is_complex_on_a_gpu(example: object) -> bool:
    return (
        isinstance(example, Tensor)
        and example.is_complex()
        and example.device.type in graph.DEVICE_TYPES
    )


for _operator, _function in decompositions.TABLE.items():
    inductor.decompose_with_pass(SpectralFusion, _operator, _function)


def _add_passes(call: inductor.CompileCall, reports: list[Report] | None = None) -> None:
    report = Report()
    spectrograms.fuse_spectrograms(call.module(), report)
    _publish(report, reports)
    call.append_pass(inductor.JOINT_PASSES, JointRewrites())
    call.append_pass(inductor.POST_GRAD_PASSES, SpectralFusion(reports))


def _compile_for_explain(call: inductor.CompileCall) -> Callable[..., object]:
    reports: list[Report] = []
    _add_passes(call, reports)
    compiled: Any = call.run()

    @functools.wraps(compiled)
    def run(*arguments: object) -> object:
        hook.explained.append(reports)
        return compiled(*arguments)

    return run


def compile_graph(
    compile_fx: Callable[..., object], *arguments: object, **options: object
) -> object:
    """A graph with no complex tensor is compiled just as without Keel, with the same cache keys."""
    call = inductor.CompileCall(compile_fx, *arguments, **options)
    # `compile_fx` calls itself, once it has applied its options.
    passes = call.passes(inductor.POST_GRAD_PASSES)
    if any(isinstance(each, SpectralFusion) for each in passes) or not call.generates_python():
        return call.run()
    if not any(map(_is_complex_on_a_gpu, call.example_values())):
        return call.run()
    for name in ("enabled", "explaining"):
        inductor.guard_on_global(hook.__name__, name)
    if hook.explaining:
        return _compile_for_explain(call)
    if hook.enabled:
        _add_passes(call)
    return call.run()
