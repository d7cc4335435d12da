"""Unmodified torch.fft code, sent through Keel."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from problems import problems
from support import (
    FAMILIES,
    assert_close_to,
    kernels_launched,
    random_input,
    reference,
    relative_error,
    run_python,
)
from torch_keel import fft

gpu = pytest.mark.gpu


@pytest.mark.parametrize("family", FAMILIES)
@given(source=st.data())
@settings(max_examples=60)
def test_values_are_right_and_strides_are_torchs(gpu, family, source):
    data, options = source.draw(problems(family, gpu, (torch.float32, torch.float64)))
    if source.draw(st.integers(0, 5)) == 0:
        data = data[:1].expand(data.shape)
    transform = getattr(torch.fft, family + "n")
    stock = transform(data, **options)
    stock_out = transform(data, **options, out=stock.new_empty(0))
    with fft.override():
        got = transform(data, **options)
        got_out = transform(data, **options, out=stock.new_empty(0))
        learned = transform(data.detach().requires_grad_(), **options)
    assert_close_to(got, reference(family + "n", data, **options))
    assert torch.equal(learned, got)
    layouts = [(each.stride(), each.dtype, each.is_conj()) for each in (got, learned, stock)]
    assert layouts[0] == layouts[1] == layouts[2]
    assert got.untyped_storage().nbytes() == got.nbytes
    # PyTorch's own ihfftn leaves an empty out empty, over one dimension.
    if stock_out.numel() == 0:
        assert torch.equal(got_out, stock_out)
    else:
        assert_close_to(got_out, reference(family + "n", data, **options))
        # With `out`, PyTorch first copies to pad or to widen, and another kernel may then run.
        padded = [n > data.size(dim) for dim, n in zip(options["dim"], options["s"], strict=True)]
        widens = family in ("fft", "ifft") and not data.is_complex()
        assert torch.equal(got_out, got) or any(padded) or widens
    assert got_out.is_contiguous() == stock_out.is_contiguous()


@gpu
def test_it_is_switched_by_a_call_and_restored_by_a_block(forced_kernels):
    data = random_input("ifft", (8, 1024), "cuda")

    def is_keels():
        return kernels_launched(lambda: torch.fft.ifft(data)) == ["keel_c2c_1024"]

    stock = torch.fft.ifft(data)
    with fft.override():
        with fft.override(False):
            assert not is_keels()
        assert is_keels()
        assert fft.explain(torch.fft.ifft, data).engine == "keel"
    assert not is_keels()
    fft.override(True)
    assert is_keels()
    fft.override(False)
    assert torch.equal(torch.fft.ifft(data), stock)


def test_it_takes_only_a_truth_value_and_leaves_the_cpu_alone():
    with pytest.raises(TypeError, match="True or False"):
        fft.override("0")
    with fft.override(), pytest.raises(ValueError, match="nothing to transform"):
        fft.explain(torch.fft.fft, torch.ones(16))


def test_the_variable_loads_it_quietly_and_starts_no_cuda():
    program = """
import torch
print(torch.fft.fft(torch.ones(2)).tolist(), torch.cuda.is_initialized())
from torch_keel import _library
print(_library.api.override_fft(False))
"""
    done = run_python("-W", "error", "-c", program, KEEL_FFT=" On ")
    assert (done.stdout, done.stderr) == ("[(2+0j), 0j] False\nTrue\n", "")


@gpu
@pytest.mark.parametrize("allocator", ["native", "paged"])
def test_the_variable_covers_eager_and_compiled_code_under_any_allocator(allocator):
    program = """
import warnings, torch
warnings.filterwarnings("ignore", "Torchinductor does not support")
def energy(x):
    return torch.fft.irfft2(torch.fft.rfft2(x, dim=(1, 2)) ** 2, dim=(1, 2)).square().sum()
x = torch.randn(64, 16, 16, 32, device="cuda", requires_grad=True)
want = torch.autograd.grad(energy(x.cpu()), x)[0]
compiled = torch.compile(energy, fullgraph=True)
for function in (energy, compiled):
    assert (torch.autograd.grad(function(x), x)[0] - want).norm() < 1e-5 * want.norm()
import torch_keel
cache = torch_keel.fft.get_plan_cache()
hits = cache.stats()["hits"]
torch.autograd.grad(compiled(x), x)
assert all("keel" in str(node) for _, node in cache)
torch_keel.fft.override(False)
print(cache.stats()["hits"] - hits >= 4, torch.backends.cuda.cufft_plan_cache.size)
"""
    done = run_python("-c", program, KEEL_FFT="1", KEEL_ALLOCATOR=allocator)
    assert (done.stdout, done.stderr) == ("True 0\n", "")


@pytest.mark.parametrize("onesided", [True, False])
@pytest.mark.parametrize("shape", [(3, 30), (64, 4096)])
def test_bfloat16_gives_complex64(gpu, onesided, shape):
    data = torch.randn(shape, device=gpu).bfloat16()
    with fft.override():
        function = torch.fft.rfft if onesided else torch.fft.fft
        results = [torch._fft_r2c(data, [1], 0, onesided), function(data)]
    for got in results:
        assert got.dtype == torch.complex64
        assert relative_error(got, reference("rfft" if onesided else "fft", data)) < 1e-6


@gpu
@pytest.mark.parametrize(
    "call",
    [
        lambda z: torch._fft_c2c(z, [], 0, True),
        lambda z: torch._fft_r2c(z, [0], 0, True),
        lambda z: torch._fft_c2r(z.real, [0], 0, 6),
    ],
)
def test_a_call_that_keel_does_not_take_gets_pytorchs_own_result_or_error(call):
    def outcome():
        try:
            return call(data).tolist()
        except RuntimeError as error:
            return str(error).splitlines()[0]

    data = random_input("fft", (4,), "cuda")
    stock = outcome()
    with fft.override():
        assert outcome() == stock
