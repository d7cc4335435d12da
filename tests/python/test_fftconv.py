import numpy as np
import pytest
import scipy.signal
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from convolutions import MODES, by_definition
from framings import dtypes, laid_out, layouts
from support import assert_same_with_gradients, exact, relative_error
from torch_keel import fft, signal


def assert_right(data, kernel, mode):
    assert_same_with_gradients(
        lambda x, k: signal.fftconv(x, k, mode),
        lambda x, k: by_definition(x, k, mode),
        data,
        kernel,
    )


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize(("samples", "taps"), [(9, 4), (9, 5), (4, 9), (5, 8), (6, 6), (1, 1)])
def test_the_modes_are_scipys(site, mode, samples, taps):
    data, kernel = (torch.randn(n, dtype=torch.float64) for n in (samples, taps))
    got = signal.fftconv(data.to(site), kernel.to(site), mode).cpu()
    np.testing.assert_allclose(got, scipy.signal.convolve(data, kernel, mode), atol=1e-13)


def test_causal_and_circular_by_example(site):
    data, delay = torch.tensor([1.0, 2, 3], device=site), torch.tensor([0.0, 1], device=site)
    assert signal.fftconv(data, delay, "causal").round().tolist() == [0, 1, 2]
    assert signal.fftconv(data, delay, "circular").round().tolist() == [3, 1, 2]


lengths = st.integers(1, 20) | st.integers(1, 9000) | st.sampled_from([64, 65, 128, 129, 256])
rows = st.lists(st.sampled_from([(1, 1), (2, 2), (3, 1), (1, 2)]), max_size=3)


@settings(max_examples=200)
@given(lengths, lengths, rows, st.sampled_from(MODES), dtypes, st.booleans(), layouts, layouts)
def test_any_convolution_and_its_gradients_match_the_definition(
    site, samples, taps, rows, mode, dtype, real_kernel, one_layout, other_layout
):
    data = laid_out((*(row[0] for row in rows), samples), one_layout, dtype, site)
    kernel_type = dtype.to_real() if real_kernel else dtype
    kernel = laid_out((*(row[1] for row in rows), taps), other_layout, kernel_type, site)
    # The error is judged against the largest result, so a lone one must not have cancelled.
    largest = by_definition(exact(data), exact(kernel), mode).abs().max().clamp_min(1)
    assume(bool(10 * largest >= min(samples, taps) ** 0.5))
    assert_right(data, kernel, mode)


@pytest.mark.parametrize(
    ("samples", "taps", "mode", "how"),
    [
        (200_000, 31, "same", "each segment in a block"),
        (32768, 32768, "causal", "each segment in a block"),
        (20_000, 30_000, "full", "each segment in a block"),
        (32_000, 32_768, "full", "each segment in a cluster"),
        (50_000, 49_000, "valid", "each segment in a block"),
        (65536, 65536, "causal", "each segment in a cluster"),
        (200_000, 200_000, "full", "no block holds a segment"),
        (500_000, 120_000, "same", "no block holds a segment"),
    ],
)
def test_long_rows_and_long_kernels(site, request, samples, taps, mode, how):
    data, kernel = (torch.randn(2, n, device=site, requires_grad=True) for n in (samples, taps))
    assert_right(data, kernel[0], mode)
    reason = fft.explain(signal.fftconv, data, kernel=kernel[0], mode=mode).reason
    has_kernels = request.node.callspec.params["site"] != "cpu"
    assert (how in reason) == has_kernels


def test_a_kernel_that_no_segment_holds_goes_by_plain_transforms(site):
    data, kernel = (torch.randn(2_400_000, device=site, requires_grad=True) for _ in range(2))
    assert_right(data, kernel, "full")
    assert "segment" not in fft.explain(signal.fftconv, data, kernel=kernel, mode="full").reason


@pytest.mark.parametrize("length", [300, 32768, 65536])
@pytest.mark.gpu
def test_a_row_has_the_same_bits_alone_and_in_a_batch(length):
    data, kernel = torch.randn(600, length, device="cuda"), torch.randn(length, device="cuda")
    together = signal.fftconv(data, kernel, "causal")
    assert torch.equal(signal.fftconv(data[7], kernel, "causal"), together[7])


def test_broadcasting_that_the_kernels_cannot_index(site):
    data = torch.randn(2, 1, 2, 1, 2, 1, 9, device=site, requires_grad=True)
    assert_right(data, torch.randn(2, 1, 2, 1, 2, 4, device=site, requires_grad=True), "full")


def test_rows_are_independent(site):
    data, kernel = torch.randn(8, 100, device=site), torch.randn(100, device=site)
    clean = signal.fftconv(data, kernel, "causal")
    data[2, 50], data[5] = torch.nan, 1e30
    others = [0, 1, 3, 4, 6, 7]
    assert torch.equal(signal.fftconv(data, kernel, "causal")[others], clean[others])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("dtype", "kernel_type", "result"),
    [
        (torch.float16, torch.float16, torch.float16),
        (torch.bfloat16, torch.float32, torch.bfloat16),
        (torch.float32, torch.float64, torch.float32),
        (torch.float64, torch.float16, torch.float64),
        (torch.float32, torch.complex64, torch.complex64),
        (torch.bfloat16, torch.complex64, torch.complex64),
        (torch.complex32, torch.float32, torch.complex32),
        (torch.int32, torch.int64, torch.float32),
    ],
)
@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_the_result_has_the_signals_precision(device, mode, dtype, kernel_type, result):
    data = (3 * torch.randn(3, 100, device=device)).to(dtype)
    kernel = (3 * torch.randn(30, device=device)).to(kernel_type)
    for autocast in (False, True):
        with torch.autocast(device, enabled=autocast):
            got = signal.fftconv(data, kernel, mode)
        assert got.dtype == result
        error = relative_error(got, by_definition(exact(data), exact(kernel), mode))
        assert error < 5 * torch.finfo(result).eps


def test_sixteen_bits_do_not_overflow_on_the_way(device):
    data = torch.full((4, 4096), 100, dtype=torch.float16, device=device, requires_grad=True)
    mean = torch.full((4096,), 1 / 4096, dtype=torch.float16, device=device, requires_grad=True)
    result = signal.fftconv(data, mean, "circular")
    assert torch.equal(result, data)
    result.mean().backward()
    assert torch.equal(mean.grad, data[0])


def test_an_empty_batch_gives_an_empty_result(site):
    kernel = torch.ones(3, 4, device=site, requires_grad=True)
    result = signal.fftconv(torch.ones(0, 3, 9, device=site), kernel)
    assert result.shape == (0, 3, 12)
    result.sum().backward()
    assert torch.equal(kernel.grad, torch.zeros_like(kernel))


@pytest.mark.parametrize(
    ("data", "kernel", "mode", "message"),
    [
        (torch.ones(9), torch.ones(3), "Full", 'mode="Full" is not a mode'),
        (torch.ones(9), torch.ones(0), "full", "not empty"),
        (torch.ones(()), torch.ones(3), "full", "needs a last dimension"),
        (torch.ones(2, 9), torch.ones(3, 3), "full", r"broadcast, but got a signal of \[2, 9\]"),
        (torch.ones(9), torch.ones(3, device="meta"), "full", "kernel is on meta"),
    ],
)
def test_bad_arguments_are_named(data, kernel, mode, message):
    with pytest.raises(RuntimeError, match=message):
        signal.fftconv(data, kernel, mode)
