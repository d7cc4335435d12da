"""Every use that the package makes of PyTorch's private parts. tests/python/test_compat.py has
a test for each.

Those of the compilers are in `inductor`, which takes seconds to import. test_inductor_hook.py and
test_fusion*.py cover them. `_torch_keel_autoload` has one more, as it may not import the package.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.jit._builtins import _register_builtin

SUBCLASS_DISPATCH_KEY = "PythonTLSSnapshot"
"""A dispatch key above autograd that only tensor subclasses and dispatch modes have."""

COMPILE_FX_MODULE = "torch._inductor.compile_fx"
"""Its `compile_fx` is what `torch.compile` calls with each of Dynamo's graphs."""


def register_torchscript_builtin(function: Callable[..., object], operator: str) -> None:
    """Has TorchScript compile calls of `function` to the operator, such as "keel::fft"."""
    _register_builtin(function, operator)


def operator_name(overload: Any) -> str:  # noqa: ANN401
    """With its namespace and without the overload's name, such as "keel::fft"."""
    name: str = overload._schema.name
    return name


def argument_defaults(overload: Any) -> dict[str, Any]:  # noqa: ANN401
    """Every argument in the schema's order, with its default or None."""
    return {argument.name: argument.default_value for argument in overload._schema.arguments}


def storage_impl_address(storage: torch.UntypedStorage) -> int:
    """The address of its c10::StorageImpl."""
    address: int = storage._cdata
    return address


class SharedCudaStorage(NamedTuple):
    """What `UntypedStorage._share_cuda_` returns, and `_new_shared_cuda` takes.

    An empty storage has None for the handle, the counter and the event.
    """

    device: int
    handle: bytes
    size: int
    offset: int
    counter_file: bytes
    counter_index: int
    event: bytes
    wait_for_event: bool


def observe_cuda_sharing(
    observer: Callable[[torch.UntypedStorage, SharedCudaStorage], None],
) -> None:
    """Calls `observer` after each `_share_cuda_`, which every way of sharing a tensor calls."""
    share: Callable[[torch.UntypedStorage], tuple[Any, ...]] = torch.UntypedStorage._share_cuda_

    @functools.wraps(share)
    def share_and_observe(storage: torch.UntypedStorage) -> tuple[Any, ...]:
        fields = share(storage)
        observer(storage, SharedCudaStorage(*fields))
        return fields

    torch.UntypedStorage._share_cuda_ = share_and_observe  # type: ignore[method-assign, assignment]
