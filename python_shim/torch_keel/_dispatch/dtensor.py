"""Sends calls of the public operators to `distributed._sharding` if they have a DTensor.

That has to happen above autograd, where an operator is still whole. Below it are compositions with
operators that DTensor has no rules for. Only tensor subclasses and dispatch modes have the key that
is used here, so a plain call does not pay for this.
"""

import importlib
import sys
from typing import Any

import torch

from torch_keel import _compat, _library  # noqa: F401  (_library registers torch.ops.keel.)

_KEY = _compat.SUBCLASS_DISPATCH_KEY
_FAMILIES = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
_NAMES = (
    *(family + suffix for family in _FAMILIES for suffix in ("", "2", "n")),
    *("dct", "idct", "dctn", "idctn", "dst", "idst", "stft", "istft", "spectrogram"),
    *("fftconv", "fftcorr", "spectral_conv"),
)
_registrations = torch.library.Library("keel", "IMPL")


def _intercept(operator: Any) -> None:  # noqa: ANN401
    usual: Any = torch.library.get_kernel(operator, _KEY)

    def kernel(keys: object, *arguments: object, **options: object) -> object:
        # Importing it takes a second, and until something has there are no DTensors.
        dtensor = getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ())
        if any(isinstance(each, dtensor) for each in (*arguments, *options.values())):
            sharding = importlib.import_module("torch_keel.distributed._sharding")
            return sharding.run_on_shards(operator, arguments, options)
        return usual.call_boxed(keys, *arguments, **options)

    _registrations.impl(operator, kernel, _KEY, with_keyset=True)


for _name in _NAMES:
    _packet = getattr(torch.ops.keel, _name)
    for _overload in _packet.overloads():
        _intercept(getattr(_packet, _overload))
