"""Keel's own kernels on a card."""

import pytest
import torch

from support import (
    FAMILIES,
    assert_matches_reference,
    random_input,
    reference,
    relative_error,
    run_python,
)
from torch_keel import fft

pytestmark = pytest.mark.gpu
LENGTHS = [2**power for power in range(4, 14)]


def kernels_launched(action):
    action()
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities, acc_events=True) as profile:
        action()
        torch.cuda.synchronize()
    return [event.name for event in profile.events() if event.device_type.name == "CUDA"]


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("length", LENGTHS)
def test_error_is_at_most_twice_cuffts(name, length):
    bins = length // 2 + 1 if name in ("irfft", "hfft") else length
    data = random_input(name, (67, bins), "cuda")
    if bins < length:
        data.imag[:, [0, -1]] = 0  # cuFFT would not ignore these.
    exact = reference(name, data)
    theirs = relative_error(getattr(torch.fft, name)(data), exact)
    assert relative_error(getattr(fft, name)(data), exact) <= 2 * theirs


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("length", [16, 256, 4096])
def test_padding_cropping_and_odd_addresses(name, length):
    for given_length in (1, length // 4 + 1, length // 2, length + 3):
        data = random_input(name, (2, 7, given_length + 1), "cuda")
        assert_matches_reference(name, data, n=length, norm="ortho")
        assert_matches_reference(name, data[..., 1:], n=length)
        assert_matches_reference(name, data[:, 2:5], n=length)


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("fft", "complex_to_complex"),
        ("ifft", "complex_to_complex"),
        ("rfft", "real_to_half"),
        ("irfft", "half_to_real"),
    ],
)
def test_scale_and_padding_take_one_kernel_and_only_the_output(name, kernel):
    data = random_input(name, (64, 300), "cuda")

    def transform():
        return getattr(fft, name)(data, n=1024, norm="ortho")

    assert kernels_launched(transform) == [f"keel_{kernel}_1024"]
    before = torch.cuda.memory_stats()["requested_bytes.all.allocated"]
    size = transform().nbytes
    assert torch.cuda.memory_stats()["requested_bytes.all.allocated"] - before == size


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


def test_a_kernel_is_compiled_once_for_all_processes(tmp_path):
    program = "import torch; torch.ops.keel.fft(torch.ones(64, device='cuda')).cpu()"
    variables = {"KEEL_CACHE_DIR": str(tmp_path / "My Kernels"), "KEEL_LOG": "info"}
    assert "compiling keel_real_to_complex_64" in run_python("-c", program, **variables).stderr
    assert "compiling" not in run_python("-c", program, **variables).stderr
