"""What Keel's passes use of the private parts of Dynamo and Inductor."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import AttrSource
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._higher_order_ops.triton_kernel_wrap import triton_kernel_wrapper_mutation
from torch._inductor import config, custom_graph_pass, decomposition, ir, lowering
from torch._inductor.fx_passes import reinplace
from torch._inductor.graph import SubgraphLowering
from torch._inductor.pattern_matcher import stable_topological_sort
from torch._inductor.utils import convert_shape_to_inductor
from torch._inductor.virtualized import V
from torch._subclasses.fake_tensor import FakeTensor, unset_fake_temporarily
from torch.fx.experimental.symbolic_shapes import (
    free_symbols,
    free_unbacked_symbols,
    statically_known_true,
)
from torch.utils._sympy.functions import PowByNatural, PythonMod

from torch_keel._compile.operators import with_dim_order

GraphPass = custom_graph_pass.CustomGraphPass
sort_topologically = stable_topological_sort
JOINT_PASSES, POST_GRAD_PASSES = "joint_custom_post_pass", "post_grad_custom_post_pass"
DYNAMO_VALUE = "example_value"
"""The key of a node's fake value in Dynamo's graph."""


class CompileCall:
    """The arguments of one call of `compile_fx`."""

    def __init__(
        self, compile_fx: Callable[..., object], *arguments: object, **options: object
    ) -> None:
        self._compile_fx = compile_fx
        self._arguments = inspect.signature(compile_fx).bind(*arguments, **options).arguments

    def run(self) -> object:
        return self._compile_fx(**self._arguments)

    def option(self, name: str) -> Any:  # noqa: ANN401
        return (self._arguments.get("config_patches") or {}).get(name, getattr(config, name))

    def module(self) -> fx.GraphModule:
        module: fx.GraphModule = self._arguments["model_"]
        return module

    def example_values(self) -> Iterator[object]:
        """The values of the graph's nodes, and of its subgraphs', as Dynamo or export left them."""
        for module in self.module().modules():
            if isinstance(module, fx.GraphModule):
                for node in module.graph.nodes:
                    yield node.meta.get(DYNAMO_VALUE, node.meta.get("val"))

    def generates_python(self) -> bool:
        """False for AOTInductor and its kin, whose results have to run without Keel."""
        return not (V.aot_compilation or self.option("cpp_wrapper") or self.option("fx_wrapper"))

    def passes(self, stage: str) -> list[Any]:
        return _as_list(self.option(stage))

    def append_pass(self, stage: str, graph_pass: GraphPass) -> None:
        """As an option of the call, it enters the cache keys, and reaches a backward graph that is
        compiled later.
        """
        passes = [*self.passes(stage), graph_pass]
        takes_lists = hasattr(custom_graph_pass, "get_custom_graph_passes")
        patches = self._arguments.get("config_patches") or {}
        self._arguments["config_patches"] = patches | {
            stage: passes if takes_lists else _Chain(passes)
        }


def decompose_with_pass(kind: type, operator: Any, function: Callable[..., object]) -> None:  # noqa: ANN401
    """Replaces Inductor's decomposition, in the compilations that have a pass of this kind. The
    function gets Inductor's as its first argument. A table given to `compile_fx` would turn off the
    graph cache of PyTorch 2.16.
    """
    usual = decomposition.decompositions[operator]

    def decompose(*arguments: object, **options: object) -> object:
        has_pass = any(
            isinstance(each, kind) for each in _as_list(config.post_grad_custom_post_pass)
        )
        return (partial(function, usual) if has_pass else usual)(*arguments, **options)

    decomposition.decompositions[operator] = decompose
    decomposition.fast_random_decomps.cache_clear()


def _as_list(passes: Any) -> list[Any]:  # noqa: ANN401
    if isinstance(passes, _Chain):
        return passes.passes
    return list(passes) if isinstance(passes, list | tuple) else [passes] * bool(passes)


class _Chain(GraphPass):
    """Several passes, for a PyTorch that takes only one."""

    def __init__(self, passes: list[Any]) -> None:
        self.passes = passes

    def __call__(self, graph: fx.Graph) -> None:
        for graph_pass in self.passes:
            graph_pass(graph)

    def uuid(self) -> tuple[object, ...] | None:
        """None turns caching off, as a pass with no identity does when it is alone."""
        ids = tuple(each.uuid() if isinstance(each, GraphPass) else None for each in self.passes)
        return ids if all(ids) else None


def guard_on_global(module: str, name: str) -> None:
    """Has Dynamo, if it is the caller, compile again when that boolean changes."""
    try:
        translator = InstructionTranslator.current_tx()
    except AttributeError:
        return
    if translator is not None:
        source = AttrSource(translator.import_source(module), name)
        install_guard(source.make_guard(GuardBuilder.CONSTANT_MATCH))


@contextlib.contextmanager
def fake_tensors() -> Iterator[None]:
    """In a pass: operators make the fake tensors that nodes hold."""
    with V.fake_mode, enable_python_dispatcher():
        yield


@contextlib.contextmanager
def real_tensors() -> Iterator[None]:
    """Inside `fake_tensors`: operators compute again."""
    with unset_fake_temporarily():
        yield


def is_plain_tensor(example: object) -> bool:
    """Whether a fake value stands for neither a subclass nor a wrapper of `torch.func`."""
    return type(example) is FakeTensor


def update_dynamo_values(module: fx.GraphModule, nodes: Sequence[fx.Node]) -> None:
    """Computes those of nodes that have been changed. Each gave a tensor."""
    interpreter = fx.Interpreter(module)
    for node in nodes:
        old = node.meta[DYNAMO_VALUE]
        args, kwargs = fx.map_arg((node.args, node.kwargs), lambda each: each.meta[DYNAMO_VALUE])
        with old.fake_mode, enable_python_dispatcher(), torch.set_grad_enabled(old.requires_grad):
            node.meta[DYNAMO_VALUE] = getattr(interpreter, node.op)(node.target, args, kwargs)


def depends_on_data(example: object) -> bool:
    """Of a fake tensor, a dynamic number or a list of those."""
    return bool(free_unbacked_symbols(example))


def is_known(condition: bool | torch.SymBool) -> bool:
    """Whether it holds in every call. It adds no guard."""
    return statically_known_true(condition)


def expression(size: torch.SymInt) -> Any:  # noqa: ANN401
    """In SymPy."""
    return size.node.expr


Remainder: Any = PythonMod
"""The class of the expression `a % b`."""


def has_integer_power(number: torch.SymInt | torch.SymFloat) -> bool:
    """With a dynamic exponent. Inductor recurses without end on the range of `(-1) ** n`."""
    return bool(number.node.expr.has(PowByNatural))


def example_size(size: int | torch.SymInt) -> int:
    """What a size that does not depend on data is in this call. It adds no guard."""
    return size if isinstance(size, int) else int(size.node.hint)


def is_higher_order(node: fx.Node) -> bool:
    """Whether it calls a subgraph or a user's kernel, as `cond` does."""
    return isinstance(node.target, torch._ops.HigherOrderOperator)


def written_operands(node: fx.Node) -> list[fx.Node]:
    """Those that a node may write to, also after Inductor has made operators work in place."""
    target = node.target
    if is_higher_order(node) or target in reinplace.inplaceable_foreach_ops:
        return node.all_input_nodes
    if (
        target in reinplace.inplaceable_ops
        or target in reinplace._SCATTER_OP_TO_VIEW
        or target == torch.ops.aten.copy_.default
    ):
        return node.all_input_nodes[:1]
    is_mutable = isinstance(target, torch._ops.OpOverload) and target._schema.is_mutable
    return node.all_input_nodes if is_mutable else []


def mutates_before_its_end(graph: fx.Graph) -> bool:
    """Whether the order of its nodes matters beyond their arguments. The copies that update a
    functional graph's inputs come last.
    """
    nodes = [node for node in graph.nodes if node.op == "call_function"]
    while nodes and nodes[-1].target == torch.ops.aten.copy_.default:
        nodes.pop()
    return any(
        node.target is triton_kernel_wrapper_mutation
        or (isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable)
        for node in nodes
    )


def generates_code_for(node: fx.Node) -> bool:
    """False if it calls a library, whose inputs have to be in memory."""
    aten = torch.ops.aten
    libraries = (aten.mm, aten.bmm, aten.addmm, aten.baddbmm, aten.convolution)
    return (
        node.target in lowering.lowerings
        and node.target not in lowering.fallbacks
        and getattr(node.target, "overloadpacket", None) not in (None, *libraries)
    )


def takes_any_layout(node: fx.Node) -> bool:
    return torch.Tag.flexible_layout in getattr(node.target, "tags", ())


def uses_cuda_graphs() -> bool:
    return bool(config.triton.cudagraphs)


def is_saved_for_backward(graph: fx.Graph, output_index: int) -> bool:
    visible = graph.output_node().meta.get("user_visible_output_idxs")
    return bool(config.keep_output_stride and visible is not None and output_index not in visible)


def replace_output(old: fx.Node, new: fx.Node) -> None:
    """With its strides. Inductor would otherwise copy it to those that were traced."""
    output: Any = old.graph.output_node()
    if strides := output.meta.get("original_output_strides"):
        for index, node in enumerate(output.args[0]):
            if node is old:
                strides[index] = new.meta["val"].stride()
    output.replace_input_with(old, new)


def incoming_gradients(graph: fx.Graph) -> list[fx.Node]:
    """Only a backward graph has any."""
    return [node for node in graph.find_nodes(op="placeholder") if node.name.startswith("tangents")]


# Inductor expects this to have been decomposed by the time that Keel's pass adds it.
lowering.make_fallback(torch.ops.aten.resolve_neg.default, warn=False, override_decomp=True)


@lowering.register_lowering(with_dim_order, type_promotion_kind=None)
def _lower_with_dim_order(tensor: Any, order: Sequence[int]) -> object:  # noqa: ANN401
    strides = ir.FlexibleLayout.fill_ordered(tensor.get_size(), order[::-1])
    if not tensor.get_dtype().is_complex:
        return ir.ExternKernel.require_exact_strides(tensor, strides)
    if ir.significant_strides_equal(strides, tensor.get_stride(), tensor.get_size()):
        return tensor
    # Inductor cannot generate a copy of complex values.
    return lowering.fallback_handler(with_dim_order, add_to_fallback_set=False)(tensor, order)


_library = torch.library.Library("keel_inductor", "FRAGMENT")


def twin_of(operator: Any) -> Any:  # noqa: ANN401
    """Defines an operator that does the same as ATen's, and that Inductor's passes do not know.
    If it is a view, Inductor only notes the new strides where it can.
    """
    _library.define(str(operator._schema).removeprefix("aten::"))
    twin = getattr(getattr(torch.ops.keel_inductor, operator._opname), operator._overloadname)
    _library.impl(twin, operator, "CompositeExplicitAutograd")
    torch.library.register_fake(twin, operator, lib=_library)
    call = lowering.fallback_handler(operator, add_to_fallback_set=False)

    @lowering.register_lowering(twin, type_promotion_kind=None)
    def _(tensor: Any, *arguments: object, **options: object) -> object:  # noqa: ANN401
        view = _reinterpreted(tensor, operator, arguments) if operator.is_view else None
        return view or call(tensor, *arguments, **options)

    return twin


def _reinterpreted(tensor: Any, view: Any, arguments: Sequence[object]) -> object:  # noqa: ANN401
    """None unless the tensor is stored with a static layout, which allows the view. Also None in a
    subgraph, since its caller would add a result's storage offset a second time.
    """
    if isinstance(V.graph, SubgraphLowering) or not ir.is_storage_and_layout(tensor):
        return None
    storage, old = ir.as_storage_and_layout(tensor)
    if free_symbols([*old.size, *old.stride]):
        return None
    with unset_fake_temporarily():
        whole = torch.empty_strided([*map(int, old.size)], [*map(int, old.stride)], device="meta")
        part = view(whole, *arguments)
    if part.untyped_storage() is not whole.untyped_storage():
        return None
    sizes, strides = map(convert_shape_to_inductor, (part.shape, part.stride()))
    new = ir.FixedLayout(old.device, old.dtype, sizes, strides, old.offset + part.storage_offset())
    return ir.TensorBox(ir.ReinterpretView(data=storage, layout=new))
