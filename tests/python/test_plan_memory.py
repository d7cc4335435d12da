"""What plans take from the GPU, and what they do when it is full or shared."""

import contextlib

import pytest
import torch

from support import assert_matches_reference, random_input, reference, relative_error
from torch_keel import fft

pytestmark = [pytest.mark.gpu, pytest.mark.exclusive]
MIB = 2**20


def free_on_gpu():
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info()[0]


def test_plans_of_many_lengths_stay_near_the_byte_limit(gpu):
    fft.rfft(torch.ones(150_001, device="cuda"))
    before = free_on_gpu()
    for length in range(150_003, 150_123, 2):
        fft.rfft(torch.ones(length, device="cuda"))
    assert before - free_on_gpu() < 1.5 * fft.get_plan_cache().get_memsize()


@pytest.mark.parametrize("length", [1031, 20011])
def test_a_plan_is_made_although_cached_blocks_fill_the_gpu(gpu, length):
    data, held = torch.randn(4, length, device=gpu), []
    fft.get_plan_cache().clear()
    for size in (1024 * MIB, 32 * MIB, MIB):
        with contextlib.suppress(torch.OutOfMemoryError):
            while True:
                held.append(torch.empty(size, dtype=torch.uint8, device=gpu))
    held.clear()
    try:
        assert_matches_reference("rfft", data)
    finally:
        torch.cuda.empty_cache()


def test_a_plan_that_does_not_fit_breaks_no_capture_on_another_stream(gpu):
    data, count = torch.ones(2**24 + 43, device="cuda"), torch.zeros(1, device="cuda").add_(1)
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.empty(free_on_gpu() - 96 * MIB, dtype=torch.uint8, device="cuda")  # It stays cached.
    try:
        with torch.cuda.stream(side):
            graph.capture_begin(capture_error_mode="relaxed")
            count.add_(1)
        with pytest.raises(torch.OutOfMemoryError, match="out of memory"):
            fft.rfft(data)
    finally:
        with torch.cuda.stream(side):
            graph.capture_end()
        torch.cuda.empty_cache()
    graph.replay()
    assert count.item() == 2


def test_streams_share_a_plan_but_not_its_workspace(gpu):
    inputs = [random_input("irfft2", (4, 211, 106), gpu) for _ in range(4)]
    fft.irfft2(inputs[0])
    torch.cuda.synchronize()
    results = []
    for data in inputs:
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(20_000_000)
            results.append([fft.irfft2(data) for _ in range(8)])
    torch.cuda.synchronize()
    for data, repeats in zip(inputs, results, strict=True):
        assert relative_error(repeats[0], reference("irfft2", data)) < 3e-6
        assert all(torch.equal(repeat, repeats[0]) for repeat in repeats)
