"""out= in torch_keel.fft and, on a GPU, in torch.fft under the override."""

import pytest
import torch

from support import TRANSFORMS, bytes_allocated_by, random_input, reference, relative_error
from torch_keel import fft


@pytest.fixture(params=["keel", "override"])
def module(request):
    with fft.override(request.param == "override"):
        yield torch.fft if request.param == "override" else fft


@pytest.mark.parametrize("name", TRANSFORMS)
def test_out_may_be_empty_strided_or_of_another_precision(device, module, name):
    data = random_input(name, (3, 6, 16), device)
    want = reference(name, data, norm="ortho")
    single = torch.complex64 if want.is_complex() else torch.float32
    backwards = torch.zeros(*want.shape[::-1], 2, dtype=single, device=device)
    outs = [backwards.new_empty(0), backwards[..., 0].permute(2, 1, 0)]
    if module is fft:
        outs.append(torch.empty_like(want, device=device))
    for out in outs:
        assert getattr(module, name)(data, norm="ortho", out=out) is out
        assert relative_error(out, want) < 1e-6
    assert not backwards[..., 1].any()


@pytest.mark.parametrize(
    ("name", "shape"), [("fft", (5, 64)), ("ifft", (2, 32768)), ("fft2", (2, 200, 200))]
)
def test_a_complex_transform_in_place(device, module, name, shape):
    data = random_input(name, shape, device)
    want, version = reference(name, data), data._version
    assert relative_error(getattr(module, name)(data, out=data), want) < 1e-6
    assert data._version > version


def test_out_may_overlap_the_input(device, module):
    whole = random_input("fft", (301, 64), device)
    want = reference("fft", whole[:-1])
    assert relative_error(module.fft(whole[:-1], out=torch.from_dlpack(whole[1:])), want) < 1e-6
    square = whole[:64]
    want = reference("fft", square)
    assert relative_error(module.fft(square, out=square.T), want) < 1e-6


def test_a_lazily_conjugated_out_holds_the_result(device):
    data = random_input("fft", (3, 16), device)
    out = fft.fft(data, centered=True, out=torch.empty_like(data).conj())
    assert torch.equal(out, fft.fft(data, centered=True))


@pytest.mark.gpu
def test_the_kernels_write_straight_to_out(module):
    data = torch.randn(40, 1024, device="cuda")
    out = module.rfft(data)
    assert bytes_allocated_by(lambda: module.rfft(data, out=out)) == 0


@pytest.mark.gpu
@pytest.mark.parametrize("size", [0, 16])
def test_an_explained_call_fills_out(module, size):
    data = random_input("fft", (16,), "cuda")
    out = data.new_zeros(size)
    fft.explain(module.fft, data, out=out)
    assert relative_error(out, reference("fft", data)) < 1e-6


def test_refusals(device):
    data = random_input("fft", (3, 16), device)
    out = torch.empty_like(data)
    with pytest.warns(UserWarning, match="resized"):
        assert fft.fftn(data, s=(2, 2), out=out).shape == (2, 2)
    with pytest.raises(RuntimeError, match="expects a floating point output"):
        fft.irfft(data, out=out)
    with pytest.raises(RuntimeError, match="out is on meta"):
        fft.fft(data, out=out.to("meta"))
    with pytest.raises(RuntimeError, match="more than one element"):
        fft.fft(data, out=data.new_empty(16).expand(3, 16))
    with pytest.raises(RuntimeError, match="automatic differentiation"):
        fft.fft(data.requires_grad_(), out=out)
