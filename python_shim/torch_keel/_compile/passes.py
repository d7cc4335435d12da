"""What Keel adds to a compilation by Inductor, while the override is on."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

from torch import Tensor, fx

import torch_keel
from torch_keel._compat import inductor
from torch_keel._compile import (
    complex_parts,
    convolutions,
    graph,
    hook,
    repairs,
    short_time,
    transforms,
)
from torch_keel._compile.graph import aten
from torch_keel._compile.report import Report
from torch_keel._library import api


@functools.cache
def _source_digest() -> str:
    sources = [*sorted(Path(__file__).parent.glob("*.py")), Path(inductor.__file__)]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


class SpectralFusion(inductor.GraphPass):
    def __call__(self, fx_graph: fx.Graph) -> None:
        if not any(graph.is_complex(node) for node in fx_graph.nodes):
            return
        report = Report()
        inductor.sort_topologically(fx_graph)
        with inductor.fake_tensors():
            repairs.fold_conjugated_numbers(fx_graph)
            repairs.resolve_gradients(fx_graph)
            if inductor.uses_cuda_graphs():
                repairs.resolve_conjugated_outputs(fx_graph)
            found = transforms.find_transforms(fx_graph)
            convolutions.fuse_convolutions(found, report)
            short_time.fuse_short_time_transforms(found, report)
            transforms.fuse_loads_and_stores(found, report)
            fx_graph.eliminate_dead_code()
            repairs.pin_layouts(fx_graph)
            complex_parts.split_into_parts(fx_graph, report)
            fx_graph.eliminate_dead_code()
        for line in report.lines():
            api.log_info(f"torch.compile: {line}")

    def uuid(self) -> str:
        return f"keel {torch_keel.__version__} {_source_digest()}"


def _is_complex_on_a_gpu(example: object) -> bool:
    return (
        isinstance(example, Tensor)
        and example.is_complex()
        and example.device.type in graph.DEVICE_TYPES
    )


def _decompose_add(one: Tensor, other: Tensor | complex, *, alpha: complex = 1) -> object:
    """Inductor's own form of a complex sum hides it behind views and two copies. As a plain `add`,
    a sum with zeros would be replaced by the other operand, and then alias it.
    """
    if alpha == 1 and all(isinstance(each, Tensor) and each.is_complex() for each in (one, other)):
        return aten.sub.Tensor(one, other, alpha=-1)
    return NotImplemented


inductor.decompose_with_pass(SpectralFusion, aten.add.Tensor, _decompose_add)


def compile_graph(
    compile_fx: Callable[..., object], *arguments: object, **options: object
) -> object:
    """A graph with no complex tensor is compiled just as without Keel, with the same cache keys."""
    call = inductor.CompileCall(compile_fx, *arguments, **options)
    # `compile_fx` calls itself, once it has applied its options.
    has_the_pass = any(isinstance(each, SpectralFusion) for each in call.post_grad_passes())
    if has_the_pass or not call.generates_python():
        return call.run()
    if any(map(_is_complex_on_a_gpu, call.example_values())):
        inductor.guard_on_global(hook.__name__, "enabled")
        if hook.enabled:
            call.append_post_grad_pass(SpectralFusion())
    return call.run()
