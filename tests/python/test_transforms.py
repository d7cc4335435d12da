"""Values, types, layouts and refusals, on the CPU and on a GPU."""

import inspect
import random
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from problems import NORMS, problems
from support import (
    FAMILIES,
    TRANSFORMS,
    assert_close_to,
    assert_matches_reference,
    kernels_launched,
    random_input,
    reference,
    relative_error,
    takes_real,
)
from torch_keel import fft

KINDS = ["c2c", "r2c_twosided", "c2r_twosided", "r2c", "c2r"]  # As in ops/common/kind.h.


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize("precision", [torch.float32, torch.float64])
def test_every_transform_matches_torch(device, name, precision):
    data = random_input(name, (3, 6, 10), device, precision)
    saved = data.clone()
    for norm in NORMS:
        got = assert_matches_reference(name, data, norm=norm)
        assert got.dtype.to_real() == precision
        assert torch.equal(got, getattr(torch.ops.keel, name)(data, norm=norm))
    assert torch.equal(data, saved)


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("family", FAMILIES)
@given(source=st.data())
@settings(max_examples=60)
def test_any_shape_stride_length_and_type_matches_torch(device, family, source):
    data, options = source.draw(problems(family, device))
    transform = getattr(fft, family + "n")
    got = transform(data, **options)
    assert_close_to(got, reference(family + "n", data, **options))
    shape_only = transform(
        torch.empty_strided(data.shape, data.stride(), dtype=data.dtype, device="meta"), **options
    )
    assert (got.shape, got.stride(), got.dtype) == (
        shape_only.shape,
        shape_only.stride(),
        shape_only.dtype,
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("fft", {}),
        ("ifft", {"dim": 1, "norm": "ortho"}),
        ("fft", {"n": 12}),
        ("ifft2", {}),
        ("fft2", {"s": (4, 9), "dim": (0, 1)}),
        ("fftn", {}),
        ("ifftn", {"dim": (2, 0)}),
    ],
)
@pytest.mark.parametrize("shape", [(3, 8, 16), (4, 5, 37)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_centered_is_the_transform_between_two_shifts(device, name, options, shape, dtype):
    data = torch.randn(shape, dtype=dtype, device=device)
    dims = options.get("dim", {"t": -1, "2": (-2, -1), "n": None}[name[-1]])
    want = fft.fftshift(reference(name, fft.ifftshift(data, dims), **options), dims)
    assert relative_error(getattr(fft, name)(data, centered=True, **options), want) < 1e-6


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft", "fft2", "rfft2", "irfftn"])
def test_result_keeps_the_order_of_dimensions_in_memory(device, name):
    data = random_input(name, (2, 6, 8, 4), device).permute(0, 3, 1, 2)
    got = assert_matches_reference(name, data)
    assert got.is_contiguous(memory_format=torch.channels_last)


def test_scaling_takes_no_second_output(device):
    data = torch.randn(100, 1000, dtype=torch.cfloat, device=device)
    fft.ifft(data)
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True, acc_events=True) as run:
        result = fft.ifft(data)
    sizes = [max(e.self_cpu_memory_usage, e.self_device_memory_usage) for e in run.events()]
    assert sum(size >= result.nbytes for size in sizes) == 1


@pytest.mark.parametrize("length", [10, 16])
def test_expanded_overlapping_and_lazy_views(device, length):
    row = torch.randn(2 * length, device=device)
    spectrum = torch.randn(3, length, dtype=torch.cfloat, device=device)
    assert_matches_reference("rfft", row[:length].expand(4, length))
    assert_matches_reference("rfft", row[:4, None].expand(4, length))
    assert_matches_reference("rfft", row.unfold(0, length, 3))
    assert_matches_reference("rfft", spectrum.conj().imag)
    assert_matches_reference("fft", spectrum.conj())
    assert_matches_reference("irfft", spectrum.conj(), n=length)


@pytest.mark.gpu
@pytest.mark.parametrize("length", [64, 75, 131])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft"])
@pytest.mark.usefixtures("only_cufft")
def test_cufft_takes_evenly_spaced_lines_with_no_copy(name, length):
    dtype = torch.float if name == "rfft" else torch.cfloat
    columns = torch.randn(length, 3, 5, dtype=dtype, device="cuda")
    rows = torch.randn(7, 3 * length, dtype=dtype, device="cuda")
    for data, dim in ((columns, 0), (rows[:, :length], 1), (rows[:, ::3], 1), (rows[0, ::3], 0)):
        assert_matches_reference(name, data, dim=dim)
        passes = fft.explain(getattr(fft, name), data, dim=dim).passes
        assert passes == (2 if name == "ifft" else 1)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["fft2", "rfft2", "fftn", "rfftn"])
@pytest.mark.usefixtures("only_cufft")
def test_cufft_takes_cropped_planes_with_no_copy(name):
    dtype = torch.float if name[0] == "r" else torch.cfloat
    whole = torch.randn(3, 21, 37, dtype=dtype, device="cuda")
    before = whole.clone()
    for data in (whole[..., :16], whole[:, :10, :15], whole[:1, :, 2:]):
        assert_matches_reference(name, data)
    assert fft.explain(getattr(fft, name), whole[..., :16]).passes == 1
    assert torch.equal(whole, before)


@pytest.mark.gpu
@pytest.mark.usefixtures("only_cufft")
@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("dims", [(3,), (2, 3), (1, 2, 3), (0, 1), (1, 2), (0, 1, 2), (0, 1, 2, 3)])
def test_on_cufft_the_override_launches_at_most_one_kernel_more_than_pytorch(name, dtype, dims):
    data = torch.randn(4, 8, 32, 16, dtype=torch.float if name == "rfftn" else torch.cfloat)
    call = partial(getattr(torch.fft, name), s=[data.size(dim) for dim in dims], dim=dims)
    given = data.cuda().to(dtype.to_complex() if data.is_complex() else dtype)
    stock = kernels_launched(partial(call, given))
    with fft.override():
        assert len(kernels_launched(partial(call, given))) <= len(stock) + 1
        error = relative_error(call(given), call(data))
    assert error < 8 * torch.finfo(dtype).eps


@pytest.mark.gpu
@pytest.mark.usefixtures("only_cufft")
@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("dims", [(3,), (2, 3), (0, 1), (1, 2), (0, 1, 2), (0, 1, 2, 3)])
@pytest.mark.parametrize("pitch", [16, 17, 32])
def test_on_cufft_only_inverse_real_transforms_may_take_that_kernel(name, dtype, dims, pitch):
    data = torch.randn(4, 8, 32, pitch, dtype=torch.float if name == "rfftn" else torch.cfloat)
    given = data.cuda().to(dtype.to_complex() if data.is_complex() else dtype)[..., :16]
    call = partial(getattr(torch.fft, name), dim=dims)
    stock, strides = kernels_launched(partial(call, given)), call(given).stride()
    with fft.override():
        assert len(kernels_launched(partial(call, given))) <= len(stock)
        result = call(given)
    assert result.stride() == strides
    assert relative_error(result, call(data[..., :16])) < 8 * torch.finfo(dtype).eps


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cufft", marks=pytest.mark.gpu)], indirect=True
)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_a_transform_gives_the_same_values_in_any_order_of_its_result(device, kind, count):
    """Some orders are made in two steps."""
    dice = random.Random(count)
    is_real, sizes = kind.startswith("r2c"), (3, 4, 5, 6, 4)
    data = torch.randn(sizes, dtype=torch.double if is_real else torch.cdouble, device=device)
    for _ in range(6):
        dims, order = dice.sample(range(5), count), dice.sample(range(5), 5)
        lengths = [2 * sizes[dim] - dice.randint(0, 1) for dim in dims]
        kept = [dice.randint(2, sizes[dim]) for dim in dims]
        inverse, swapped = dice.random() < 0.5, dice.random() < 0.5
        how = KINDS.index(kind), inverse, 1, swapped, False, torch.double
        arguments = data, dims, lengths, kept, *how
        got = torch.ops.keel._transform(*arguments, order)
        assert got.permute(order).is_contiguous()
        torch.testing.assert_close(got, torch.ops.keel._transform(*arguments))


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cufft", marks=pytest.mark.gpu)], indirect=True
)
@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_float16_is_rounded_only_after_the_last_step_and_the_scale(device, name):
    data = 3000 + 100 * torch.randn(4, 4, 4, 4, 3, device=device).half()
    # At a length of 4, float32 holds every sum exactly.
    call = partial(getattr(fft, name), s=[4] * 5, norm="backward" if name[0] == "i" else "forward")
    got, wanted = call(data), call(data.float())
    assert torch.equal(got.to(wanted.dtype), wanted.to(got.dtype).to(wanted.dtype))


@pytest.mark.gpu
@pytest.mark.usefixtures("only_cufft")
@pytest.mark.parametrize("norm", ["forward", "backward"])
@pytest.mark.parametrize("dtype", [torch.complex32, torch.complex64, torch.complex128])
@pytest.mark.parametrize("dims", [(3,), (2, 3), (1, 2, 3)])
def test_on_cufft_a_contiguous_spectrum_is_made_hermitian_by_the_copy(norm, dtype, dims):
    given = torch.randn(4, 8, 16, 33, dtype=torch.cfloat, device="cuda").to(dtype)
    before = given.cpu().to(torch.cdouble)
    call = partial(torch.fft.irfftn, dim=dims, norm=norm)
    stock = kernels_launched(partial(call, given))
    with fft.override():
        assert len(kernels_launched(partial(call, given))) <= len(stock)
        error = relative_error(call(given), call(before))
    assert error < 8 * torch.finfo(dtype.to_real()).eps
    assert torch.equal(given.cpu().to(torch.cdouble), before)


@pytest.mark.parametrize("length", [6, 7, 64, 400, 16384])
def test_imaginary_parts_of_the_end_bins_are_ignored(device, length):
    spectrum = torch.zeros(length // 2 + 1, dtype=torch.cfloat, device=device)
    spectrum[0] = 5j
    spectrum[-1] += 3j if length % 2 == 0 else 0
    assert not fft.irfft(spectrum, n=length).any()


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("length", [24, 64, 1024])
def test_a_nan_stays_in_its_row(device, name, length):
    data = random_input(name, (9, length), device)
    clean = getattr(fft, name)(data, n=length)
    data[4, 3] = torch.nan
    got = getattr(fft, name)(data, n=length)
    others = torch.arange(9) != 4
    assert got[4].isnan().any()
    assert torch.equal(got[others], clean[others])


@pytest.mark.parametrize("length", [12, 16])
def test_empty_batch_and_empty_signal(device, length):
    assert fft.rfft(torch.empty(0, 5, length, device=device)).shape == (0, 5, length // 2 + 1)
    padded = fft.fft(torch.empty(3, 0, device=device), n=length)
    assert torch.equal(padded, torch.zeros(3, length, dtype=torch.cfloat, device=device))


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize(
    ("given_type", "spectrum_type", "signal_type"),
    [
        (torch.bool, torch.complex64, torch.float32),
        (torch.int64, torch.complex64, torch.float32),
        (torch.bfloat16, torch.complex64, torch.float32),
        (torch.float16, torch.complex32, torch.float16),
        (torch.float64, torch.complex128, torch.float64),
    ],
)
def test_types(device, given_type, spectrum_type, signal_type):
    data = torch.randint(-3, 4, (2, 30), device=device).to(given_type)
    spectrum = fft.rfft(data)
    assert spectrum.dtype == spectrum_type
    assert relative_error(spectrum, reference("rfft", data)) < 1e-3
    assert fft.irfft(spectrum).dtype == fft.irfft(data).dtype == signal_type


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_half_precision_is_scaled_before_it_can_overflow(device):
    ones = torch.ones(2**17, dtype=torch.float16, device=device)
    assert fft.rfft(ones, norm="forward").to(torch.cfloat)[0] == 1


def test_no_dimensions_gives_a_complex_copy(device):
    data = torch.randn(3, dtype=torch.cfloat, device=device)
    got = fft.fftn(data, dim=())
    assert torch.equal(got, data)
    assert got.data_ptr() != data.data_ptr()


def test_arguments_default_and_abbreviate_as_in_torch(device):
    data = torch.randn(4, 5, 6, dtype=torch.cfloat, device=device)
    for name in ("fftn", "irfftn", "hfftn"):
        assert_matches_reference(name, data, s=(7, -1))
        assert_matches_reference(name, data, dim=1)
        assert_matches_reference(name, data, s=8, dim=0)
        assert_matches_reference(name, data, s=np.int64(8), dim=np.int64(0))
        assert_matches_reference(name, data, dim=(2, 0))


@pytest.mark.parametrize(
    ("name", "shape", "options", "message"),
    [
        ("fft", (), {}, "tensor has no dimensions"),
        ("fft", (4,), {"dim": 1}, "Dimension out of range"),
        ("fft", (4,), {"n": 0}, r"Invalid number of data points \(0\)"),
        ("fft", (4,), {"n": -1}, r"Invalid number of data points \(-1\)"),
        ("fft", (4, 0), {}, r"Invalid number of data points \(0\)"),
        ("irfft", (1,), {}, r"Invalid number of data points \(0\)"),
        ("irfftn", (4, 1), {}, r"Invalid number of data points \(0\)"),
        ("fft", (4,), {"norm": "Ortho"}, "Invalid normalization mode"),
        ("fft2", (4,), {}, "Dimension out of range"),
        ("fftn", (4, 4), {"dim": (0, -2)}, "dims must be unique"),
        ("fftn", (4, 4), {"s": (1,), "dim": (0, 1)}, "same length"),
        ("fftn", (4, 4), {"s": (1, 1, 1)}, "only has 2 dimensions"),
        ("rfftn", (4, 4), {"dim": ()}, "at least one axis"),
        ("irfftn", (4, 4), {"dim": ()}, "at least one axis"),
    ],
)
def test_refusals_are_torchs(name, shape, options, message):
    data = random_input(name, shape, "cpu")
    with pytest.raises((RuntimeError, IndexError), match=message) as theirs:
        getattr(torch.fft, name)(data, **options)
    with pytest.raises(theirs.type, match=message):
        getattr(fft, name)(data, **options)


@pytest.mark.parametrize("name", [name for name in TRANSFORMS if takes_real(name)])
def test_real_transforms_refuse_complex_input(name):
    with pytest.raises(RuntimeError, match=f"{name} expects a real"):
        getattr(fft, name)(torch.zeros(4, 4, dtype=torch.cfloat))


@pytest.mark.parametrize("transform", [fft.fft, fft.fftn])
def test_none_is_not_a_tensor(transform):
    with pytest.raises(TypeError, match="expects a tensor"):
        transform(None)


def test_the_primitive_refuses_what_its_kernels_cannot_take(device):
    data = torch.zeros(32, dtype=torch.cfloat, device=device)
    for dims, lengths, output_lengths in [([0], [16], [16]), ([0], [32], [64]), ([1], [32], [32])]:
        with pytest.raises(RuntimeError, match="do not fit"):
            torch.ops.keel._transform(
                data, dims, lengths, output_lengths, 0, False, 0, False, False, torch.float32
            )


def test_all_of_torch_fft_is_there_with_its_signatures():
    assert set(torch.fft.__all__) - {"Tensor"} <= set(fft.__all__)
    for name in TRANSFORMS:
        theirs = getattr(torch.ops.aten, f"fft_{name}").default._schema
        ours = getattr(torch.ops.keel, name).default._schema
        more = ", *, bool centered=False" if name.startswith(("fft", "ifft")) else ""
        assert str(ours).partition("(")[2] == str(theirs).partition("(")[2].replace(")", more + ")")
        keywords = [argument.name for argument in ours.arguments[1:]]
        assert list(inspect.signature(getattr(fft, name)).parameters) == ["input", *keywords, "out"]
