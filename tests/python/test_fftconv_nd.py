"""Convolution and correlation over several dimensions, against SciPy."""

import pytest
import scipy.signal
import torch

from support import assert_close_to, exact
from torch_keel import signal

SHAPES = [((20, 33), (5, 4)), ((3, 4), (12, 9)), ((17, 1), (1, 6)), ((6, 7, 18), (2, 3, 4))]


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128])
@pytest.mark.parametrize(("shape", "size"), [SHAPES[0], SHAPES[1], SHAPES[3]])
def test_the_modes_are_scipys(site, mode, dtype, shape, size):
    x, kernel = (
        torch.randn(each, dtype=dtype, device=site) for each in ((2, 1, *shape), (3, *size))
    )
    for ours, theirs in (
        (signal.fftconv, scipy.signal.convolve),
        (signal.fftcorr, scipy.signal.correlate),
    ):
        got = ours(x, kernel, mode, len(shape))
        want = [
            [theirs(one, other, mode, "fft") for other in exact(kernel).numpy()]
            for one in exact(x)[:, 0].numpy()
        ]
        assert_close_to(
            got, torch.stack([torch.stack(list(map(torch.tensor, row))) for row in want])
        )
        assert got.is_contiguous()


@pytest.mark.parametrize(("shape", "size"), SHAPES)
def test_causal_and_circular_hold_along_each_dimension(site, shape, size):
    x, kernel = (torch.randn(each, device=site) for each in (shape, size))
    full = torch.tensor(
        scipy.signal.convolve(exact(x).numpy(), exact(kernel).numpy(), method="fft")
    )
    assert_close_to(signal.fftconv(x, kernel, "causal", len(shape)), full[tuple(map(slice, shape))])
    places = torch.meshgrid(
        *(torch.arange(n) % m for n, m in zip(full.shape, shape, strict=True)), indexing="ij"
    )
    wrapped = full.new_zeros(shape).index_put(places, full, accumulate=True)
    assert_close_to(signal.fftconv(x, kernel, "circular", len(shape)), wrapped)


def test_one_dimension_correlates_too(site):
    x, kernel = torch.randn(50, device=site), torch.randn(8, dtype=torch.complex64, device=site)
    want = scipy.signal.correlate(exact(x).numpy(), exact(kernel).numpy(), "same")
    assert_close_to(signal.fftcorr(x, kernel, "same"), torch.tensor(want))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_result_has_the_signals_precision(device, dtype):
    x, kernel = torch.randn(2, 9, 8, device=device).to(dtype), torch.randn(3, 3, device=device)
    got = signal.fftcorr(x, kernel, "valid", 2)
    want = torch.nn.functional.conv2d(exact(x)[:, None], exact(kernel)[None, None])[:, 0]
    torch.testing.assert_close(got.cpu(), want.to(dtype))


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        (((4, 4), (3,)), {"ndim": 2}, "2 last dimensions that are not empty"),
        (((0, 4), (3, 3)), {"ndim": 2}, "2 last dimensions that are not empty"),
        (((2, 4, 4), (3, 3, 3)), {"ndim": 2}, "all but the 2 last dimensions must broadcast"),
        (((4,), (3,)), {"ndim": 0}, "ndim is the number of dimensions"),
        (((4,), (3,)), {"mode": "causal"}, "Choose full, same or valid"),
    ],
)
def test_bad_arguments_are_named(shapes, options, message):
    with pytest.raises(RuntimeError, match=f"fftcorr.*{message}"):
        signal.fftcorr(*map(torch.ones, shapes), **options)
