"""What PyTorch's test_spectral_ops.py expects of torch.fft, torch.stft and torch.istft.

Each test runs on stock PyTorch too, which shows that it asks for no more than PyTorch gives.
"""

import contextlib
import itertools
import math
import threading

import pytest
import torch

from support import FAMILIES, exact, random_input, reference, relative_error, takes_real
from torch_keel import fft

pytestmark = pytest.mark.filterwarnings(
    "ignore:A window was not", "ignore:ComplexHalf", "ignore:`torch.jit"
)
gpu = pytest.mark.gpu
NORMS = (None, "forward", "backward", "ortho")
# Later versions of PyTorch raise TypeError for a wrong dtype.
REFUSALS = (RuntimeError, TypeError)


@pytest.fixture(params=["stock", "override"], autouse=True)
def _implementation(request):
    with fft.override(request.param == "override"):
        yield


@contextlib.contextmanager
def warns_each_time(message):
    before = torch.is_warn_always_enabled()
    torch.set_warn_always(True)
    try:
        with pytest.warns(UserWarning, match=message):
            yield
    finally:
        torch.set_warn_always(before)


@pytest.mark.parametrize("dtype", [torch.float16, torch.complex32])
@pytest.mark.parametrize("shape", [(64,), (4, 16), (2, 8, 4)])
def test_half_precision_round_trips(gpu, dtype, shape):
    data = torch.randn(shape, device=gpu, dtype=torch.cfloat if dtype.is_complex else None)
    data = data.to(dtype)
    pairs = [("fftn", "ifftn")]
    if not dtype.is_complex:
        pairs += [("rfftn", "irfftn"), ("ihfftn", "hfftn")]
    for (there, back), norm in itertools.product(pairs, NORMS):
        spectrum = getattr(torch.fft, there)(data, norm=norm)
        again = getattr(torch.fft, back)(spectrum, s=shape, norm=norm)
        assert spectrum.dtype == torch.complex32
        assert again.dtype == (torch.complex32 if back == "ifftn" else torch.float16)
        assert relative_error(again.to(torch.complex64), exact(data).to(torch.complex128)) < 1e-2


@pytest.mark.parametrize(
    ("dtype", "spectrum", "real"),
    [
        (torch.int8, torch.complex64, torch.float32),
        (torch.float16, torch.complex32, torch.float16),
        (torch.float32, torch.complex64, torch.float32),
        (torch.float64, torch.complex128, torch.float64),
    ],
)
def test_dtypes_are_promoted(gpu, dtype, spectrum, real):
    data = torch.ones(33, dtype=dtype, device=gpu)
    assert torch.fft.fft(data, 32).dtype == torch.fft.rfft(data, 32).dtype == spectrum
    assert torch.fft.hfft(data).dtype == real
    assert torch.equal(torch.fft.fftn(data, dim=[]).to(torch.cdouble), data.to(torch.cdouble))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("rank", "dim"), [(6, None), (7, None), (5, (1, 3, 4)), (4, (0, 1))])
def test_more_dimensions_than_cufft_takes_at_once(gpu, family, rank, dim):
    shape = (3, 4, 3, 5, 2, 4, 6)[:rank]
    data = random_input(family, shape, gpu, torch.float64)
    if source := {"irfft": "rfftn", "hfft": "ihfftn"}.get(family):
        # Stock cuFFT needs Hermitian input.
        data = reference(source, data.real, dim=dim).to(gpu)
    got = getattr(torch.fft, family + "n")(data, dim=dim, norm="ortho")
    assert relative_error(got, reference(family + "n", data, dim=dim, norm="ortho")) < 1e-13


VIEWS = {
    "odd offset": ((165,), lambda x: x[25:125]),
    "every third": ((40, 50, 3), lambda x: x[..., 0]),
    "transposed": ((40, 50), lambda x: x.T),
    "inner box": ((25, 30, 45), lambda x: x[3:23, 5:25, 10:40]),
    "expanded": ((50,), lambda x: x.expand(40, 50)),
}


@pytest.mark.parametrize("family", ["fft", "rfft", "irfft"])
@pytest.mark.parametrize("view", VIEWS)
def test_a_view_is_transformed_and_left_unchanged(gpu, family, view):
    shape, take = VIEWS[view]
    whole = random_input(family, shape, gpu, torch.float64)
    if family == "irfft":
        whole.imag.zero_()  # Stock cuFFT may use the imaginary parts that it should ignore.
    data, before = take(whole), whole.clone()
    name = family if family == "irfft" else family + "n"
    assert relative_error(getattr(torch.fft, name)(data), reference(name, data)) < 1e-13
    assert torch.equal(whole, before)


@pytest.mark.parametrize("length", [2048, 3199, 5999])
def test_a_cached_plan_gives_the_same_bits_again(gpu, length):
    for name, precision in (("fft", torch.float32), ("rfft", torch.float64)):
        transform, data = getattr(torch.fft, name), random_input(name, (length,), gpu, precision)
        assert torch.equal(transform(data), transform(data.clone()))


@pytest.mark.parametrize("name", ["fft2", "ifft2", "rfft2", "irfft2", "hfft2", "ihfft2"])
def test_a_scripted_transform_is_the_eager_one(gpu, name):
    transform, data = getattr(torch.fft, name), random_input(name, (5, 6, 7), gpu)

    def call(data):
        return transform(data, [4, 10], [1, 0], "ortho")

    assert torch.equal(torch.jit.script(call)(data), call(data))


@pytest.mark.parametrize("family", FAMILIES)
def test_bad_sizes_and_dimensions_are_refused(device, family):
    transform, data = getattr(torch.fft, family + "n"), random_input(family, (4, 4, 4), device)
    for options, error, message in [
        ({"dim": (2, -1)}, RuntimeError, "dims must be unique"),
        ({"s": (2,), "dim": (0, 1)}, RuntimeError, "same length"),
        ({"s": (2, 2, 2, 2)}, RuntimeError, "only has 3 dimensions"),
        ({"dim": (3,)}, IndexError, "Dimension out of range"),
    ]:
        with pytest.raises(error, match=message):
            transform(data, **options)
    with pytest.raises(RuntimeError, match="Invalid number of data points"):
        transform(data[..., :0])
    if takes_real(family):
        with pytest.raises(
            REFUSALS, match=r"expects a real|Only supports floating|is_floating_point"
        ):
            transform(data.to(torch.complex64))


def test_a_transform_can_be_a_new_threads_first_use_of_the_gpu(gpu):
    data, results = random_input("fft", (32,), gpu), []
    thread = threading.Thread(target=lambda: results.append(torch.fft.ifft(data)))
    thread.start()
    thread.join()
    assert relative_error(results[0], reference("ifft", data)) < 1e-6


@gpu
def test_out_may_have_rows_that_are_two_to_the_31_elements_apart():
    data = torch.randn(2, 16, device="cuda")
    out = torch.empty(2**31 + 16, dtype=torch.cfloat, device="cuda").as_strided((2, 16), (2**31, 1))
    torch.fft.fft(data, out=out)
    assert relative_error(out.clone(), reference("fft", data)) < 1e-6
    del out
    torch.cuda.empty_cache()


@gpu
def test_transforms_work_under_any_limit_of_the_plan_cache():
    cache = torch.backends.cuda.cufft_plan_cache
    with fft.override(False):
        stock_limit, keels_limit = cache.max_size, fft.get_plan_cache().get_size()
    try:
        for limit in (1, 0, 10):
            cache.max_size = limit
            cache.clear()
            for length in (100, 101, 102):
                data = torch.randn(length, device="cuda")
                assert relative_error(torch.fft.rfft(data), reference("rfft", data)) < 1e-6
            assert (cache.max_size, cache.size) == (limit, min(limit, 3))
        with pytest.raises(RuntimeError, match="must be non-negative"):
            cache.max_size = -1
        with pytest.raises(RuntimeError, match="read-only"):
            cache.size = 1
        with pytest.raises(RuntimeError, match="got device with index"):
            cache[torch.cuda.device_count()]
    finally:
        with fft.override():
            cache.max_size = stock_limit
        fft.get_plan_cache().set_size(keels_limit)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("window_dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize(("n_fft", "hop"), [(50, 10), (27, 15)])
def test_stft_is_the_transform_of_each_windowed_frame(kernel_site, dtype, window_dtype, n_fft, hop):
    data = torch.randn(307, dtype=dtype, device=kernel_site)
    window = torch.randn(n_fft, dtype=window_dtype, device=kernel_site)
    got = data.stft(n_fft, hop, window=window, center=False, onesided=False, return_complex=True)
    assert relative_error(got, reference("fft", data.unfold(0, n_fft, hop) * window).T) < 1e-13


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("window_dtype", [None, torch.float64, torch.complex128])
@pytest.mark.parametrize("pad_mode", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize(("n_fft", "width", "normalized"), [(50, 50, False), (27, 20, True)])
def test_istft_undoes_stft(kernel_site, dtype, window_dtype, pad_mode, n_fft, width, normalized):
    data = torch.randn(3, 120, dtype=dtype, device=kernel_site)
    window = window_dtype and torch.rand(width, dtype=window_dtype, device=kernel_site) + 1
    options = {"win_length": width, "window": window, "normalized": normalized}
    spectra = data.stft(n_fft, pad_mode=pad_mode, return_complex=True, **options)
    is_complex = torch.complex128 in (dtype, window_dtype)
    assert spectra.shape[1] == (n_fft if is_complex else n_fft // 2 + 1)
    again = spectra.istft(n_fft, length=120, return_complex=is_complex, **options)
    torch.testing.assert_close(again, data.to(again.dtype))


@pytest.mark.parametrize(("period", "cycles"), [(5, 1), (5, 2), (8, 3), (9, 4)])
def test_istft_of_one_bin_is_a_sine(kernel_site, period, cycles):
    spectra = torch.zeros(period // 2 + 1, 2, dtype=torch.complex128, device=kernel_site)
    spectra[cycles] = -0.5j * period
    times = torch.arange(2 * period, dtype=torch.float64, device=kernel_site)
    got = torch.istft(spectra, period, period, center=False)
    torch.testing.assert_close(got, torch.sin(2 * math.pi * cycles / period * times))


def test_istft_is_linear_and_treats_rows_alike(kernel_site):
    one, other = torch.randn(2, 3, 7, 7, dtype=torch.complex128, device=kernel_site)
    window = torch.hann_window(12, dtype=torch.float64, device=kernel_site)
    first, second, mixed = (z.istft(12, window=window) for z in (one, other, 2 * one - 3 * other))
    torch.testing.assert_close(mixed, 2 * first - 3 * second)
    torch.testing.assert_close(one[1].istft(12, window=window), first[1])


def test_a_length_beyond_the_frames_is_zeros_with_a_warning(kernel_site):
    data = torch.randn(2, 20, dtype=torch.float64, device=kernel_site)
    window = torch.hamming_window(3, dtype=torch.float64, device=kernel_site)
    spectra = torch.stft(data, 3, 2, window=window, center=False, return_complex=True)
    with warns_each_time("The length of signal is shorter than the length parameter"):
        again = torch.istft(spectra, 3, 2, window=window, center=False, length=20)
    data[:, 19] = 0
    torch.testing.assert_close(again, data)


def test_a_missing_window_and_a_real_result_are_warned_of(kernel_site):
    data = torch.randn(100, device=kernel_site)
    with warns_each_time("A window was not provided"):
        spectra = torch.stft(data, 10, return_complex=True)
    with warns_each_time("A window was not provided"):
        torch.istft(spectra, 10)
    with warns_each_time("stft with return_complex=False is deprecated"):
        parts = torch.stft(data, 10, window=torch.ones_like(data[:10]), return_complex=False)
    torch.testing.assert_close(torch.view_as_complex(parts), spectra)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, z: x.stft(10), "requires the return_complex parameter"),
        (lambda x, z: x.view(5, 5, 4).stft(2, center=False, return_complex=True), "1D or 2D"),
        (lambda x, z: x.stft(101, center=False, return_complex=True), r"stft\(torch.*0 < n_fft"),
        (lambda x, z: x.stft(3, 1, 5, return_complex=True), r"stft\(torch.*win_length <= n_fft"),
        (lambda x, z: x.stft(5, window=x[:11], return_complex=True), "1D window tensor"),
        (lambda x, z: x.stft(10, window=z[0], onesided=True), "Cannot have onesided"),
        (lambda x, z: x.stft(10, return_complex=True, align_to_window=False), "center = false"),
        (lambda x, z: z.istft(4, 20, 1, x[:1]), r"istft\(.*hop_length <= win_length"),
        (lambda x, z: z.istft(4, window=x[:4] * 0), "window overlap add min: "),
        (lambda x, z: z[:, :0].istft(4), "cannot be empty"),
        (lambda x, z: z.real.istft(4), "requires a complex-valued input"),
    ],
)
def test_bad_framings_are_refused(kernel_site, call, message):
    data = torch.randn(100, device=kernel_site)
    with pytest.raises(REFUSALS, match=message):
        call(data, torch.randn(3, 10, dtype=torch.complex64, device=kernel_site))


@gpu
@pytest.mark.parametrize(("own", "other"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_the_window_must_be_on_the_inputs_device(own, other):
    data, window = torch.ones(10, 10, dtype=torch.complex64, device=own), torch.ones(10).to(other)
    for transform in (torch.stft, torch.istft):
        with pytest.raises(RuntimeError, match="stft input and window must be on the same device"):
            transform(data, 10, window=window)
