import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

from support import FAMILIES, TRANSFORMS, random_input, relative_error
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
    """On a card these are Keel's kernels, which gradcheck's double precision does not reach."""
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


def test_function_transforms(device):
    def energy(data):
        return fft.fft(data, norm="ortho").abs().square().sum()

    data = torch.randn(16, device=device)
    torch.testing.assert_close(torch.func.grad(energy)(data), 2 * data)


def test_the_functions_compile_without_a_graph_break():
    def smooth(data):
        return fft.irfftn(fft.rfft2(data)[..., :3], s=data.shape[-2:])

    compiled = torch.compile(smooth, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape in [(3, 6, 8), (2, 10, 14)]:
        data = torch.randn(shape)
        torch.testing.assert_close(compiled(data), smooth(data))


@pytest.mark.parametrize("name", ["fft", "rfft2", "irfftn"])
def test_operators_pass_opcheck(device, name):
    data = random_input(name, (4, 6, 16), device).transpose(0, 1).requires_grad_()
    results = torch.library.opcheck(getattr(torch.ops.keel, name).default, (data,))
    assert set(results.values()) == {"SUCCESS"}
