"""Spectral programs as they are usually written. None of them knows of Keel."""

# The functions of torch.fft have no type annotations.
# mypy: disable-error-code="no-any-return"

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fft
from torch.nn import functional

Step = Callable[[], list[Tensor]]
Compiler = Callable[[Callable[..., Any]], Callable[..., Any]]


class Data:
    """The same random values in either precision."""

    def __init__(self, dtype: torch.dtype, device: str) -> None:
        self.options: dict[str, Any] = {"dtype": dtype, "device": device}
        self._generator = torch.Generator(device).manual_seed(0)

    def real(self, *shape: int) -> Tensor:
        values = torch.randn(shape, generator=self._generator, device=self._generator.device)
        return values.to(self.options["dtype"])

    def complex(self, *shape: int) -> Tensor:
        return torch.complex(self.real(*shape), self.real(*shape))

    def frequencies(self, length: int) -> Tensor:
        return torch.fft.fftfreq(length, device=self._generator.device).to(**self.options)


PROGRAMS: dict[str, Callable[[Compiler, Data], Step]] = {}


def program(build: Callable[[Compiler, Data], Step]) -> Callable[[Compiler, Data], Step]:
    PROGRAMS[build.__name__] = build
    return build


def inference(function: Callable[..., Tensor], *inputs: Tensor) -> Step:
    return torch.no_grad()(lambda: [function(*inputs)])


def training(loss: Callable[..., Tensor], *learned: Tensor) -> Step:
    leaves = [tensor.requires_grad_() for tensor in learned]
    return lambda: list(torch.autograd.grad(loss(*leaves), leaves))


def repeated(function: Callable[[Tensor], Tensor], times: int) -> Callable[[Tensor], Tensor]:
    def run(state: Tensor) -> Tensor:
        for _ in range(times):
            state = function(state)
        return state

    return run


@program
def deconvolution(compiled: Compiler, data: Data) -> Step:
    """Microscopy: four Richardson-Lucy iterations on a volume."""
    shape = 96, 512, 512
    image, blur = data.real(*shape).abs() + 1, data.real(*shape).abs()
    transfer = fft.rfftn(blur / blur.sum())

    def iterate(estimate: Tensor) -> Tensor:
        blurred = fft.irfftn(fft.rfftn(estimate) * transfer, s=shape)
        ratio = image / blurred.clamp(min=1e-6)
        return estimate * fft.irfftn(fft.rfftn(ratio) * transfer.conj(), s=shape)

    return inference(repeated(compiled(iterate), 4), image)


@program
def speech_mask(compiled: Compiler, data: Data) -> Step:
    """Speech enhancement: a learned mask between an STFT and its inverse, forward + backward."""
    noisy, clean = data.real(64, 160000), data.real(64, 160000)
    window = torch.hann_window(512, **data.options)

    def loss(gain: Tensor, bias: Tensor) -> Tensor:
        spectra = torch.stft(noisy, 512, 128, window=window, return_complex=True)
        mask = torch.sigmoid(gain * spectra.abs().log1p() + bias)
        return functional.mse_loss(torch.istft(spectra * mask, 512, 128, window=window), clean)

    return training(compiled(loss), data.real(257, 1), data.real(257, 1))


@program
def time_delays(compiled: Compiler, data: Data) -> Step:
    """Microphone arrays: cross-correlations with the phase transform."""

    def correlate(one: Tensor, other: Tensor) -> Tensor:
        cross = fft.rfft(one, 8192) * fft.rfft(other, 8192).conj()
        lags = fft.irfft(cross / (cross.abs() + 1e-3), 8192)
        return torch.cat([lags[..., -256:], lags[..., :257]], -1)

    return inference(compiled(correlate), data.real(256, 28, 4096), data.real(256, 28, 4096))


@program
def token_mixer(compiled: Compiler, data: Data) -> Step:
    """Weather: an adaptive Fourier layer over channels-last tokens, forward + backward."""

    def loss(tokens: Tensor, weight: Tensor) -> Tensor:
        spectrum = fft.rfft2(tokens, dim=(1, 2), norm="ortho").unflatten(-1, (8, 96))
        parts = [
            torch.einsum("...bi,bio->...bo", p, w)
            for p in (spectrum.real, spectrum.imag)
            for w in weight
        ]
        mixed = torch.stack([parts[0] - parts[3], parts[1] + parts[2]], -1)
        shrunk = torch.view_as_complex(functional.softshrink(mixed, 0.01)).flatten(-2)
        result: Tensor = fft.irfft2(shrunk, s=(90, 180), dim=(1, 2), norm="ortho") + tokens
        return result.square().mean()

    return training(compiled(loss), data.real(2, 90, 180, 768), data.real(2, 8, 96, 96) / 14)


@program
def ptychography(compiled: Compiler, data: Data) -> Step:
    """The amplitude loss of 256 diffraction patterns, forward + backward."""
    measured = data.real(256, 256, 256).abs()

    def loss(patches: Tensor, probe: Tensor) -> Tensor:
        far = fft.fftshift(fft.fft2(patches * probe, norm="ortho"), dim=(-2, -1))
        return functional.mse_loss((far.abs().square() + 0.1).sqrt(), measured)

    return training(compiled(loss), data.complex(256, 256, 256), data.complex(256, 256))


@program
def scanned_object(compiled: Compiler, data: Data) -> Step:
    """Ptychography with overlapping patches and three probe modes, forward + backward."""
    measured = data.real(400, 128, 128).abs()
    places = torch.arange(572, device=measured.device).unfold(0, 128, 23)
    rows, columns = places[:, None, :, None], places[None, :, None, :]

    def loss(specimen: Tensor, probes: Tensor) -> Tensor:
        far = fft.fft2(specimen[rows, columns].view(400, 1, 128, 128) * probes, norm="ortho")
        return functional.mse_loss((far.abs().square().sum(1) + 0.1).sqrt(), measured)

    return training(compiled(loss), data.complex(572, 572), data.complex(3, 128, 128))


@program
def fourier_layer(compiled: Compiler, data: Data) -> Step:
    """A neural operator's layer that mixes the lowest 16 modes, forward + backward."""
    target = data.real(32, 64, 128, 128)

    def loss(x: Tensor, weights: Tensor) -> Tensor:
        spectrum = fft.rfft2(x)
        mixed = torch.zeros_like(spectrum)
        for rows, weight in zip((slice(16), slice(-16, None)), weights, strict=True):
            modes = spectrum[..., rows, :16]
            mixed[..., rows, :16] = torch.einsum("bixy,ioxy->boxy", modes, weight)
        return functional.mse_loss(fft.irfft2(mixed), target)

    return training(compiled(loss), data.real(32, 64, 128, 128), data.complex(2, 64, 64, 16, 16))


@program
def inpainting(compiled: Compiler, data: Data) -> Step:
    """The Fourier unit of an inpainting network: a pointwise convolution of the spectrum."""
    weight = data.real(384, 384, 1, 1) / 20

    def unit(x: Tensor) -> Tensor:
        spectrum = fft.rfftn(x, dim=(-2, -1), norm="ortho")
        stacked = torch.stack((spectrum.real, spectrum.imag), -1).permute(0, 1, 4, 2, 3)
        mixed = functional.conv2d(stacked.flatten(1, 2), weight).relu()
        pairs = mixed.unflatten(1, (-1, 2)).permute(0, 1, 3, 4, 2).contiguous()
        spectrum = torch.complex(pairs[..., 0], pairs[..., 1])
        return x + fft.irfftn(spectrum, s=x.shape[-2:], dim=(-2, -1), norm="ortho")

    return inference(compiled(unit), data.real(32, 192, 64, 64))


@program
def split_step(compiled: Compiler, data: Data) -> Step:
    """Quantum physics: five split steps of the Gross-Pitaevskii equation on a cube."""
    k2 = (2 * math.pi * data.frequencies(192)) ** 2
    kinetic = torch.exp(-0.05j * (k2[:, None, None] + k2[:, None] + k2))
    potential = data.real(192, 192, 192)

    def advance(psi: Tensor) -> Tensor:
        psi = psi * torch.exp(-0.05j * (potential + psi.abs() ** 2))
        psi = fft.ifftn(kinetic * fft.fftn(psi))
        return psi * torch.exp(-0.05j * (potential + psi.abs() ** 2))

    return inference(repeated(compiled(advance), 5), data.complex(192, 192, 192))


@program
def coil_combination(compiled: Compiler, data: Data) -> Step:
    """MRI: five gradient steps on undersampled slices with 12 coils."""
    maps, samples = data.complex(6, 12, 384, 320) / 5, data.complex(6, 12, 384, 320)
    mask = data.real(320) > 0.5

    def centred(transform: Callable[..., Tensor], x: Tensor) -> Tensor:
        shifted = transform(fft.ifftshift(x, dim=(-2, -1)), norm="ortho")
        return fft.fftshift(shifted, dim=(-2, -1))

    def descend(image: Tensor) -> Tensor:
        residual = torch.where(mask, centred(fft.fft2, maps * image) - samples, 0)
        return image - 0.5 * (maps.conj() * centred(fft.ifft2, residual)).sum(1, keepdim=True)

    return inference(repeated(compiled(descend), 5), data.complex(6, 1, 384, 320))


@program
def angular_spectrum(compiled: Compiler, data: Data) -> Step:
    """Optics: a padded field is propagated and compared with a target, forward + backward."""
    transfer, target = torch.exp(1j * data.real(2048, 2048)), data.real(6, 1024, 1024).abs()

    def loss(phase: Tensor) -> Tensor:
        field = functional.pad(torch.polar(torch.ones_like(phase), phase), (512,) * 4)
        image = fft.ifft2(fft.fft2(field) * transfer)[:, 512:-512, 512:-512]
        return functional.mse_loss(image.real**2 + image.imag**2, target)

    return training(compiled(loss), data.real(6, 1024, 1024))


@program
def gated_convolution(compiled: Compiler, data: Data) -> Step:
    """A sequence model's long causal convolution with a gate, forward + backward."""

    def loss(x: Tensor, gate: Tensor, kernel: Tensor) -> Tensor:
        y: Tensor = fft.irfft(fft.rfft(x, 8192) * fft.rfft(kernel, 8192))[..., :4096]
        return (y * gate).square().mean()

    signals = data.real(16, 512, 4096), data.real(16, 512, 4096)
    return training(compiled(loss), *signals, data.real(512, 4096) / 64)


@program
def sinogram_filter(compiled: Compiler, data: Data) -> Step:
    """CT: a windowed ramp filter along the detector."""
    ramp = data.frequencies(2048).abs() * (math.pi * data.frequencies(2048)).cos()

    def apply(sinograms: Tensor) -> Tensor:
        return fft.ifft(fft.fft(sinograms, 2048) * ramp)[..., :888].real.contiguous()

    return inference(compiled(apply), data.real(24, 984, 888))


@program
def template_matching(compiled: Compiler, data: Data) -> Step:
    """The valid correlation of images with a 31 x 31 template, at lengths that hold all of it."""

    def match(images: Tensor, template: Tensor) -> Tensor:
        product = fft.rfft2(images, (1080, 1080)) * fft.rfft2(template, (1080, 1080)).conj()
        return fft.irfft2(product, (1080, 1080))[..., :994, :994].relu()

    return inference(compiled(match), data.real(32, 1024, 1024), data.real(31, 31))


@program
def room_response(compiled: Compiler, data: Data) -> Step:
    """Audio: clips are convolved with learned impulse responses, forward + backward."""
    recorded = data.real(64, 163999)

    def loss(clips: Tensor, responses: Tensor) -> Tensor:
        n = clips.size(-1) + responses.size(-1) - 1
        reverberant = fft.irfft(fft.rfft(clips, n) * fft.rfft(responses, n), n)
        return functional.mse_loss(reverberant, recorded)

    return training(compiled(loss), data.real(64, 160000), data.real(64, 4000) / 64)


@program
def blind_deblurring(compiled: Compiler, data: Data) -> Step:
    """Images and their 31 x 31 blur are fitted together, forward + backward."""
    blurred = data.real(16, 1000, 1000)

    def loss(images: Tensor, blur: Tensor) -> Tensor:
        s = [images.size(dim) + blur.size(dim) - 1 for dim in (-2, -1)]
        full = fft.irfft2(fft.rfft2(images, s) * fft.rfft2(blur, s), s)
        return functional.mse_loss(full[..., 15:-15, 15:-15], blurred)

    return training(compiled(loss), data.real(16, 1000, 1000), data.real(31, 31) / 31)


@program
def log_spectrogram(compiled: Compiler, data: Data) -> Step:
    """Speech: a loss on the logarithm of a power spectrogram, forward + backward."""
    window, target = torch.hann_window(400, **data.options), data.real(128, 201, 1000)

    def loss(audio: Tensor) -> Tensor:
        spectra = torch.stft(audio, 400, 160, window=window, return_complex=True)
        return functional.mse_loss((spectra[..., :-1].abs() ** 2 + 1).log10(), target)

    return training(compiled(loss), data.real(128, 160000))
