"""Inverse real transforms of spectra that no real signal has give the CPU's results.

cuFFT's result for such input depends on the size. A Fourier neural operator makes such spectra.
"""

import pytest
import torch

from support import assert_same_with_gradients
from torch_keel import fft


@pytest.fixture(params=["keel", "override"])
def module(request):
    with fft.override(request.param == "override"):
        yield torch.fft if request.param == "override" else fft


SIZES = [
    pytest.param(2, (128, 128), id="few planes"),
    pytest.param(64, (128, 128), id="many planes"),
    pytest.param(2, (45, 33), id="odd planes"),
    pytest.param(2, (16, 16, 16), id="volumes"),
    pytest.param(2, (1000,), id="few rows"),
    pytest.param(64, (8192,), id="many rows"),
]


@pytest.mark.parametrize("name", ["irfftn", "hfftn"])
@pytest.mark.parametrize(("batch", "lengths"), SIZES)
def test_values_and_gradients_are_the_cpus(request, device, module, name, batch, lengths):
    shape = batch, *lengths[:-1], lengths[-1] // 2 + 1
    spectrum = torch.randn(shape, dtype=torch.complex64, device=device, requires_grad=True)
    options = {"s": lengths, "norm": "ortho"}
    assert_same_with_gradients(
        lambda z: getattr(module, name)(z, **options),
        lambda z: getattr(torch.fft, name)(z, **options),
        spectrum,
    )
    if device == "cuda":
        engine = "cufft" if "only_cufft" in request.fixturenames else "keel"
        assert fft.explain(getattr(module, name), spectrum, **options).engine == engine


@pytest.mark.parametrize(
    ("dims", "steps"),
    [([3], ["mul", "zero_"]), ([2, 3], ["mul", "mul", "add"]), ([1, 2, 3], ["mul", "mul", "add"])],
)
def test_the_copies_around_another_engine_take_few_kernels_at_any_rank(dims, steps):
    spectrum = torch.randn(2, 6, 6, 4, dtype=torch.complex64)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        fft.irfftn(spectrum, dim=dims)
    transform = [each for each in profiler.events() if each.name == "keel::_transform"][-1]
    names = [each.name.removeprefix("aten::") for each in transform.cpu_children]
    views = {"empty", "as_strided", "select", "view_as_real", "view_as_complex"}
    assert [name for name in names if name not in views] == [*steps, "_fft_c2r"]


@pytest.mark.parametrize("channels", [2, 32])
def test_a_fourier_layer_at_128_by_128_is_the_cpus(device, module, channels):
    def layer(transforms):
        def apply(field, weights):
            low = transforms.rfft2(field)[..., :16, :9] * weights
            return transforms.irfft2(low, s=(128, 128))

        return apply

    field = torch.randn(2, channels, 128, 128, device=device, requires_grad=True)
    weights = torch.randn(channels, 16, 9, dtype=torch.complex64, device=device, requires_grad=True)
    assert_same_with_gradients(layer(module), layer(torch.fft), field, weights)
