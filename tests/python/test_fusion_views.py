"""Views of complex tensors in compiled graphs, under the override."""

import re

import pytest
import torch
from torch import fft
from torch._inductor.utils import run_and_get_code

from compiling import DEVICES, complex_
from support import assert_same_with_gradients

pytestmark = pytest.mark.usefixtures("fusing")


@torch.compiler.nested_compile_region
def middle_rows(z):
    return fft.fft(z)[2:6]


@torch.compiler.nested_compile_region
def unaligned_rows(z):
    return z.sqrt()[1:5]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "function",
    [
        lambda z: middle_rows(z).mT @ z[:4],
        lambda z: unaligned_rows(z) * 2,
        lambda z: torch.cond(z.real.sum() > 0, lambda a: a.sqrt()[2], lambda a: a.log()[2], (z,))[
            None
        ].sqrt(),
        lambda z: torch.while_loop(
            lambda i, a, b: i < 3,
            lambda i, a, b: (i + 1, a * b, b.sqrt()),
            (torch.zeros((), dtype=torch.int64, device=z.device), z.sqrt()[0], z.log()[0]),
        )[1][1:],
    ],
)
def test_a_subgraph_may_return_a_view_at_any_offset(device, function):
    z = complex_(12, 5, device=device)
    torch.testing.assert_close(torch.compile(function)(z), function(z), atol=1e-4, rtol=1e-4)


def test_a_complex_literal_may_be_viewed():
    def rotate(z):
        return torch.tensor([[0, -1j], [1j, 0]]).T @ z

    z = complex_(2, 3)
    torch.testing.assert_close(torch.compile(rotate)(z), rotate(z))


def mix_modes(z, weight):
    return torch.einsum("bix,iox->box", z[1:, :, 2:], weight.conj()[:, :, 1, :])


@pytest.mark.parametrize("device", DEVICES)
def test_the_views_of_a_complex_product_are_not_calls(device):
    shapes = (4, 8, 7), (8, 9, 2, 5)
    inputs = [complex_(*shape, device=device).requires_grad_() for shape in shapes]
    with torch._inductor.config.patch(force_disable_caches=True):
        _, codes = run_and_get_code(
            assert_same_with_gradients, torch.compile(mix_modes), mix_modes, *inputs
        )
    called = set(re.findall(r"= torch.ops.\w+.(\w+).\w+\(", "".join(codes)))
    assert len(codes) == 2
    assert "bmm" in called
    assert not called & {"permute", "reshape", "select", "slice", "squeeze", "unsqueeze"}


@pytest.mark.parametrize("device", DEVICES)
def test_views_of_an_input_with_dynamic_strides_are_right(device):
    compiled, weight = torch.compile(mix_modes), complex_(8, 9, 2, 5, device=device)
    for row in (9, 10, 13):
        z = complex_(4, 8, row, device=device)[..., 1:8]
        torch.testing.assert_close(compiled(z, weight), mix_modes(z, weight), atol=1e-4, rtol=1e-4)
