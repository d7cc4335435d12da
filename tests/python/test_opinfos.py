"""PyTorch's own samples, error inputs and gradient checks, through Keel."""

import re
from functools import partial

import pytest
import torch
from hypothesis import settings
from torch.autograd import gradcheck, gradgradcheck
from torch.testing._internal.opinfo.definitions.fft import op_db

from support import TRANSFORMS, assert_close_to, reference
from torch_keel import fft

# Importing those put PyTorch's own profile in force.
settings.load_profile("seeded")

OPINFOS = {info.name.removeprefix("fft."): info for info in op_db}
pytestmark = [
    pytest.mark.parametrize("name", TRANSFORMS),
    pytest.mark.filterwarnings("ignore:ComplexHalf"),
]


def check_samples(module, name, device):
    info = OPINFOS[name]
    for dtype in sorted(info.supported_dtypes(device), key=str):
        for sample in info.sample_inputs(device, dtype):
            got = getattr(module, name)(sample.input, **sample.kwargs)
            assert_close_to(got, reference(name, sample.input, **sample.kwargs))
            shape_only = getattr(torch.fft, name)(sample.input.to("meta"), **sample.kwargs)
            assert got.dtype == shape_only.dtype
    for error in info.error_inputs(device):
        with pytest.raises(error.error_type, match=re.escape(error.error_regex)):
            getattr(module, name)(error.sample_input.input, **error.sample_input.kwargs)


def check_gradients(module, name, device):
    info = OPINFOS[name]
    for dtype in info.supported_dtypes(device) & {torch.float64, torch.complex128}:
        for sample in info.sample_inputs(device, dtype, requires_grad=True):
            function = partial(getattr(module, name), **sample.kwargs)
            assert gradcheck(
                function,
                sample.input,
                fast_mode=True,
                check_forward_ad=info.supports_forward_ad,
                check_batched_grad=info.check_batched_grad,
                check_batched_forward_grad=info.check_batched_forward_grad,
            )
            assert gradgradcheck(
                function,
                sample.input,
                fast_mode=True,
                check_fwd_over_rev=info.supports_fwgrad_bwgrad,
                check_batched_grad=info.check_batched_gradgrad,
            )


@pytest.mark.parametrize("check", [check_samples, check_gradients])
def test_through_keels_operators(device, name, check):
    check(fft, name, device)


@pytest.mark.parametrize("check", [check_samples, check_gradients])
def test_through_the_override(gpu, name, check):
    with fft.override():
        check(torch.fft, name, gpu)
