"""Unmodified torch.stft and torch.istft, sent through Keel."""

import pytest
import torch
from torch._functorch.aot_autograd import aot_export_module
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

import torch_keel
from support import assert_same_with_gradients, kernels_launched, relative_error
from torch_keel import fft

pytestmark = pytest.mark.skipif(not torch_keel.status()["cuda"], reason="needs a CUDA build")
aten = torch.ops.aten


class RoundTrip(torch.nn.Module):
    def forward(self, data, window):
        spectra = torch.stft(data, 200, window=window, return_complex=True)
        return (torch.istft(spectra.square(), 200, window=window),)


@pytest.mark.parametrize("key", ["CUDA", "AutogradCUDA"])
@pytest.mark.parametrize("enabled", [True, False])
def test_each_key_follows_the_switch_and_keeps_the_gradient(key, enabled):
    """The card's entries in the dispatcher are called by hand, so this needs no card."""

    def at_key(operator, *arguments):
        return operator._op_dk(getattr(torch._C.DispatchKey, key), *arguments)

    def round_trip(call, data, window):
        one = call(aten.stft.default, data, 16, 4, 16, window, True, None, True)
        other = call(
            aten.stft.center, one[0].real, 16, 4, 16, window, True, "circular", False, None, True
        )
        return call(aten.istft.default, other, 16, 4, 16, window)

    given = torch.randn(2, 100, requires_grad=True), torch.hann_window(16)
    with fft.override(enabled):
        assert ("Keel" in round_trip(at_key, *given).grad_fn.name()) == enabled
        assert_same_with_gradients(
            lambda *both: round_trip(at_key, *both),
            lambda *both: round_trip(lambda operator, *rest: operator(*rest), *both),
            *given,
        )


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
def test_both_are_fused(inference):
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
