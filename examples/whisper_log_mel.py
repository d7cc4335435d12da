"""Whisper's front end, from 30 seconds of audio to 80 x 3000 log-mel features.

python examples/whisper_log_mel.py    # needs transformers
"""

import torch
from torch import Tensor
from transformers import WhisperFeatureExtractor

from comparison import DEVICE, Comparison
from torch_keel import signal

EXTRACTOR = WhisperFeatureExtractor()
WINDOW = torch.hann_window(400, device=DEVICE)
MEL_FILTERS = torch.tensor(EXTRACTOR.mel_filters.T, dtype=torch.float32, device=DEVICE)


def compressed(mel: Tensor) -> Tensor:
    """Each clip keeps the 80 dB below its loudest value."""
    level = mel[..., :-1].clamp(min=1e-10).log10()
    return (level.maximum(level.amax((-2, -1), keepdim=True) - 8) + 4) / 4


def stock_features(clips: Tensor) -> Tensor:
    spectra = torch.stft(clips, 400, 160, window=WINDOW, return_complex=True)
    return compressed(MEL_FILTERS @ spectra.abs() ** 2)


def keel_features(clips: Tensor) -> Tensor:
    return compressed(signal.spectrogram(clips, 400, 160, window=WINDOW, filterbank=MEL_FILTERS))


def random_clips(batch: int) -> Tensor:
    """Noise that fades, and then silence."""
    loudness = torch.linspace(1, -0.2, EXTRACTOR.n_samples, device=DEVICE).relu() ** 4
    return torch.randn(batch, EXTRACTOR.n_samples, device=DEVICE) * loudness


def compare(batch: int) -> Comparison:
    clips = random_clips(batch)
    return Comparison(lambda: [stock_features(clips)], lambda: [keel_features(clips)])


def distance_from_transformers() -> float:
    clips = random_clips(2)
    wanted = EXTRACTOR(list(clips.cpu().numpy()), sampling_rate=16_000, return_tensors="pt")
    return float((keel_features(clips).cpu() - wanted.input_features).abs().max())


if __name__ == "__main__":
    compare(batch=2).show()
    print(f"No feature differs from transformers' by more than {distance_from_transformers():.1e}.")
