"""Lets `torch.jit.script` compile code that calls Keel's Python functions."""

from collections.abc import Callable

from torch import Tensor

from torch_keel import _compat


def register_as_operators(*functions: Callable[..., Tensor]) -> None:
    """TorchScript calls the operator of each function's name in its place, as for `torch.stft`.

    It could not compile the functions themselves, which have keyword-only defaults.
    """
    for function in functions:
        _compat.register_torchscript_builtin(function, f"keel::{function.__name__}")
