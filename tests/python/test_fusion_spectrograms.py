"""torch.compile makes an STFT and its squared magnitude a spectrogram."""

import pytest
import torch

import torch_keel
from compiling import Interpreter, assert_survives_overwriting, interpreted
from generated import make
from support import assert_same_with_gradients

pytestmark = pytest.mark.usefixtures("fusing")
SHORT_TIME = "keel._short_time.default"


def stft(x, window=None, **options):
    return torch.stft(x, 16, 6, 12, window, return_complex=True, **options)


def as_pairs(z):
    pairs = torch.view_as_real(z)
    return pairs[..., 1] * pairs[..., 1] + pairs[..., 0] ** 2


POWERS = {
    "abs and pow": lambda z: z.abs().pow(2.0),
    "functions": lambda z: torch.square(torch.abs(input=z)),
    "parts": lambda z: z.real**2 + z.imag.square(),
    "pairs": as_pairs,
    "a sum of pairs": lambda z: torch.view_as_real(z).pow(2).sum(dim=-1),
    "beside a phase that is dropped": lambda z: (z.abs() ** 2, z.angle())[0],
    "without the last frame": lambda z: z[..., :-1].abs() ** 2,
    "reshaped": lambda z: z.reshape(2, 1, *z.shape[-2:]).transpose(0, 1).abs() ** 2,
}


def without_half_the_gradient(z):
    with torch.no_grad():
        imag = z.imag
    return z.real**2 + imag**2


OTHERS = {
    "a magnitude, whose square could underflow": torch.abs,
    "a cube": lambda z: z.abs() ** 3,
    "a complex square": lambda z: z.abs() ** (2 + 0j),
    "one part twice": lambda z: z.real**2 + z.real**2,
    "a weighted sum": lambda z: torch.add(z.real**2, z.imag**2, alpha=2),
    "a sum over frames": lambda z: torch.view_as_real(z).pow(2).sum(-2),
    "pairs that keep their dimension": lambda z: torch.view_as_real(z).pow(2).sum(-1, True),
    "a spectrum that is needed too": lambda z: z.abs() ** 2 * (z + 9).real,
    "a phase that is needed too": lambda z: z.abs() ** 2 * z.angle().cos(),
    "a magnitude that is needed too": lambda z: (magnitude := z.abs()) ** 2 + magnitude,
    "a spectrum that is changed": lambda z: z.mul_(2).abs() ** 2,
    "without half the gradient": without_half_the_gradient,
}


@pytest.mark.parametrize("name", POWERS)
def test_a_spectrogram_and_its_gradient_are_one_operator_each(kernel_site, name):
    def spectrogram(x, window):
        return POWERS[name](stft(x, window))

    x, window = make(kernel_site, (2, 90), (12,))
    assert interpreted(spectrogram, x.requires_grad_(), window).operators() == [SHORT_TIME] * 2
    assert torch.compile(spectrogram)(x, window).stride() == spectrogram(x, window).stride()


def test_explain_counts_the_passes_that_a_spectrogram_saves(kernel_site):
    compiled = torch.compile(lambda x: stft(x).abs() ** 2, backend=Interpreter())
    lines = torch_keel.fft.explain(compiled, *make(kernel_site, (2, 90))).fusion
    assert "passes over memory for an STFT and its powers: about 4 before, and 1 after" in lines


@pytest.mark.parametrize("name", OTHERS)
def test_other_functions_of_a_spectrum_get_that_spectrum(kernel_site, name):
    x, window = make(kernel_site, (2, 90), (12,))
    backend = interpreted(lambda x, w: OTHERS[name](stft(x, w)), x.requires_grad_(), window)
    assert SHORT_TIME not in backend.operators()


@pytest.mark.filterwarnings("ignore:A window was not provided")
@pytest.mark.parametrize(
    ("options", "is_fused"),
    [
        ({"center": False}, True),
        ({"pad_mode": "constant", "normalized": True}, True),
        ({"pad_mode": "circular", "onesided": True}, True),
        ({"center": False, "pad_mode": None}, False),
        ({"onesided": False}, False),
        ({"center": False, "align_to_window": True}, False),
    ],
    ids=str,
)
def test_the_options_of_stft_keep_their_meaning(kernel_site, options, is_fused):
    (x,) = make(kernel_site, (90,))
    backend = interpreted(lambda x: stft(x, **options).abs() ** 2, x.requires_grad_())
    assert (SHORT_TIME in backend.operators()) == is_fused


def test_a_learned_window_gets_its_gradient(kernel_site):
    inputs = (each.requires_grad_() for each in make(kernel_site, (2, 90), (12,)))
    assert SHORT_TIME not in interpreted(lambda x, w: stft(x, w).abs() ** 2, *inputs).operators()


def test_torch_func_may_close_over_the_signal(kernel_site):
    def gradient(x, window, weights):
        return torch.func.grad(lambda w: (stft(x, window).abs() ** 2 * w).sum())(weights)

    interpreted(gradient, *make(kernel_site, (2, 90), (12,), (9, 16)))


def test_the_signal_may_be_overwritten_before_the_backward_pass(kernel_site):
    x, window = make(kernel_site, (2, 90), (12,))
    assert_survives_overwriting(lambda x: stft(x, window).abs() ** 2, x)


def test_one_spectrogram_serves_all_clips(kernel_site):
    def spectrogram(x, window):
        z = stft(x, window)
        return z.reshape(x.size(0), 1, *z.shape[-2:]).abs().pow(2).log1p()

    backend = Interpreter()
    compiled = torch.compile(spectrogram, backend=backend, dynamic=True)
    for shape in ((2, 90), (3, 131), (5, 64)):
        x, window = make(kernel_site, shape, (12,))
        assert_same_with_gradients(compiled, spectrogram, x.requires_grad_(), window)
    assert backend.operators() == [SHORT_TIME] * 2
