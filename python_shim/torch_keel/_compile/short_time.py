"""Finds the transform of a signal's windowed frames, which is an STFT."""

import torch
from torch import fx

from torch_keel._compile import graph
from torch_keel._compile.graph import aten, emit, value
from torch_keel._compile.report import Report
from torch_keel._compile.transforms import Kind, Scaling, Transform, only_user, substitute


def _frames_and_window(transform: Transform) -> tuple[fx.Node, fx.Node | None] | None:
    source = transform.source
    if source.target == aten.unfold.default:
        return source, None
    if (
        source.target != aten.mul.Tensor
        or len(source.all_input_nodes) != 2
        or not only_user(source)
    ):
        return None
    frames, window = sorted(source.all_input_nodes, key=lambda n: n.target != aten.unfold.default)
    is_window = graph.is_rewritable(window) and list(value(window).shape) == transform.lengths
    if frames.target != aten.unfold.default or not is_window:
        return None
    return (frames, window) if value(window).dtype == value(frames).dtype else None


def _stft_arguments(transform: Transform) -> tuple[object, ...] | None:
    """Those that `stft` and `spectrogram` have in common, if it is an STFT."""
    if transform.kind != Kind.R2C or transform.absorbed or transform.scaling == Scaling.N:
        return None
    if not transform.is_along_last() or (found := _frames_and_window(transform)) is None:
        return None
    frames, window = found
    signal, dim, size, hop = graph.arguments(frames).values()
    rank = value(signal).dim()
    if (
        rank == 0
        or dim not in (-1, rank - 1)
        or [size] != transform.lengths
        or not isinstance(hop, int)
    ):
        return None
    return signal, size, hop, None, window, False, "constant", transform.scaling == Scaling.ROOT_N


def _swap_last(rank: int) -> list[int]:
    return [*range(rank - 2), rank - 1, rank - 2]


def _squared_magnitude(spectra: fx.Node) -> fx.Node | None:
    """The node for it, if nothing else uses the spectra. A magnitude alone stays PyTorch's, whose
    `hypot` has a wider range than a root of squares.
    """
    magnitude = only_user(spectra)
    if magnitude is None or magnitude.target != aten.abs.default:
        return None
    power = only_user(magnitude)
    return (
        power if power and power.target == aten.pow.Tensor_Scalar and power.args[1] == 2 else None
    )


def fuse_short_time_transforms(transforms: list[Transform], report: Report) -> None:
    """Takes the transforms that it fuses out of the list."""
    for transform in list(transforms):
        if (arguments := _stft_arguments(transform)) is None:
            continue
        # Keel's results are (bins, frames), and so is what `torch.stft` makes of this one.
        swap, user = _swap_last(value(transform.result).dim()), only_user(transform.result)
        is_swapped = bool(user and user.target == aten.permute.default and user.args[1] == swap)
        power = _squared_magnitude(user if user and is_swapped else transform.result)
        old = power or transform.result
        with old.graph.inserting_before(old):
            if power:
                new = emit(old.graph, torch.ops.keel.spectrogram.default, *arguments)
            else:
                new = emit(old.graph, torch.ops.keel.stft.default, *arguments, True, True)
            if not (power and is_swapped):
                new = emit(old.graph, aten.permute.default, new, swap)
            substitute(old, new, transforms)
        transforms.remove(transform)
        report.fused("framing and a transform", "a spectrogram" if power else "an STFT")
