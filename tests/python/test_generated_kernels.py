"""The kernels that torch.compile generates around transforms, in the emulator and on a GPU."""

import math

import pytest
import torch
from torch import fft
from torch.nn.functional import pad

import torch_keel
from compiling import Interpreter, interpreted
from generated import (
    assert_is_only_kernels,
    assert_nvrtc_compiles,
    centred,
    described,
    kernels,
    make,
    sources_in,
)

pytestmark = pytest.mark.usefixtures("fusing")


def frames(x, window):
    return torch.stft(x, 16, 6, 12, window, center=False, return_complex=True)


PROGRAMS = {
    "a filter of real values": (
        lambda x, h: fft.ifft(fft.fft(pad(x, (0, 9))) * h).real[..., :7] * 2,
        [(3, 7), (16, complex)],
        1,
    ),
    "the same at an odd length": (
        lambda x, h: fft.ifft(fft.fft(x) * h, norm="forward").real,
        [(3, 15), (15,)],
        1,
    ),
    "a gated circular convolution": (
        lambda x, h, gate: (fft.irfft(fft.rfft(x, 32) * h)[..., 2:14] + x) * gate,
        [(2, 5, 12), (5, 17, complex), (2, 5, 12)],
        1,
    ),
    "low modes along a middle dimension": (
        lambda x, w: fft.irfft(fft.rfft(x, dim=1)[:, :4] * w, 24, dim=1).relu(),
        [(2, 24, 9), (4, 9, complex)],
        1,
    ),
    "an inverse transform and then a forward one": (
        lambda z, v: fft.fft(fft.ifft(z, norm="ortho") * torch.exp(1j * v)) / (2 + 1j),
        [(5, 20, complex), (5, 20)],
        1,
    ),
    "a spectrum that is also returned": (
        lambda x: torch.broadcast_tensors(
            fft.irfft((z := fft.rfft(x)).sgn()).flip(0), z[:, :1].clone()
        )[0],
        [(4, 18)],
        1,
    ),
    "a length with a large prime factor": (
        lambda z, w: fft.ifft(fft.fft(z * w) * w).abs(),
        [(3, 37, complex), (37, complex)],
        2,
    ),
    "a magnitude spectrogram": (lambda x, w: (frames(x, w).abs() + 1).log(), [(2, 90), (12,)], 1),
    "planes": (
        lambda z, maps: centred(fft.ifft2, centred(fft.fft2, z * maps) * 2) * maps.conj(),
        [(2, 1, 6, 9, complex), (2, 3, 6, 9, complex)],
        2,
    ),
    "planes that no block holds": (
        lambda z, mask: centred(fft.ifft2, centred(fft.fft2, z) * (mask > 0)).real * 2,
        [(2, 37, 10, complex), (10,)],
        3,
    ),
    "a real volume": (
        lambda x, k: fft.irfftn(fft.rfftn(x - 1) * k * 1j).tanh(),
        [(6, 5, 8), (6, 1, 1)],
        3,
    ),
    "parts as channels": (
        lambda x: torch.stack([(z := fft.rfft2(x)).real, z.imag], 1).flatten(0, 1).relu(),
        [(2, 6, 8)],
        1,
    ),
    "a mask on pairs": (
        lambda x, m: fft.irfft(torch.view_as_complex(torch.view_as_real(fft.rfft(x)) * m)),
        [(3, 12), (7, 2)],
        1,
    ),
    "the lags around zero": (
        lambda z: torch.cat([(x := fft.irfft(z))[:, -4:], x[:, :5]], 1),
        [(3, 13, complex)],
        1,
    ),
    "joined and shifted rows": (
        lambda x, y: fft.rfft(torch.cat([x, y.flip(-1)], -1).roll(4, -1)).roll(1, -1),
        [(3, 6), (3, 10)],
        1,
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_is_only_its_transforms_kernels(kernel_site, name):
    function, shapes, count = PROGRAMS[name]
    assert_is_only_kernels(interpreted(function, *make(kernel_site, *shapes)), count)


@pytest.mark.parametrize("name", PROGRAMS)
def test_gradients_are_right(kernel_site, name):
    function, shapes, _ = PROGRAMS[name]
    inputs = make(kernel_site, *shapes)
    inputs[0].requires_grad_()
    assert kernels(interpreted(function, *inputs))


def test_the_gradient_of_a_filter_is_one_kernel_too(kernel_site):
    x, h = make(kernel_site, (3, 12), (13, complex))
    backend = interpreted(
        lambda x, h: fft.irfft(fft.rfft(x, 24) * h)[:, :12] * 3, x.requires_grad_(), h
    )
    assert_is_only_kernels(backend, 2)


def test_no_pass_transforms_lines_of_padding_or_lines_that_are_cropped(kernel_site):
    def propagate(field, transfer):
        spectrum = fft.fft2(pad(field, (4, 4, 10, 10))) * transfer
        return fft.ifft2(spectrum)[10:-10, 4:-4].abs()

    field, transfer = make(kernel_site, (17, 8, complex), (37, 16, complex))
    backend = interpreted(propagate, field.requires_grad_(), transfer)
    assert [(*described(n, "lengths"), *described(n, "batch")) for n in kernels(backend)] == [
        (37, 8),
        (16, 37),
        (37, 8),
    ] * 2


def test_a_single_value_may_be_padded_to_a_plane(kernel_site):
    interpreted(
        lambda z: fft.fft2(pad(z, (0, 10, 0, 2)), (7, 11)) * 2, *make(kernel_site, (1, 1, complex))
    )


def test_a_layer_that_keeps_low_modes_transforms_only_their_columns(kernel_site):
    def layer(x, weights):
        spectrum = fft.rfft2(x)
        mixed = torch.zeros_like(spectrum)
        for rows, weight in zip((slice(3), slice(-3, None)), weights, strict=True):
            mixed[..., rows, :3] = torch.einsum("bixy,ioxy->boxy", spectrum[..., rows, :3], weight)
        return fft.irfft2(mixed).cumsum(0)

    x, weights = make(kernel_site, (2, 9, 12, 32), (2, 9, 9, 3, 3, complex))
    backend = interpreted(layer, x.requires_grad_(), weights)
    columns = [
        math.prod(described(n, "batch"))
        for n in kernels(backend)
        if described(n, "lengths") == [12]
    ]
    assert columns == [2 * 9 * 3] * 4
    (signal,) = kernels(backend)[3].meta["val"]
    assert signal.is_contiguous()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("offset", [0, 1])
def test_16_bit_values_round_as_in_eager_mode_at_any_alignment(kernel_site, dtype, offset):
    def gated(x, gate):
        return fft.irfft(fft.rfft((x * gate).float())).to(dtype) * gate

    x, gate = (
        torch.randn(offset + 48, device=kernel_site).to(dtype)[offset:].view(3, 16) for _ in "xg"
    )
    backend = Interpreter()
    # The round trip's error is far below a step of 16 bits.
    assert torch.equal(torch.compile(gated, backend=backend)(x, gate), x * gate * gate)
    assert_is_only_kernels(backend, 1)


def test_one_graph_serves_every_batch_and_any_conjugate_bit(kernel_site):
    def function(z, h):
        return fft.ifft(fft.fft(z.roll(3, -1)) * h).abs()

    backend = Interpreter()
    compiled = torch.compile(function, backend=backend)
    for batch in (3, 7, 40):
        z, h = make(kernel_site, (2, batch, 12, complex), (12, complex))
        torch._dynamo.mark_dynamic(z, 1)
        torch.testing.assert_close(compiled(z, h.conj()), function(z, h.conj()))
    assert len(backend.graphs) == len(kernels(backend)) == 1


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda z, h: fft.fft(z * h[: len(h) // 2]), [[(4, 8), (8, 8)], [(4, 8), (3, 8)]]),
        (lambda z, h: z * fft.fft(h)[: len(h) // 2], [[(4, 8), (8, 8)], [(4, 8), (3, 8)]]),
        (
            lambda z, w: fft.fftn(z * 2)[:, :2, : len(w)] * w,
            [[(2, 9, 12), (2,)], [(2, 9, 12), (3,)]],
        ),
    ],
)
def test_a_dynamic_size_may_broadcast_or_count_the_modes(kernel_site, function, shapes):
    compiled = torch.compile(function)
    for each in shapes:
        inputs = make(kernel_site, *((*shape, complex) for shape in each))
        torch.testing.assert_close(compiled(*inputs), function(*inputs), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "function",
    [
        lambda z: (fft.fft2(z) * 2)[:2, :2].as_strided((9, 12), (12, 1)) + 1,
        lambda z: torch.stack([(t := fft.fft(z)).real, t]).abs(),
        lambda z: torch.cat([(t := fft.irfft(z)) > 0, t], -1) / z.real[0, 0],
        lambda z: (t := fft.fft(z * 2).conj()[:, 1:4]).cumsum(0) + t.imag.cumsum(0),
        lambda z: fft.fft(z).abs() ** (2 + 0j),
    ],
)
def test_storage_promotion_and_lazy_conjugates_keep_their_meaning(kernel_site, function):
    interpreted(function, *make(kernel_site, (9, 12, complex)))


def test_a_load_does_not_grow_with_each_shift_of_a_shared_value(kernel_site):
    def prefix_sums(x):
        for i in range(24):
            x = (x + x.roll(2**i, -1)) / 2
        return fft.rfft(x)

    assert len(interpreted(prefix_sums, *make(kernel_site, (2, 1009))).operators()) == 1


def test_an_operand_may_span_more_than_32_bits(kernel_site):
    memory = torch.empty(2**31 + 16, dtype=torch.bfloat16, device=kernel_site)
    x = memory.as_strided((3, 16), (2**30, 1)).normal_()
    assert kernels(interpreted(lambda x: fft.rfft(x.float() * 2), x))


def test_a_value_of_another_thread_is_read_from_memory(kernel_site):
    def analytic(x):
        spectrum = fft.fft(x)
        return fft.ifft(spectrum * spectrum.flip(-1) + spectrum[:, :1])

    assert len(interpreted(analytic, *make(kernel_site, (3, 8))).operators()) == 2


def test_more_operands_than_a_kernel_takes_are_left_to_inductor(kernel_site):
    def mixed(*terms):
        return math.prod(terms[12:], start=fft.irfft(fft.rfft(sum(terms[:12])) * 2))

    assert len(kernels(interpreted(mixed, *make(kernel_site, *[(3, 8)] * 24)))) == 1


def test_a_small_transform_stays_a_plain_one(gpu, request):
    backend = interpreted(lambda z: fft.fft(z * 2), *make(gpu, (3, 8, complex)))
    assert len(kernels(backend)) == ("forced_kernels" in request.fixturenames)


def test_explain_tells_what_was_fused_without_disturbing_the_function(kernel_site):
    backend = Interpreter()
    compiled = torch.compile(lambda x: fft.irfft(fft.rfft(x) * 2j).exp(), backend=backend)
    (x,) = make(kernel_site, (3, 8))
    want = compiled(x)
    for _ in range(3):
        explanation = torch_keel.fft.explain(compiled, x)
        assert explanation.passes == 1
        assert explanation.fusion == (
            "fused two transforms with mul, exp into one kernel",
            "passes over memory for transforms and complex operators: about 3 before, and 1 after",
        )
        assert torch.equal(compiled(x), want)
    assert len(backend.graphs) == 2


def test_explain_tells_why_a_transform_stays_pytorchs(kernel_site):
    def spectra(x):
        return fft.fft(x.sin()), fft.rfft(x[:, : int(x.size(1) ** 0.8)])

    compiled = torch.compile(spectra, backend=Interpreter(), dynamic=True)
    lines = torch_keel.fft.explain(compiled, *make(kernel_site, (3, 8))).fusion
    assert [line for line in lines if line.startswith("left")] == [
        "left aten._fft_r2c.default, because of its dtype or device, or a size that no input gives"
    ]


REAL_FUNCTIONS = [
    lambda x: (x.sin() + x.cos()) * x.sign(),
    lambda x: x.exp().log1p() - x.abs().sqrt() + x.erf(),
    lambda x: (x * x + 1).rsqrt().log() + x.sigmoid().clamp(0.3, 0.6) + 2 / (x.tanh() + 3),
    lambda x: torch.where(x >= 0.2, torch.polar(x, x).imag, torch.complex(x, 1 - x).angle()),
]
COMPLEX_FUNCTIONS = [
    lambda z: z.exp() - z.conj() ** 2,
    lambda z: (z + 1) / (z - 9) + z / z.abs(),
    lambda z: torch.add(z.sgn(), z.to(torch.complex128), alpha=1j).to(z.dtype),
]


def each_function(x):
    results = [fft.irfft(fft.rfft(function(x + i))) for i, function in enumerate(REAL_FUNCTIONS)]
    return torch.stack(
        results
        + [fft.fft(f(torch.complex(x, x + i))).real for i, f in enumerate(COMPLEX_FUNCTIONS)]
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_each_operator_has_its_formula(kernel_site, dtype):
    backend = interpreted(each_function, torch.randn(3, 8, dtype=dtype, device=kernel_site))
    assert len(kernels(backend)) == len(REAL_FUNCTIONS + COMPLEX_FUNCTIONS)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_zeros_and_extreme_values_come_out_as_in_eager_mode(kernel_site, dtype):
    def edges(z):
        z = fft.fft(z, 2)[:, :1]  # Its first value, exactly.
        return z.abs(), (z * -1).angle(), z / (z - z), z.sgn()

    large, small = torch.finfo(dtype).max / 8, torch.finfo(dtype).tiny * 64
    pairs = [(large, large), (small, small), (-1, 0), (2, 0), (0, 0), (small, 0), (large, 0)]
    z = torch.tensor([[complex(*pair)] for pair in pairs], dtype=dtype, device=kernel_site)
    for i, want in enumerate(edges(z)):
        torch.compiler.reset()
        backend = Interpreter()
        got = torch.compile(lambda z, i=i: edges(z)[i], backend=backend)(z)
        got, want = (torch.view_as_real(t) if t.is_complex() else t for t in (got, want))
        torch.testing.assert_close(got, want, atol=0, rtol=1e-5, equal_nan=True)
        assert kernels(backend)


@pytest.mark.skipif(not torch_keel.status()["cuda"], reason="needs NVRTC")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_nvrtc_compiles_each_formula(emulated_kernels, tmp_path, dtype):
    def function(x):
        return each_function(x.to(torch.promote_types(dtype, torch.float32))).to(dtype)

    with sources_in(tmp_path) as sources:
        torch.compile(function, backend=Interpreter())(torch.randn(3, 8, dtype=dtype))
    assert len(sources) == len(REAL_FUNCTIONS + COMPLEX_FUNCTIONS)
    assert_nvrtc_compiles(sources)
