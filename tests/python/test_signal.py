import pytest
import torch

from support import relative_error
from torch_keel import signal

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
def test_stft_matches_torch_with_any_leading_dimensions(device, options, windowed, shape):
    data = torch.randn(shape, device=device)
    window = torch.hann_window(options.get("win_length", 32)) if windowed else None
    options = {"return_complex": True} | options
    want = torch.stft(data.cpu().double().view(-1, 150), 32, window=window, **options)
    got = signal.stft(data, 32, window=window.to(device) if windowed else None, **options)
    assert relative_error(got, want.view(*shape[:-1], *want.shape[1:])) < 1e-6


def test_stft_of_a_complex_signal_is_two_sided(device):
    data = torch.randn(2, 99, dtype=torch.cdouble, device=device)
    assert relative_error(signal.stft(data, 15), torch.stft(data.cpu(), 15)) < 1e-13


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
