import pytest
import torch
from hypothesis import given, settings

from framings import framings, torch_stft
from support import assert_same_with_gradients, exact, relative_error
from torch_keel import fft, signal

pytestmark = pytest.mark.filterwarnings("ignore:A window was not provided", "ignore:stft with")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"hop_length": 7, "normalized": True},
        {"win_length": 21, "pad_mode": "constant"},
        {"win_length": 20, "center": False, "align_to_window": True},
        {"center": False, "onesided": False},
        {"pad_mode": "circular", "return_complex": False},
    ],
)
@pytest.mark.parametrize("windowed", [False, True])
@pytest.mark.parametrize("shape", [(150,), (2, 3, 150)])
def test_stft_matches_torch_with_any_leading_dimensions(site, options, windowed, shape):
    data = torch.randn(shape, device=site)
    window = torch.hann_window(options.get("win_length", 32)) if windowed else None
    options = {"return_complex": True} | options
    want = torch.stft(data.cpu().double().view(-1, 150), 32, window=window, **options)
    got = signal.stft(data, 32, window=window.to(site) if windowed else None, **options)
    assert relative_error(got, want.view(*shape[:-1], *want.shape[1:])) < 1e-6


def test_stft_of_a_complex_signal_is_two_sided(site):
    data = torch.randn(2, 99, dtype=torch.cdouble, device=site)
    assert relative_error(signal.stft(data, 15), torch.stft(data.cpu(), 15)) < 1e-13


@settings(max_examples=120)
@given(framings())
def test_any_stft_and_its_gradient_match_torch(site, framing):
    options = framing.options | {"onesided": framing.onesided, "return_complex": True}
    assert_same_with_gradients(
        lambda x, window: signal.stft(x, window=window, **options),
        lambda x, window: torch_stft(x, window=window, **options),
        framing.signal(site),
        framing.window(site),
    )


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("pad_mode", ["reflect", "constant", "replicate", "circular"])
def test_a_window_can_be_learned(site, dtype, pad_mode):
    assert_same_with_gradients(
        lambda x, w: signal.stft(x, 16, 5, 12, w, pad_mode=pad_mode, return_complex=True),
        lambda x, w: torch.stft(x, 16, 5, 12, w, pad_mode=pad_mode, return_complex=True),
        torch.randn(2, 70, dtype=torch.float64, device=site, requires_grad=True),
        torch.randn(12, dtype=dtype, device=site, requires_grad=True),
    )


def test_a_window_may_be_any_view(site):
    data, values = torch.randn(2, 100, device=site), torch.rand(33, device=site)
    for window in (values[1:17], values[::2][:16], values[:1].expand(16)):
        want = torch.stft(exact(data), 16, window=exact(window), return_complex=True)
        got = signal.stft(data, 16, window=window, return_complex=True)
        assert relative_error(got, want) < 1e-6


def test_frames_that_no_block_holds_run_unfused(site):
    data = torch.randn(70_000, device=site, requires_grad=True)
    assert_same_with_gradients(
        lambda x: signal.stft(x, 65536, 30_000, return_complex=True),
        lambda x: torch.stft(x, 65536, 30_000, return_complex=True),
        data,
    )


def test_padding_framing_and_window_are_one_pass(kernel_site):
    data = torch.randn(3, 1000, device=kernel_site)
    explanation = fft.explain(signal.stft, data, n_fft=400, return_complex=True)
    assert (explanation.engine, explanation.passes) == ("keel", 1)


def test_a_nan_reaches_only_the_frames_that_cover_it(site):
    data = torch.randn(3, 200, device=site)
    data[1, 100] = torch.nan
    spoiled = signal.stft(data, 16, 8, return_complex=True).isnan().any(1).nonzero()
    assert spoiled.tolist() == [[1, 12], [1, 13]]


@pytest.mark.parametrize(
    ("dtype", "window", "result"),
    [
        (torch.float16, torch.float16, torch.complex32),
        (torch.float16, torch.float32, torch.complex64),
        (torch.bfloat16, torch.bfloat16, torch.complex64),
        (torch.float32, torch.float64, torch.complex128),
    ],
)
@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_the_signal_and_the_window_decide_the_type(device, dtype, window, result):
    data, taper = torch.randn(2, 99, device=device).to(dtype), torch.rand(20).to(device, window)
    got = signal.stft(data, 20, window=taper, return_complex=True)
    assert got.dtype == result
    want = torch.stft(exact(data), 20, window=exact(taper), return_complex=True)
    assert relative_error(got, want) < (1e-3 if result == torch.complex32 else 1e-6)


def test_an_empty_batch_gives_an_empty_result(site):
    data = torch.empty(0, 3, 50, device=site, requires_grad=True)
    spectra = signal.stft(data, 16, return_complex=True)
    assert spectra.shape == (0, 3, 9, 13)
    assert signal.istft(spectra, 16).shape == (0, 3, 48)
    signal.spectrogram(data, 16).sum().backward()
    assert data.grad.shape == data.shape


@pytest.mark.parametrize(
    ("samples", "pad_mode", "message"),
    [(8, "reflect", "at least 9"), (7, "circular", "at least 8"), (50, "edge", "not a mode")],
)
def test_padding_that_cannot_be_made_is_refused(samples, pad_mode, message):
    with pytest.raises(RuntimeError, match=message):
        signal.stft(torch.ones(samples), 16, pad_mode=pad_mode, return_complex=True)


@pytest.mark.parametrize(
    ("dtype", "options", "message"),
    [
        (torch.int32, {}, "floating point or complex"),
        (torch.float32, {"return_complex": None}, "requires the return_complex"),
        (torch.float32, {"n_fft": 51}, "expected 0 < n_fft"),
        (torch.float32, {"hop_length": 0}, "hop_length > 0"),
        (torch.float32, {"win_length": 17}, "win_length <= n_fft"),
        (torch.float32, {"window": torch.ones(15)}, "1D window tensor of size"),
        (torch.complex64, {"onesided": True}, "Cannot have onesided"),
    ],
)
def test_stft_refuses_what_torch_does(dtype, options, message):
    options = {"n_fft": 16, "center": False, "return_complex": True} | options
    for stft in (torch.stft, signal.stft):
        with pytest.raises(RuntimeError, match=message):
            stft(torch.ones(50, dtype=dtype), **options)
