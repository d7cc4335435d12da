"""The passes over memory that the override saves in eager mode."""

import pytest
import torch
from torch import fft

import torch_keel
from support import FAMILIES, assert_close_to, assert_same_with_gradients, exact, operators

pytestmark = pytest.mark.skipif(not torch_keel.status()["cuda"], reason="needs a CUDA build")
TRANSFORM, ROLL = "keel._transform.default", "keel._roll.default"


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "emulated":
        request.getfixturevalue("emulated_kernels")
    with torch_keel.fft.override():
        yield "cpu" if request.param == "emulated" else "cuda"


def stock(function):
    def call(*arguments):
        with torch_keel.fft.override(False):
            return function(*arguments)

    return call


PADDED = [
    (lambda z: fft.fft(z, 12), torch.complex64),
    (lambda z: fft.ifft(z, 9, dim=1, norm="ortho"), torch.complex128),
    (lambda x: fft.fft(x, 11), torch.float32),
    (lambda x: fft.ifft2(x), torch.float64),
    (lambda x: fft.rfft(x, 16), torch.float32),
    (lambda x: fft.rfftn(x, (8, 9), norm="forward"), torch.float64),
    (lambda z: fft.irfft2(z, (7, 20)), torch.complex64),
]


@pytest.mark.parametrize(("function", "dtype"), PADDED)
def test_padding_and_widening_copy_nothing_in_either_direction(device, function, dtype):
    data = torch.randn(3, 5, 6, dtype=dtype, device=device, requires_grad=True)
    assert_same_with_gradients(function, stock(function), data)
    result = function(data)
    gradient = torch.randn_like(result)
    assert operators(lambda: function(data)) == [TRANSFORM]
    assert set(operators(lambda: torch.autograd.grad(result, data, gradient))) == {TRANSFORM}


@pytest.mark.parametrize("length", [8, 9])
def test_real_transforms_have_real_adjoints_and_contiguous_gradients(device, length):
    def round_trip(x):
        return fft.irfft(fft.rfft(x, dim=1), length, dim=1)

    data = torch.randn(4, length, 3, device=device).transpose(0, 2).requires_grad_()
    assert_same_with_gradients(round_trip, stock(round_trip), data)
    result, gradient = round_trip(data), torch.randn_like(data)
    assert torch.autograd.grad(result, data, gradient, retain_graph=True)[0].is_contiguous()
    assert operators(lambda: torch.autograd.grad(result, data, gradient)) == [TRANSFORM] * 2


@pytest.mark.parametrize("family", FAMILIES)
def test_bfloat16_is_transformed_in_float32(device, family):
    data = torch.randn(3, 10, device=device).bfloat16()
    for function in (getattr(fft, family), getattr(fft, family + "2")):
        got = function(data)
        assert got.dtype.to_real() == torch.float32
        assert_close_to(got, stock(function)(exact(data)))


@pytest.mark.parametrize("function", [fft.fftshift, fft.ifftshift])
def test_a_large_shift_over_several_dimensions_is_one_pass(device, function):
    def shift(z):
        return function(z, dim=(0, 1, -1))

    data = torch.randn(1023, 2, 1, 1027, dtype=torch.complex64, device=device)
    data = data.permute(0, 2, 1, 3).conj().requires_grad_()
    got, want = shift(data), stock(shift)(data)
    assert torch.equal(got, want)
    assert got.stride() == want.stride()
    gradient = torch.randn_like(got)
    assert torch.equal(*(torch.autograd.grad(each, data, gradient)[0] for each in (got, want)))
    data = data.detach().resolve_conj()
    assert operators(lambda: shift(data)) == [ROLL]
    assert operators(lambda: shift(data[:9])) == ["aten.roll.default"]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: fft.rfft(x, 0),
        lambda x: fft.rfft(x, 8, norm="unit"),
        lambda x: fft.rfft(x * 1j, 8),
        lambda x: fft.fft2(x, dim=(0, 0)),
        lambda x: fft.irfftn(x * 1j, (8,), (5,)),
        lambda x: fft.fftshift(x, 2),
    ],
)
def test_bad_arguments_get_pytorchs_own_errors(device, call):
    messages = []
    for each in (call, stock(call)):
        with pytest.raises((RuntimeError, IndexError, TypeError)) as caught:
            each(torch.ones(3, 4, device=device))
        messages.append(str(caught.value).splitlines()[0])
    assert messages[0] == messages[1]


def test_a_traced_graph_needs_no_operator_of_keels(device):
    data = torch.randn(3, 6, device=device, requires_grad=True)
    graph = torch.fx.experimental.proxy_tensor.make_fx(lambda x: fft.rfft(x, 16))(data).graph
    assert "_fft_r2c" in str(graph)
    assert "keel" not in str(graph)
