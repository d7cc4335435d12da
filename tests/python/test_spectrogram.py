import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils import checkpoint

from framings import framings, torch_stft
from support import assert_same_with_gradients, exact, relative_error
from torch_keel import fft, signal

pytestmark = pytest.mark.filterwarnings("ignore:A window was not provided")


def by_definition(data, power=2.0, eps=0.0, **options):
    spectra = torch_stft(data, return_complex=True, **options)
    return (spectra.real.square() + spectra.imag.square() + eps) ** (power / 2)


@settings(max_examples=120)
@given(framings(), st.sampled_from([(2.0, 0.0), (2.0, 0.5), (1.0, 0.1), (0.3, 0.1), (3.0, 0.0)]))
def test_any_spectrogram_and_its_gradient_match_the_definition(site, framing, power):
    options = framing.options | {"power": power[0], "eps": power[1]}
    assert_same_with_gradients(
        lambda x, window: signal.spectrogram(x, window=window, **options),
        lambda x, window: by_definition(x, window=window, **options),
        framing.signal(site),
        framing.window(site),
    )


@settings(max_examples=30)
@given(framings())
def test_without_a_power_it_is_the_complex_stft(site, framing):
    assert_same_with_gradients(
        lambda x, window: signal.spectrogram(x, window=window, power=None, **framing.options),
        lambda x, window: torch_stft(x, window=window, return_complex=True, **framing.options),
        framing.signal(site),
        framing.window(site),
    )


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"power": None, "eps": 1e-9}, ValueError, "Leave them out, or give a power"),
        ({"power": None, "filterbank": torch.ones(4, 9)}, ValueError, "Leave them out"),
        ({"normalized": "window"}, TypeError, r"window / window.norm\(\)"),
    ],
)
def test_torchaudios_options_that_do_not_apply_get_a_remedy(options, error, message):
    with pytest.raises(error, match=message):
        signal.spectrogram(torch.ones(50), 16, **options)


def test_a_filterbank_and_a_window_can_be_learned(site):
    assert_same_with_gradients(
        lambda x, w, bank: signal.spectrogram(x, 32, window=w, power=1.0, filterbank=bank),
        lambda x, w, bank: bank @ by_definition(x, n_fft=32, window=w, power=1.0),
        *(
            torch.rand(shape, dtype=torch.float64, device=site, requires_grad=True)
            for shape in ((2, 3, 100), (32,), (5, 17))
        ),
    )


@pytest.mark.parametrize("power", [0.3, 1.0, 2.0, 3.0])
@pytest.mark.parametrize("level", [0.0, 1e-22, 1e-18])
@pytest.mark.parametrize("learned", [False, True])
def test_the_gradient_is_finite_on_silence(site, power, level, learned):
    data = (level * torch.randn(2, 200, device=site)).requires_grad_()
    window = torch.hann_window(32, device=site, requires_grad=learned)
    values = signal.spectrogram(data, 32, window=window, power=power)
    values.sum().backward()
    assert data.grad.isfinite().all()
    assert level > 0 or not (values.any() or data.grad.any())


def test_the_gradient_may_have_any_strides(site):
    data = torch.randn(2, 3, 200, device=site, requires_grad=True)
    wide = exact(data)
    values, want = signal.spectrogram(data, 32), by_definition(wide, n_fft=32)
    dense = torch.randn(values.shape, device=site)
    for weights in (dense, dense.mT.contiguous().mT, dense[0, :, :, :1].expand_as(dense)):
        (got,) = torch.autograd.grad(values, data, weights, retain_graph=True)
        (wanted,) = torch.autograd.grad(want, wide, exact(weights), retain_graph=True)
        assert relative_error(got, wanted) < 1e-6


def test_forward_and_backward_are_one_pass_each(kernel_site):
    def both(data):
        signal.spectrogram(data, 400, 160).sum().backward()

    data = torch.randn(2, 1000, device=kernel_site, requires_grad=True)
    with torch.autograd.set_multithreading_enabled(False):
        explanation = fft.explain(both, data)
    assert (explanation.engine, explanation.passes) == ("keel", 2)


def test_it_saves_only_the_signal_and_the_window(site):
    data, window = torch.randn(900, device=site, requires_grad=True), torch.ones(32, device=site)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.numel()), lambda t: t):
        signal.spectrogram(data, 32, window=window)
    assert sorted(saved) == [32, 900]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_it_is_at_least_float32_even_under_autocast(device, dtype):
    data = (300 * torch.randn(2, 300, device=device)).to(dtype).requires_grad_()
    bank = torch.rand(4, 33, device=device)
    with torch.autocast(device, dtype):
        got = signal.spectrogram(data, 64, filterbank=bank)
    assert got.dtype == signal.spectrogram(data, 64).dtype == torch.float32
    wide = exact(data)
    want = exact(bank) @ by_definition(wide, n_fft=64)
    assert relative_error(got, want.detach()) < 1e-6
    gradients = (torch.autograd.grad(y.mean(), x)[0] for y, x in ((got, data), (want, wide)))
    assert relative_error(*gradients) < 1e-2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"power": 0.0}, "power > 0"),
        ({"power": float("nan")}, "power > 0"),
        ({"eps": -1e-9}, "eps >= 0"),
        ({"filterbank": torch.ones(9, 4)}, r"\(bands, 9\), but got \[9, 4\]"),
        ({"filterbank": torch.ones(4, 9, dtype=torch.cfloat)}, "real filterbank"),
        ({"filterbank": torch.ones(4, 9, device="meta")}, "filterbank is on meta"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(RuntimeError, match=message):
        signal.spectrogram(torch.ones(50), 16, **options)


@pytest.mark.parametrize("shape", [(200,), (2, 200)])
def test_selective_checkpointing_may_save_the_filterbanks_product(device, shape):
    data = torch.randn(shape, device=device, requires_grad=True)
    filterbank = torch.rand(5, 17, device=device)
    saved = [torch.ops.aten.mm.default, torch.ops.aten.bmm.default]

    def loss(data):
        return signal.spectrogram(data, 32, filterbank=filterbank).square().sum()

    def contexts():
        return checkpoint.create_selective_checkpoint_contexts(saved)

    checkpointed = checkpoint.checkpoint(loss, data, use_reentrant=False, context_fn=contexts)
    got, want = (torch.autograd.grad(result, data) for result in (checkpointed, loss(data)))
    torch.testing.assert_close(got, want)
