"""Keel's own kernels on a GPU."""

from functools import partial

import numpy as np
import pytest
import torch

from support import (
    FAMILIES,
    assert_matches_reference,
    bytes_allocated_by,
    kernels_launched,
    random_input,
    reference,
    relative_error,
    run_python,
    sanitizer,
)
from torch_keel import fft

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("forced_kernels")]
LENGTHS = [7, 16, 31, 64, 127, 243, 400, 512, 1001, 1009, 1024, 4096, 4099, 16384]


def assert_error_is_at_most_twice_cuffts(name, shape, precision, **options):
    data = random_input("rfft" if name.startswith("irfft") else name, shape, "cuda", precision)
    if name.startswith("irfft"):  # cuFFT needs a true spectrum.
        data = getattr(torch.fft, name[1:])(data, **options)
        options |= {"n": shape[-1]} if name == "irfft" else {}
    wide = data.cpu().numpy().astype(np.clongdouble if data.is_complex() else np.longdouble)
    axes = "axes" if name[-1] in "2n" else "axis"
    exact = getattr(np.fft, name)(
        wide, **{axes if k == "dim" else k: v for k, v in options.items()}
    )
    ours, theirs = (
        np.linalg.norm(getattr(module, name)(data, **options).cpu().numpy() - exact)
        for module in (fft, torch.fft)
    )
    assert fft.explain(getattr(fft, name), data, **options).engine == "keel"
    assert ours <= 2 * theirs


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft"])
@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("precision", [torch.float32, torch.float64])
def test_the_error_of_rows_is_at_most_twice_cuffts(name, length, precision):
    if precision == torch.float64 and length > 4096:
        length //= 2
    assert_error_is_at_most_twice_cuffts(name, (67, length), precision)


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("ifft", (3, 65536), {}),
        ("fft", (2, 44100), {}),
        ("fft", (2, 100003), {}),
        ("irfft", (2, 59 * 1024), {}),
        ("rfft", (1, 2**23), {}),
        ("rfft", (16384, 24), {"dim": 0}),
        ("rfft2", (3, 256, 256), {}),
        ("rfft", (3, 30001), {"n": 65536}),
        ("irfft", (2, 480000), {}),
        ("rfft", (5, 2048, 37), {"dim": 1}),
        ("ifft", (8192, 9), {"dim": 0}),
        ("fft2", (5, 128, 128), {}),
        ("rfft2", (3, 14, 14, 50), {"dim": (1, 2)}),
        ("irfft2", (3, 128, 128), {}),
        ("irfft2", (2, 300, 202), {}),
        ("rfftn", (40, 50, 64), {}),
        ("ifftn", (6, 7, 8, 9, 10), {}),
    ],
)
def test_the_error_of_other_shapes_is_at_most_twice_cuffts(name, shape, options):
    assert_error_is_at_most_twice_cuffts(name, shape, torch.float32, **options)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("length", [16, 250, 1009])
def test_padding_cropping_and_odd_addresses(name, length):
    for given_length in (1, length // 4 + 1, length // 2, length + 3):
        data = random_input(name, (2, 7, given_length + 1), "cuda")
        assert_matches_reference(name, data, n=length, norm="ortho")
        assert_matches_reference(name, data[..., 1:], n=length)
        assert_matches_reference(name, data[:, 2:5], n=length)


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("fft", "c2c"),
        ("ifft", "c2c"),
        ("rfft", "r2c"),
        ("irfft", "c2r"),
    ],
)
def test_scale_and_padding_take_one_kernel_and_only_the_output(name, kernel):
    data = random_input(name, (64, 300), "cuda")

    def transform():
        return getattr(fft, name)(data, n=1024, norm="ortho")

    assert kernels_launched(transform) == [f"keel_{kernel}_1024"]
    assert bytes_allocated_by(transform) == transform().nbytes


@pytest.mark.parametrize(
    ("name", "dtype", "shape", "options"),
    [
        ("rfft", torch.bfloat16, (9, 400), {}),
        ("fft", torch.float32, (4, 90, 40), {"dim": 1}),
        ("ifft2", torch.complex128, (4, 30, 45), {"centered": True}),
        ("irfft2", torch.complex64, (4, 20, 20), {"s": (64, 64)}),
        ("rfftn", torch.float32, (40, 100, 100), {}),
    ],
)
def test_each_pass_is_one_kernel_and_only_the_output_is_allocated(name, dtype, shape, options):
    data = torch.randn(shape, dtype=dtype, device="cuda")
    transform = partial(getattr(fft, name), **options)
    launched = kernels_launched(partial(transform, data))
    assert len(launched) == fft.explain(transform, data).passes == (2 if name == "rfftn" else 1)
    assert all(kernel.startswith("keel_") for kernel in launched)
    assert bytes_allocated_by(partial(transform, data)) == transform(data).nbytes


def test_same_bits_whatever_the_alignment_batch_or_cache():
    data = torch.randn(40 * 512 + 1, device="cuda")[1:].view(40, 512)
    first = fft.rfft(data)
    fft.get_plan_cache().clear()
    assert torch.equal(fft.rfft(data.clone()), first)
    assert torch.equal(fft.rfft(data[7]), first[7])


def test_more_than_two_to_the_31_elements():
    rows = 2**31 // 4096 + 3
    data = torch.randn(rows, 4096, device="cuda")
    last = fft.rfft(data)[-4:].clone()
    assert relative_error(last, reference("rfft", data[-4:])) < 1e-6
    del data
    torch.cuda.empty_cache()


def test_a_column_that_spans_more_than_two_to_the_31_elements():
    data = torch.empty(32, 2**27 + 8, device="cuda")[:, :40].normal_()
    assert_matches_reference("rfft", data, dim=0)
    del data
    torch.cuda.empty_cache()


@pytest.mark.parametrize("specialized", [False, True])
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_the_kernels_are_clean_under_compute_sanitizer(tool, specialized, backends):
    program = f"""
import ctypes, torch
from torch_keel import fft, signal
ctypes.CDLL({backends._name!r}).force_kernels({specialized})
data = torch.randn(3, 30, 101, device="cuda")
fft.irfft(fft.rfft(data, n=400)), fft.ifft(data, centered=True), fft.fft(data, dim=1)
fft.irfft2(fft.rfft2(data[..., :36])), fft.idct(fft.dct(data[..., :36]))
fft.irfft2(fft.rfft2(torch.randn(2, 256, 256, device="cuda")))
for length in (65536, 20011, 2**18): fft.irfft(fft.rfft(data[0, 0], length), length)
fft.idst(fft.dst(data[..., :36])), fft.dst(data[..., :30], n=36)
signal.spectral_conv(data[None], data[:, None, :7, :5])
clips = torch.randn(2, 5001, device="cuda", requires_grad=True)
signal.istft(signal.stft(clips, 16, return_complex=True), 16)
signal.spectrogram(signal.fftconv(clips, clips[0, :900]), 400, 160).sum().backward()
for rows in (clips.detach().bfloat16(), clips.detach()[:, :4096].bfloat16()):
    explanation = fft.explain(signal.fftconv, rows, kernel=data[:2, 0], mode="same")
    assert "tensor cores" in str(explanation) or not {specialized}
long = torch.randn(20_000, device="cuda")
signal.fftconv(long, long, "causal")
with fft.override():
    torch.fft.fftshift(torch.empty(1023, 1027, device="cuda"))
torch.cuda.synchronize()
"""
    done = run_python("-c", program, under=sanitizer(tool), PYTORCH_NO_CUDA_MEMORY_CACHING="1")
    assert " 0 errors" in done.stdout or "(0 errors" in done.stdout
