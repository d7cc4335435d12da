import doctest

import pytest
import scipy.fft
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from framings import dtypes, laid_out, layouts
from problems import NORMS
from support import assert_close_to, exact, relative_error
from torch_keel import fft

TYPES = [2, 3]


def by_scipy(name, data, *arguments):
    return torch.from_numpy(getattr(scipy.fft, name)(exact(data).detach().numpy(), *arguments))


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("length", [1, 2, 3, 4, 15, 37, 38, 64, 1000, 1024])
def test_every_type_and_norm_matches_scipy(site, type, length):
    data = torch.randn(5, length, device=site)
    for name in ("dst", "idst"):
        for norm in NORMS:
            got = getattr(fft, name)(data, type, norm=norm)
            assert relative_error(got, by_scipy(name, data, type, None, -1, norm)) < 1e-6


@settings(max_examples=100)
@given(
    st.sampled_from(["dst", "idst"]),
    st.sampled_from(TYPES),
    st.sampled_from([None, 2, 5, 12]),
    st.sampled_from(NORMS),
    st.lists(st.sampled_from([2, 5, 12]), min_size=1, max_size=3),
    dtypes,
    layouts,
    st.data(),
)
def test_any_dimension_padding_and_layout_matches_scipy(
    site, name, type, n, norm, shape, dtype, layout, draws
):
    dim = draws.draw(st.integers(-len(shape), len(shape) - 1))
    data = laid_out(tuple(shape), layout, dtype, site)
    got = getattr(fft, name)(data, type, n, dim, norm)
    assert_close_to(got, by_scipy(name, data, type, n, dim, norm))


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("norm", [None, "ortho"])
@pytest.mark.parametrize("n", [4, 6, 9])
def test_derivatives(site, type, norm, n):
    data = torch.randn(6, 2, dtype=torch.float64, device=site, requires_grad=True)
    for function in (fft.dst, fft.idst):
        arguments = data, type, n, 0, norm
        assert torch.autograd.gradcheck(function, arguments, check_forward_ad=True, fast_mode=True)
        assert torch.autograd.gradgradcheck(function, arguments, fast_mode=True)


@pytest.mark.parametrize("type", TYPES)
def test_a_line_is_one_pass_in_any_dimension(kernel_site, type):
    data = torch.empty(64, 256, device=kernel_site)
    for dim in (0, 1):
        explanation = fft.explain(fft.dst, data, type=type, dim=dim)
        assert (explanation.engine, explanation.passes) == ("keel", 1)


@pytest.mark.parametrize("type", TYPES)
def test_a_line_that_no_block_holds_runs_unfused(site, type):
    data = torch.randn(70_001, device=site)
    assert relative_error(fft.dst(data, type), by_scipy("dst", data, type)) < 2e-6


@pytest.mark.parametrize(
    ("dtype", "result"),
    [(torch.float16, torch.float16), (torch.bfloat16, torch.float32), (torch.uint8, torch.float32)],
)
def test_dtypes_are_those_of_the_other_transforms(device, dtype, result):
    data = torch.randint(0, 200, (8, 16), device=device).to(dtype)
    got = fft.dst(data, norm="ortho")
    assert got.dtype == result
    want = by_scipy("dst", data, 2, None, -1, "ortho")
    assert relative_error(got, want) < 4 * torch.finfo(result).eps


def test_nothing_gives_nothing_or_zeros(site):
    assert fft.dst(torch.empty(0, 8, device=site)).shape == (0, 8)
    assert fft.dst(torch.empty(2, 0, device=site), n=3).tolist() == [[0, 0, 0]] * 2


@pytest.mark.filterwarnings("error:There is a performance drop")
def test_vmap_is_one_more_dimension_of_the_batch(site):
    data = torch.randn(6, 3, 8, device=site)
    got = torch.vmap(lambda each: fft.dst(each, dim=0), in_dims=1, out_dims=1)(data)
    torch.testing.assert_close(got, fft.dst(data, dim=0))


def test_it_passes_opcheck(site):
    data = torch.randn(16, 5, 3, device=site).transpose(0, 2).requires_grad_()
    results = torch.library.opcheck(torch.ops.keel.dst.default, (data, 3, 20))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"type": 1}, "Choose 2 or 3"),
        ({"n": 0}, "Invalid number of data points"),
        ({"norm": "orthonormal"}, "Invalid normalization"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(RuntimeError, match=message):
        fft.dst(torch.ones(8), **options)


@pytest.mark.parametrize("function", [fft.dst, fft.idst])
def test_the_docstrings_examples_run(function):
    (examples,) = doctest.DocTestFinder().find(function, globs={"fft": fft, "torch": torch})
    assert doctest.DocTestRunner().run(examples) == (0, 1)
