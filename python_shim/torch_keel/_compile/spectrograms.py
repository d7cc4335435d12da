"""Replaces an STFT and its squared magnitude by `keel::spectrogram`, in Dynamo's graph.

That is before autograd, so the gradient is the operator's, which needs no spectrum in memory.
"""

import enum
import inspect
import operator
from typing import Any

import torch
from torch import Tensor, fx

from torch_keel._compat import inductor
from torch_keel._compile import gradients, graph
from torch_keel._compile.codegen import block_pass
from torch_keel._compile.report import Report

_OPTIONS: dict[str, Any] = {
    "n_fft": int, "hop_length": int | None, "win_length": int | None, "window": fx.Node | None,
    "center": bool, "pad_mode": str, "normalized": bool,
}  # fmt: skip
"""Those that `stft` and `spectrogram` share, in their order, with the types that both take."""
_MOVEMENTS = {
    "contiguous", "flatten", "getitem", "mT", "movedim", "narrow", "permute", "reshape", "squeeze",
    "transpose", "unflatten", "unsqueeze", "view",
}  # fmt: skip


class _Term(enum.Enum):
    """What a node is of the spectrum z."""

    Z, MAGNITUDE, PAIRS, REAL, IMAG, PAIRS_SQUARED, REAL_SQUARED, IMAG_SQUARED, POWER = range(9)


# Each key is an operation, the terms of its operands, and its other arguments.
_RULES: dict[tuple[object, ...], _Term] = {
    ("abs", _Term.Z): _Term.MAGNITUDE,
    ("real", _Term.Z): _Term.REAL,
    ("imag", _Term.Z): _Term.IMAG,
    ("view_as_real", _Term.Z): _Term.PAIRS,
    ("getitem", _Term.PAIRS, (..., 0)): _Term.REAL,
    ("getitem", _Term.PAIRS, (..., 1)): _Term.IMAG,
    ("add", _Term.REAL_SQUARED, _Term.IMAG_SQUARED): _Term.POWER,
    ("add", _Term.IMAG_SQUARED, _Term.REAL_SQUARED): _Term.POWER,
    ("sum", _Term.PAIRS_SQUARED, -1): _Term.POWER,
    **{
        spelling: square
        for term, square in (
            (_Term.MAGNITUDE, _Term.POWER),
            (_Term.PAIRS, _Term.PAIRS_SQUARED),
            (_Term.REAL, _Term.REAL_SQUARED),
            (_Term.IMAG, _Term.IMAG_SQUARED),
        )
        for spelling in (("square", term), ("pow", term, 2), ("mul", term, term))
    },
}


def _operation(node: fx.Node) -> tuple[str, list[Any]]:
    """Its name and arguments, whether it is a function, a method, an operator or an attribute."""
    arguments = [*node.args, *node.kwargs.values()]
    if node.op == "call_method":
        return str(node.target), arguments
    if node.target is getattr:
        return str(arguments[1]), arguments[:1]
    name = getattr(node.target, "__name__", "")
    is_known = any(getattr(module, name, None) is node.target for module in (torch, operator))
    return name if is_known else "", arguments


def _example(node: object) -> Any:  # noqa: ANN401
    return node.meta.get(inductor.DYNAMO_VALUE) if isinstance(node, fx.Node) else node


def _readers(node: fx.Node) -> list[fx.Node]:
    """Its users, apart from those that ask for its sizes, or for a phase that nothing uses."""
    names = {user: _operation(user)[0] for user in node.users}
    return [
        user
        for user, name in names.items()
        if name not in ("size", "shape") and (user.users or name != "angle" or user.kwargs)
    ]


def _moved(stft: fx.Node) -> list[fx.Node]:
    """It, and the nodes that then only move its values, each the only reader of the one before."""
    nodes = [stft]
    while len(readers := _readers(nodes[-1])) == 1:
        name, arguments = _operation(readers[0])
        others = map(_example, arguments[1:])
        if name not in _MOVEMENTS or any(isinstance(x, Tensor | torch.dtype) for x in others):
            break
        nodes.append(readers[0])
    return nodes


def _terms(spectrum: fx.Node) -> list[fx.Node] | None:
    """The nodes that compute its squared magnitude, if nothing else reads it or them."""
    terms, pending = {spectrum: _Term.Z}, set(_readers(spectrum))
    while pending:
        node = min(pending)
        name, arguments = _operation(node)
        key = (name, *(terms.get(x, x) if isinstance(x, fx.Node) else x for x in arguments))
        term = next((result for rule, result in _RULES.items() if rule == key), None)
        if term is None:
            return None
        terms[node] = term
        pending.remove(node)
        if term == _Term.POWER:
            return None if pending else list(terms)[1:]
        pending.update(node.users)
    return None


def _is_plain(moved: list[fx.Node], terms: list[fx.Node]) -> bool:
    """Whether they give a real power for each bin, all in one mode of autograd."""
    if not all(inductor.is_plain_tensor(_example(node)) for node in (*moved, *terms)):
        return False
    # A call that switches a mode, as `no_grad` does, has no value.
    between = (node for node in moved[0].graph.nodes if moved[0] < node < terms[-1])
    spectrum, power = _example(moved[-1]), _example(terms[-1])
    is_real = power.dtype == spectrum.dtype.to_real() and power.dim() == spectrum.dim()
    return is_real and all(inductor.DYNAMO_VALUE in node.meta for node in between)


def _spectrogram_arguments(stft: fx.Node) -> list[Any] | None:
    """If the operator's kernels take them."""
    bound = inspect.signature(torch.stft).bind(*stft.args, **stft.kwargs)
    bound.apply_defaults()
    given = bound.arguments
    signal, window = _example(given["input"]), _example(given["window"])
    tensors = [signal] if window is None else [signal, window]
    is_plain = (
        all(inductor.is_plain_tensor(each) and each.dtype == signal.dtype for each in tensors)
        and signal.dtype in (torch.float32, torch.float64)
        and signal.device.type in graph.DEVICE_TYPES
        and not inductor.depends_on_data(signal)
        and not any(each.requires_grad for each in tensors[1:])
        and all(isinstance(given[name], types) for name, types in _OPTIONS.items())
        and (given["return_complex"], given["align_to_window"]) == (True, None)
        and given["onesided"] in (None, True)
    )
    fits = is_plain and block_pass.holds_real_lines(given["n_fft"], signal.dtype, signal.device)
    return [given[name] for name in ("input", *_OPTIONS)] if fits else None


def fuse_spectrograms(module: fx.GraphModule, report: Report) -> None:
    """The nodes that moved the spectrum then move the powers."""
    for stft in [node for node in module.graph.nodes if _operation(node)[0] == "stft"]:
        if _example(stft) is None or (arguments := _spectrogram_arguments(stft)) is None:
            continue
        moved = _moved(stft)
        if (terms := _terms(moved[-1])) is None or not _is_plain(moved, terms):
            continue
        stft.op, stft.target = "call_function", torch.ops.keel.spectrogram.default
        stft.args, stft.kwargs = tuple(arguments), {}
        # The frames, their transform, and each step towards the powers were a pass.
        passes = 2 + len(terms)
        power = terms.pop()
        layout = torch.contiguous_format if _operation(power)[0] == "sum" else torch.preserve_format
        power.op, power.target = "call_function", torch.clone
        power.args, power.kwargs = (moved[-1],), {"memory_format": layout}
        for node in reversed(terms):
            module.graph.erase_node(node)
        inductor.update_dynamo_values(module, moved)
        module.recompile()
        report.fused("an STFT and its squared magnitude", "a spectrogram")
        report.passes(passes, 1, "an STFT and its powers")


def save_signals(joint_graph: fx.Graph) -> None:
    """The gradient of a spectrogram reads its signal again."""
    calls = joint_graph.find_nodes(op="call_function", target=torch.ops.keel._short_time.default)
    for signal in dict.fromkeys(n.args[0] for n in calls if graph.arguments(n)["gradient"]):
        readers = [node for node in calls if node.args[0] is signal]
        if not any(map(gradients.is_checkpointed, readers)):
            gradients.save_a_copy(signal, readers)
