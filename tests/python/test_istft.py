import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

from framings import framings, laid_out, torch_istft
from support import assert_same_with_gradients, exact, relative_error
from torch_keel import fft, signal

pytestmark = pytest.mark.filterwarnings("ignore:A window was not", "ignore:The length of signal")


def random_spectra(*shape, device="cpu"):
    return torch.randn(shape, dtype=torch.cfloat, device=device)


@settings(max_examples=120)
@given(framings(), st.integers(2, 150), st.none() | st.floats(0.1, 1.3))
def test_any_istft_and_its_gradient_match_torch(site, framing, frames, share):
    options = {name: value for name, value in framing.options.items() if name != "pad_mode"}
    n_fft, hop = options["n_fft"], options["hop_length"]
    assume(hop <= n_fft and n_fft > 1)
    options["length"] = share and 1 + int(share * frames * hop)
    options["return_complex"] = framing.dtype.is_complex
    options["onesided"] = framing.onesided is None and not framing.dtype.is_complex
    shape = (*framing.shape[:-1], n_fft // 2 + 1 if options["onesided"] else n_fft, frames)
    spectra = laid_out(shape, framing.layout, framing.dtype.to_complex(), site)
    window = framing.window(site)
    try:
        torch_istft(exact(spectra), window=exact(window), **options)
    except RuntimeError:
        with pytest.raises(RuntimeError, match="window overlap add min"):
            signal.istft(spectra, window=window, **options)
        return
    assert_same_with_gradients(
        lambda z, w: signal.istft(z, window=w, **options),
        lambda z, w: torch_istft(z, window=w, **options),
        spectra,
        window,
    )


@pytest.mark.parametrize(("n_fft", "hop"), [(400, 160), (1024, 256), (4096, 1024), (2048, 441)])
def test_it_undoes_stft(site, n_fft, hop):
    data, window = torch.randn(2, 50_001, device=site), torch.hann_window(n_fft, device=site)
    spectra = signal.stft(data, n_fft, hop, window=window, return_complex=True)
    back = signal.istft(spectra, n_fft, hop, window=window, length=50_001)
    assert relative_error(back, exact(data)) < 1e-6


def test_same_padding_gives_a_hop_for_each_frame(site):
    def by_hand(spectra, window):
        def folded(frames):
            sums = torch.nn.functional.fold(frames, (1, 29 * 16 + 64), (1, 64), stride=(1, 16))
            return sums[:, 0, 0, 24:-24]

        frames = torch.fft.irfft(spectra, dim=1) * window[:, None]
        return folded(frames) / folded(window.square()[None, :, None].expand(1, 64, 30))

    assert_same_with_gradients(
        lambda z, w: signal.istft(z, 64, 16, window=w, padding="same"),
        by_hand,
        random_spectra(2, 33, 30, device=site).requires_grad_(),
        torch.hann_window(64, device=site),
    )


def test_a_window_can_be_learned(site):
    assert_same_with_gradients(
        lambda z, w: signal.istft(z, 16, 5, window=w, length=70),
        lambda z, w: torch.istft(z, 16, 5, window=w, length=70),
        random_spectra(2, 9, 12, device=site).requires_grad_(),
        torch.hann_window(16, device=site, requires_grad=True),
    )


def test_a_row_gets_the_same_bits_in_any_batch(kernel_site):
    spectra = random_spectra(12, 300, 33, device=kernel_site).mT
    options = {"n_fft": 64, "window": torch.hann_window(64, device=kernel_site)}
    assert fft.explain(signal.istft, spectra, **options).passes == 1
    assert torch.equal(signal.istft(spectra, **options)[5], signal.istft(spectra[5], **options))


def test_a_nan_reaches_only_the_samples_of_its_frame(site):
    spectra = random_spectra(3, 9, 200, device=site)
    spectra[1, :, 100] = complex("nan+nanj")
    spoiled = signal.istft(spectra, 16, 4).isnan().nonzero()
    assert spoiled.tolist() == [[1, sample] for sample in range(392, 408)]


@pytest.mark.parametrize("frames", [1, 2, 9, 1000])
@pytest.mark.parametrize("length", [None, 3, 8000, 8007, 8008, 9000])
@pytest.mark.parametrize("center", [True, False])
def test_it_refuses_just_the_windows_that_torch_does(device, frames, length, center):
    def refuses(istft, *arguments, window):
        try:
            istft(*arguments, window=window, center=center, length=length)
        except RuntimeError:
            return True
        return False

    spectra = random_spectra(9, frames, device=device)
    ramp = torch.arange(16.0)
    for window in (ramp, ramp.flip(0), ramp % 8, ramp + 1, (ramp < 8).float()):
        want = refuses(torch.istft, spectra.cpu(), 16, 8, window=window)
        assert refuses(signal.istft, spectra, 16, 8, window=window.to(device)) == want


@settings(max_examples=300)
@given(st.data())
def test_any_gap_in_any_framing_is_found_as_torch_finds_it(source):
    n_fft = source.draw(st.integers(2, 12))
    width = source.draw(st.integers(1, n_fft))
    # 1 and 1j have squares that cancel.
    values = source.draw(st.sampled_from([(0.0, 1.0, 2.0, 1e-6), (1 + 0j, 1j, 2 + 0j)]))
    window = torch.tensor(
        source.draw(st.lists(st.sampled_from(values), min_size=width, max_size=width))
    )
    spectra = random_spectra(n_fft, source.draw(st.integers(2, 20)))
    arguments = spectra, n_fft, source.draw(st.integers(1, width)), width, window
    options = {
        "center": source.draw(st.booleans()),
        "length": source.draw(st.none() | st.integers(1, 100)),
        "return_complex": True,
    }
    try:
        torch.istft(*arguments, **options)
    except RuntimeError:
        with pytest.raises(RuntimeError, match="window overlap add min"):
            signal.istft(*arguments, **options)
    else:
        signal.istft(*arguments, **options)


@pytest.mark.parametrize("istft", [signal.istft, torch.istft], ids=["keel", "override"])
@pytest.mark.parametrize("alias", [lambda w: w, lambda w: w.data, torch.from_dlpack])
@pytest.mark.parametrize("inference", [False, True])
def test_a_window_is_checked_at_every_call_however_it_changed(site, istft, alias, inference):
    with fft.override(), torch.inference_mode(inference):
        spectra, window = random_spectra(9, 20, device=site), torch.ones(16, device=site)
        istft(spectra, 16, window=window)
        alias(window)[3:] = 0
        with pytest.raises(RuntimeError, match="window overlap add min: "):
            istft(spectra, 16, window=window)
        alias(window).fill_(1)
        assert istft(spectra, 16, window=window).isfinite().all()


@pytest.mark.gpu
def test_the_check_sees_a_change_that_a_graph_has_only_queued():
    spectra, window = random_spectra(9, 20, device="cuda"), torch.ones(16, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        window.zero_()
    signal.istft(spectra, 16, window=window)
    torch.cuda._sleep(200_000_000)
    graph.replay()
    with pytest.raises(RuntimeError, match="window overlap add min"):
        signal.istft(spectra, 16, window=window)


@pytest.mark.parametrize("learned", [False, True])
def test_a_window_is_checked_under_a_dispatch_mode_and_torch_func(site, learned):
    def total(window):
        return signal.istft(spectra, 16, window=window).sum()

    spectra = random_spectra(9, 20, device=site)
    windows = torch.stack([torch.ones(16), torch.zeros(16)]).to(site)
    with FlopCounterMode(display=False), pytest.raises(RuntimeError, match="overlap add min"):
        total(windows[1].requires_grad_(learned))
    with pytest.raises(RuntimeError, match="overlap add min"):
        torch.func.vmap(torch.func.grad(total) if learned else total)(windows)


@pytest.mark.parametrize(
    ("spectra", "options", "message"),
    [
        (torch.ones(9, 5), {}, "requires a complex-valued"),
        (random_spectra(9, 0), {}, "cannot be empty"),
        (random_spectra(8, 5), {}, "when onesided=True"),
        (random_spectra(9, 5), {"onesided": False}, "when onesided=False"),
        (random_spectra(9, 5), {"hop_length": 17}, "hop_length <= win_length"),
        (random_spectra(9, 5), {"return_complex": True}, "Cannot have onesided"),
        (random_spectra(9, 5), {"window": random_spectra(16)}, "Complex windows"),
        (random_spectra(9, 5), {"win_length": 8, "center": False}, "window overlap add min"),
    ],
)
def test_it_refuses_what_torch_does(spectra, options, message):
    # Later versions of PyTorch make the first a TypeError. Keel's is the same under all.
    for istft, error in ((torch.istft, (RuntimeError, TypeError)), (signal.istft, RuntimeError)):
        with pytest.raises(error, match=message):
            istft(spectra, 16, **options)


def test_an_unknown_padding_is_refused():
    with pytest.raises(RuntimeError, match='padding="valid" is not a padding'):
        signal.istft(random_spectra(9, 5), 16, padding="valid")


def test_a_small_weight_at_the_end_is_not_lost_beside_large_ones(site):
    window = torch.tensor([1e3] * 15 + [1e-5], dtype=torch.float64, device=site)
    spectra = torch.randn(9, 6, dtype=torch.complex128, device=site)
    got = signal.istft(spectra, 16, 4, window=window, center=False)
    want = torch.istft(spectra.cpu(), 16, 4, window=window.cpu(), center=False)
    torch.testing.assert_close(got.cpu(), want)
