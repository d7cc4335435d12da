import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

from support import FAMILIES, TRANSFORMS, random_input, relative_error, run_python
from torch_keel import fft


def check_all_orders(function, data):
    data.requires_grad_()
    assert gradcheck(function, data, check_forward_ad=True)
    assert gradgradcheck(function, data, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_gradients_of_every_transform(device, name):
    check_all_orders(getattr(fft, name), random_input(name, (2, 3, 4), device, torch.float64))


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (5, 8), (4, 11)])
def test_gradients_with_padding_and_cropping(device, name, shape):
    def transform(data):
        return getattr(fft, name + "n")(data, s=shape, dim=(1, 0), norm="ortho")

    check_all_orders(transform, torch.randn(4, 3, dtype=torch.float64, device=device))


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("given_length", [5, 32, 47, 64, 90])
@pytest.mark.parametrize("real", [False, True])
def test_single_precision_gradients_match_torch(device, name, given_length, real):
    data = random_input("rfft" if real else name, (5, given_length), device).requires_grad_()
    wide = data.detach().cpu().to(torch.promote_types(data.dtype, torch.float64)).requires_grad_()
    got, want = getattr(fft, name)(data, n=64), getattr(torch.fft, name)(wide, n=64)
    upstream = torch.randn_like(got)
    got.backward(upstream)
    want.backward(upstream.cpu().to(want.dtype))
    assert relative_error(data.grad, wide.grad) < 1e-6


def test_a_result_can_be_changed_in_place(device):
    data = torch.randn(3, 12, device=device, requires_grad=True)
    fft.irfft(fft.rfft(data).mul_(2)).sum().backward()
    torch.testing.assert_close(data.grad, torch.full_like(data, 2))


@pytest.mark.parametrize("shape", [(4, 6), (3, 5)])
def test_gradients_of_a_centered_transform(device, shape):
    for data in (
        torch.randn(shape, dtype=dtype, device=device) for dtype in (torch.double, torch.cdouble)
    ):
        check_all_orders(lambda x: fft.fft2(x, centered=True), data)
        check_all_orders(lambda x: fft.ifft(x, n=7, centered=True), data)


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", ["fft", "rfft2", "irfft"])
def test_a_16_bit_input_gets_a_gradient_of_its_type(device, name, dtype):
    data = torch.randn(6, 20, device=device).to(dtype).requires_grad_()
    wide = data.detach().cpu().double().requires_grad_()
    got, want = getattr(fft, name)(data), getattr(torch.fft, name)(wide)
    upstream = torch.randn_like(want).to(got)
    got.backward(upstream)
    want.backward(upstream.to(want))
    assert data.grad.dtype == dtype
    assert relative_error(data.grad, wide.grad) < torch.finfo(dtype).eps


@pytest.mark.parametrize("length", [12, 16])
def test_an_empty_batch_has_an_empty_gradient(device, length):
    data = torch.empty(0, 3, length, device=device, requires_grad=True)
    fft.irfft2(fft.rfft2(data)).sum().backward()
    assert data.grad.shape == data.shape


@pytest.mark.gpu
@pytest.mark.parametrize("length", [48, 64])
def test_a_transform_can_be_the_first_work_of_the_backward_thread(length):
    program = f"""
import torch, torch_keel
data = torch.randn({length}, dtype=torch.cfloat, device="cuda", requires_grad=True)
upstream = torch.randn_like(data)
torch_keel.fft.fft(data).backward(upstream)
torch.testing.assert_close(data.grad.cpu(), torch.fft.ifft(upstream.cpu(), norm="forward"))
"""
    assert run_python("-c", program).stderr == ""
