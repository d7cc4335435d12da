import pytest
import scipy.fft
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from framings import dtypes, laid_out, layouts
from problems import NORMS
from support import assert_close_to, exact, relative_error
from torch_keel import fft

TYPES = [1, 2, 3, 4]


def by_scipy(name, data, *arguments):
    return torch.from_numpy(getattr(scipy.fft, name)(exact(data).detach().numpy(), *arguments))


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("length", [2, 3, 4, 15, 37, 38, 64, 1000, 1024])
def test_every_type_and_norm_matches_scipy(site, type, length):
    data = torch.randn(5, length, device=site)
    for name in ("dct", "idct"):
        for norm in NORMS:
            got = getattr(fft, name)(data, type, norm=norm)
            assert relative_error(got, by_scipy(name, data, type, None, -1, norm)) < 1e-6


@settings(max_examples=100)
@given(
    st.sampled_from(["dctn", "idctn"]),
    st.sampled_from(TYPES),
    st.sampled_from(NORMS),
    st.lists(st.sampled_from([2, 5, 12]), min_size=1, max_size=3),
    dtypes,
    layouts,
    st.data(),
)
def test_any_dimensions_padding_and_layout_match_scipy(
    site, name, type, norm, shape, dtype, layout, draws
):
    dims = draws.draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True))
    sizes = draws.draw(st.none() | st.tuples(*(st.sampled_from([-1, 2, 5, 12]) for _ in dims)))
    data = laid_out(tuple(shape), layout, dtype, site)
    got = getattr(fft, name)(data, type, sizes, dims, norm)
    assert_close_to(got, by_scipy(name, data, type, sizes, dims, norm))


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("norm", [None, "ortho"])
@pytest.mark.parametrize("n", [4, 6, 9])
def test_derivatives(site, type, norm, n):
    data = torch.randn(6, 2, dtype=torch.float64, device=site, requires_grad=True)
    for function in (fft.dct, fft.idct):
        arguments = data, type, n, 0, norm
        assert torch.autograd.gradcheck(function, arguments, check_forward_ad=True, fast_mode=True)
        assert torch.autograd.gradgradcheck(function, arguments, fast_mode=True)


def test_the_default_dimensions_are_scipys(site):
    data = torch.randn(3, 4, 5, device=site)
    assert relative_error(fft.dctn(data), by_scipy("dctn", data)) < 1e-6
    assert relative_error(fft.idctn(data, s=(6, 3)), by_scipy("idctn", data, 2, (6, 3))) < 1e-6


@pytest.mark.parametrize("type", TYPES)
def test_a_line_is_one_pass_in_any_dimension(kernel_site, type):
    data = torch.empty(64, 256, device=kernel_site)
    for dim in (0, 1):
        explanation = fft.explain(fft.dct, data, type=type, dim=dim)
        assert (explanation.engine, explanation.passes) == ("keel", 1)


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("length", [1, 70_001])
def test_one_point_and_a_line_that_no_block_holds(site, type, length):
    data = torch.randn(length + (type == 1), device=site)
    assert relative_error(fft.dct(data, type), by_scipy("dct", data, type)) < 2e-6


def test_the_result_keeps_the_order_of_dimensions(site):
    data = torch.randn(2, 8, 8, 16, device=site).permute(0, 3, 1, 2)
    assert fft.dctn(data, dim=(2, 3)).stride() == data.stride()


@pytest.mark.parametrize(
    ("dtype", "result"),
    [(torch.float16, torch.float16), (torch.bfloat16, torch.float32), (torch.uint8, torch.float32)],
)
def test_types_are_those_of_the_other_transforms(device, dtype, result):
    data = torch.randint(0, 200, (8, 8), device=device).to(dtype)
    got = fft.dctn(data, norm="ortho")
    assert got.dtype == result
    want = by_scipy("dctn", data, 2, None, None, "ortho")
    assert relative_error(got, want) < 4 * torch.finfo(result).eps


def test_nothing_gives_nothing_or_zeros(site):
    assert fft.dct(torch.empty(0, 8, device=site)).shape == (0, 8)
    assert fft.dct(torch.empty(2, 0, device=site), n=3).tolist() == [[0, 0, 0]] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"type": 5}, "Choose 1, 2, 3 or 4"),
        ({"type": 1, "n": 1}, "at least 2 points"),
        ({"n": 0}, "Invalid number of data points"),
        ({"norm": "orthonormal"}, "Invalid normalization"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(RuntimeError, match=message):
        fft.dct(torch.ones(8), **options)
