"""Unmodified torch.stft and torch.istft, sent through Keel."""

import pytest
import torch
from torch._functorch.aot_autograd import aot_export_module
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv

import torch_keel
from support import assert_same_with_gradients, kernels_launched, relative_error
from torch_keel import fft, signal

pytestmark = pytest.mark.skipif(not torch_keel.status()["cuda"], reason="needs a CUDA build")
aten = torch.ops.aten


class RoundTrip(torch.nn.Module):
    def forward(self, data, window):
        spectra = torch.stft(data, 200, window=window, return_complex=True)
        return (torch.istft(spectra.square(), 200, window=window),)


@pytest.mark.parametrize("enabled", [True, False])
def test_each_overload_follows_the_switch_and_keeps_the_gradient(kernel_site, enabled):
    def round_trip(data, window):
        one = aten.stft.default(data, 16, 4, 16, window, True, None, True)
        other = aten.stft.center(
            one[0].real, 16, 4, 16, window, True, "circular", False, None, True
        )
        return aten.istft(other, 16, 4, 16, window)

    def stock(*inputs):
        with fft.override(False):
            return round_trip(*inputs)

    data = torch.randn(2, 100, device=kernel_site, requires_grad=True)
    given = data, torch.hann_window(16, device=kernel_site)
    with fft.override(enabled):
        assert ("Keel" in round_trip(*given).grad_fn.name()) == enabled
        if enabled:
            assert fft.explain(round_trip, data, window=given[1]).passes == 3
        assert_same_with_gradients(round_trip, stock, *given)


@pytest.mark.parametrize("batch", [(), (1,), (3,)])
@pytest.mark.parametrize("samples", [16, 100])
@pytest.mark.parametrize("return_complex", [True, False])
@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.filterwarnings("ignore:stft with return_complex=False")
def test_results_have_torchs_strides_and_are_views_only_if_torchs_are(
    kernel_site, batch, samples, return_complex, learned
):
    def results(module):
        options = {"window": window, "center": False}
        spectra = module.stft(data, 16, return_complex=return_complex, **options)
        whole = spectra if return_complex else torch.view_as_complex(spectra)
        return spectra, module.istft(whole, 16, **options)

    data = torch.randn(*batch, samples, device=kernel_site)
    window = torch.hamming_window(16, device=kernel_site, requires_grad=learned)
    stock = results(torch)
    with fft.override():
        for got, want in zip(results(torch) + results(signal), stock * 2, strict=True):
            assert (got.shape, got.stride()) == (want.shape, want.stride())
            assert got._is_view() <= want._is_view()


@pytest.mark.parametrize("name", ["torch", "signal", "spectrogram"])
def test_a_spectrum_can_be_masked_and_detached_in_place(kernel_site, name):
    def spectra_of(data):
        if name == "spectrogram":
            return signal.spectrogram(data, 16, window=window)
        module = torch if name == "torch" else signal
        return module.stft(data, 16, window=window, return_complex=True)

    data, window = torch.randn(2, 100, device=kernel_site), torch.ones(16, device=kernel_site)
    mask = torch.ones(9, 1, device=kernel_site, requires_grad=True)
    with fft.override():
        with torch.no_grad():
            spectra = spectra_of(data)
        want = spectra.abs().sum((0, 2))
        spectra.mul_(mask).abs().sum().backward()
        assert not spectra_of(data.requires_grad_()).detach_().requires_grad
    torch.testing.assert_close(mask.grad[:, 0], want)


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("device_type", ["cpu", "cuda"])
def test_an_exported_program_decomposes_to_pytorchs_transforms(enabled, strict, device_type):
    """Fake tensors stand in for a GPU's."""
    with FakeTensorMode():
        given = torch.empty(3, 2000, device=device_type), torch.empty(200, device=device_type)
    with fft.override(), fft.override(enabled):
        program = torch.export.export(RoundTrip(), given, strict=strict).run_decompositions()
    called = {node.target for node in program.graph.nodes}
    assert {aten._fft_r2c.default, aten._fft_c2r.default} <= called
    assert "keel" not in program.graph_module.code


def test_make_fx_on_real_tensors_records_pytorchs_transform(kernel_site):
    def stft(data, window):
        return torch.stft(data, 16, window=window, return_complex=True)

    with fft.override():
        code = make_fx(stft)(*(torch.ones(n, device=kernel_site) for n in (100, 16))).code
    assert "_fft_r2c" in code
    assert "keel" not in code


@pytest.mark.parametrize("inference", [False, True])
def test_a_compiler_still_sees_pytorchs_decomposition(inference):
    with FakeTensorMode(shape_env=ShapeEnv()):
        given = torch.empty(3, 2000, device="cuda"), torch.empty(200, device="cuda")
    with fft.override(), torch.inference_mode(inference):
        graph, _ = aot_export_module(RoundTrip(), given, trace_joint=False, dynamic_shapes=True)
    called = {node.target for node in graph.graph.nodes}
    assert {aten._fft_r2c.default, aten._fft_c2r.default} <= called
    assert "keel" not in graph.code


@pytest.mark.gpu
@pytest.mark.parametrize("onesided", [True, False])
def test_values_strides_and_gradients_are_torchs(onesided):
    def stft(data, window):
        return torch.stft(data, 200, window=window, onesided=onesided, return_complex=True)

    given = torch.randn(3, 2000, device="cuda", requires_grad=True), torch.hann_window(200).cuda()
    stock = stft(*given)
    with fft.override():
        assert stft(*given).stride() == stock.stride()
        assert_same_with_gradients(stft, stft, *given)
        back = torch.istft(stock, 200, window=given[1])
    assert relative_error(back, given[0].detach().cpu()) < 1e-6


@pytest.mark.gpu
@pytest.mark.parametrize("inference", [False, True])
def test_both_are_fused(inference, forced_kernels):
    given = torch.randn(3, 2000, device="cuda"), torch.hann_window(200, device="cuda")
    with fft.override(), torch.inference_mode(inference):
        names = kernels_launched(lambda: RoundTrip()(*given))
    assert [name.split("_")[1] for name in names if "keel" in name] == ["analysis", "synthesis"]


@pytest.mark.gpu
def test_torchaudio_goes_through_it():
    transforms = pytest.importorskip("torchaudio.transforms")
    there, back = transforms.Spectrogram(power=None).cuda(), transforms.InverseSpectrogram().cuda()
    data = torch.randn(2, 3, 8000, device="cuda")
    with fft.override():
        assert sum("keel" in name for name in kernels_launched(lambda: back(there(data)))) == 2
        assert relative_error(back(there(data)), data.cpu()) < 1e-6
