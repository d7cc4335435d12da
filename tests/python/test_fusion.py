"""What torch.compile makes of spectral code under the override."""

import math

import pytest
import torch
from torch import fft
from torch.nn.functional import pad

import random_programs
from compiling import DEVICES, Interpreter, complex_, interpreted, real, targets
from support import assert_same_with_gradients, run_python
from torch_keel._compile.graph import arguments

pytestmark = pytest.mark.usefixtures("fusing")
TRANSFORM = "keel._transform.default"


def transforms(backend):
    """The kind, the input's sizes and the result's of each of Keel's transforms."""
    nodes = [n for graph in backend.graphs for n in graph.nodes if str(n.target) == TRANSFORM]
    return [(n.args[4], n.args[0].meta["val"].shape, n.meta["val"].shape) for n in nodes]


def test_only_the_transforms_are_left_of_a_centred_filter_and_its_gradient():
    def propagate(phase, transfer):
        spectrum = fft.fftshift(fft.fft2(pad(torch.exp(1j * phase), (2, 2, 1, 1)))) * transfer
        return fft.ifft2(fft.ifftshift(spectrum)).conj().sum(0).abs()

    backend = interpreted(propagate, real(3, 6, 5).requires_grad_(), complex_(8, 9))
    assert backend.operators() == [TRANSFORM] * 4


def test_a_complex_sum_needs_no_copies():
    assert interpreted(lambda z, w: z + w, complex_(4), complex_(3, 4)).operators() == []
    (graph,) = interpreted(lambda z, w: (z + w).abs(), complex_(4), complex_(4)).graphs
    assert not any(
        node.meta["val"].is_complex()
        for node in graph.nodes
        if node.target == torch.ops.aten.view.dtype
    )


def test_padding_cropping_and_the_real_part_go_into_the_transforms():
    def ramp_filter(x, ramp):
        return fft.ifft(fft.fft(pad(x, (0, 9))) * ramp).real[..., :7] * 2

    assert transforms(interpreted(ramp_filter, real(3, 7), real(16))) == [
        (1, (3, 7), (3, 16)),
        (2, (3, 16), (3, 7)),
    ]


@pytest.mark.parametrize("length", [12, 13])
def test_the_gradient_of_a_real_transform_is_a_real_transform(length):
    backend = interpreted(lambda x: fft.rfft2(x, s=(4, length)), real(2, 4, 9).requires_grad_())
    assert transforms(backend)[-1] == (4, (2, 4, 7), (2, 4, 9))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("bins", "length"), [(7, 12), (7, 13), (4, 12), (9, 12)])
def test_the_gradient_of_an_inverse_real_transform_is_one_transform(bins, length, dynamic):
    def inverse(z):
        return fft.irfft2(z, s=(4, length + z.size(0) - 2), dim=(2, 1))

    backend, z = Interpreter(), complex_(2, bins, 4).requires_grad_()
    assert_same_with_gradients(torch.compile(inverse, backend=backend, dynamic=dynamic), inverse, z)
    (gradient,) = (node for node in backend.graphs[1].nodes if str(node.target) == TRANSFORM)
    assert arguments(gradient)["swapped_weights"]


@pytest.mark.parametrize(
    ("bins", "factor"),
    [(slice(1, 6), 2), (slice(1, 7), 2), (slice(1, 5), 2), (slice(0, 5), 2), (slice(1, 6), 3)],
)
def test_bins_that_the_program_weights_keep_their_weights(emulated_kernels, bins, factor):
    def weighted(x, taps):
        spectrum = fft.rfft(x, 12)
        spectrum[:, bins] *= factor
        return fft.irfft(spectrum * fft.rfft(taps, 12))

    interpreted(weighted, real(3, 8), real(4))


@pytest.mark.parametrize(("size", "hop"), [(16, 4), (16, 5), (9, 8)])
def test_an_overlap_add_needs_no_atomics(size, hop):
    def analyse(x):
        return torch.stft(x, size, hop, window=torch.ones(size), center=False, return_complex=True)

    assert not any(
        "index_put" in name for name in targets(interpreted(analyse, real(2, 90).requires_grad_()))
    )


def test_a_result_whose_size_depends_on_data_has_a_gradient():
    def kept(x):
        return fft.rfft(x).abs()[x[..., :5] > 0] * 2

    interpreted(kept, real(3, 8).requires_grad_())


def test_another_scatter_stays_one():
    def scatter(z, values):
        index = torch.arange(9).unfold(0, 3, 2).flatten().flip(0)
        return z.abs().index_put((index,), values, accumulate=True)

    assert "aten.index_put_.default" in targets(interpreted(scatter, complex_(9), real(12)))


@pytest.mark.parametrize(("rows", "depth", "stays"), [(5, 3, False), (1, 20, False), (5, 20, True)])
def test_only_large_complex_products_stay_with_cublas(rows, depth, stays):
    backend = interpreted(torch.matmul, complex_(7, rows, depth), complex_(7, depth, 4))
    assert backend.operators() == ["aten.bmm.default"] * stays


def test_a_product_that_cannot_be_fused_is_not_expanded():
    def apply(matrix, vectors):
        return matrix @ vectors

    backend = interpreted(apply, complex_(1, 9, 9), complex_(5, 9, 2)[..., :1])
    assert "aten.bmm.default" in backend.operators()
    assert "aten.mul.Tensor" not in backend.operators()


def test_the_gradients_of_the_two_parts_need_no_scatter():
    backend = interpreted(lambda z: (y := fft.fft(z)).real * y.imag, complex_(6).requires_grad_())
    assert "aten.select_scatter.default" not in targets(backend)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: fft.rfft2(x, dim=(0, 1)),
        lambda x: fft.rfft(x.flatten(0, 1), 12),
        lambda x: torch.exp(1j * x),
        lambda x: x.to(torch.complex64).flatten(1) @ x.new_ones(30, 9, dtype=torch.complex64),
    ],
)
def test_a_gradient_that_was_a_real_part_is_contiguous(device, function):
    x = real(4, 6, 5, device=device).requires_grad_()
    compiled = torch.compile(function)
    assert_same_with_gradients(compiled, function, x)
    assert torch.autograd.grad(compiled(x).abs().sum(), x)[0].is_contiguous()


def test_zeros_and_conjugates_are_not_saved_for_the_backward_graph():
    def mix(z, w):
        kept = torch.zeros_like(z)
        kept[:2] = z[:2] * w
        return fft.ifft(kept)

    inputs = complex_(6, 4).requires_grad_(), complex_(4).requires_grad_()
    forward, _ = interpreted(mix, *inputs).graphs
    _, *saved = forward.output_node().all_input_nodes
    assert saved
    assert not any(node.meta["val"].is_conj() for node in saved)
    memory = {node.meta["val"].untyped_storage() for node in forward.find_nodes(op="placeholder")}
    assert all(node.meta["val"].untyped_storage() in memory for node in saved)


def test_a_windows_envelope_is_computed_once_for_the_batch():
    backend = interpreted(
        lambda z, window: torch.istft(z, 8, 2, window=window), complex_(3, 5, 7), 1 + real(8).abs()
    )
    (graph,) = backend.graphs
    sums = graph.find_nodes(op="call_function", target=torch.ops.aten.add.Tensor)
    assert {node.meta["val"].shape for node in sums} >= {(3, 20), (1, 20)}
    assert not any("index_put" in name for name in targets(backend))


@pytest.mark.parametrize("seed", range(40))
def test_a_random_program_keeps_its_results(emulated_kernels, seed):
    program = random_programs.generate(seed)
    print(program)
    assert random_programs.check(program, "cpu", Interpreter())


@pytest.mark.parametrize("seed", [301, 303, 304])
def test_a_random_program_keeps_its_results_and_strides_in_generated_kernels(kernel_site, seed):
    program = random_programs.generate(seed)
    print(program)
    assert random_programs.check(program, kernel_site)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_zeros_infinities_and_extreme_values_come_out_as_in_eager_mode(device, dtype):
    """On the CPU, that is. CUDA's complex `exp` overflows before its result does."""

    def edges(z, x):
        return z.abs(), z.conj().angle(), (z * -1).angle(), z / z.flip(0), z / (z - z), x.exp()

    large, small = torch.finfo(dtype).max / 8, torch.finfo(dtype).tiny * 64
    pairs = [(large, large), (small, small), (-1, 0), (2, 0), (0, 0), (small, 0), (large, 0)]
    z = torch.tensor([complex(*pair) for pair in pairs], dtype=dtype, device=device)
    exponents = [1000, -1000, -math.inf, math.log(torch.finfo(dtype).max) + 0.25 + 1j]
    x = torch.tensor(exponents, dtype=dtype, device=device)
    for got, want in zip(torch.compile(edges)(z, x), edges(z.cpu(), x.cpu()), strict=True):
        got, want = (torch.view_as_real(t) if t.is_complex() else t for t in (got, want))
        torch.testing.assert_close(got.cpu(), want, atol=0, rtol=1e-5, equal_nan=True)


@pytest.mark.parametrize("device", DEVICES)
def test_the_gradient_of_a_product_with_a_complex_number_compiles(device):
    def field(phase):
        return torch.exp(1j * phase)

    assert_same_with_gradients(torch.compile(field), field, real(9, device=device).requires_grad_())


@pytest.mark.parametrize("device", DEVICES)
def test_a_sum_with_zeros_has_memory_of_its_own(device):
    z = complex_(4, device=device)
    result = torch.compile(lambda z: torch.zeros_like(z) + z)(z)
    assert torch.equal(result, z)
    assert result.data_ptr() != z.data_ptr()


@pytest.mark.parametrize("device", DEVICES)
def test_gradients_may_be_lazily_negated_or_conjugated(device):
    def gradient(wrap):
        z = torch.full((), 3 + 4j, device=device, requires_grad=True)
        size, swapped = wrap(lambda z: (z.abs(), torch.complex(z.imag, z.real).flip(0)))(z)
        results = [torch.complex(size.detach(), size).conj(), swapped.conj()]
        return torch.autograd.grad(results, z, [torch.full_like(z, 2 + 1j)] * 2)

    torch.testing.assert_close(gradient(torch.compile), gradient(lambda function: function))


@pytest.mark.parametrize("device", DEVICES)
def test_every_pattern_compiles_in_a_program_that_imports_keel_first(device):
    program = f"""
import torch, torch_keel
from torch_keel._compile import graph
graph.DEVICE_TYPES.add("cpu")
def patterns(x, window):
    frames = torch.stft(x, 16, 4, window=window, return_complex=True)
    product = torch.fft.rfft(x, 128) * torch.fft.rfft(window, 128)
    again = torch.istft(frames * 2, 16, 4, window=window)
    return again, frames.abs() ** 2, torch.fft.irfft(product)
inputs = torch.randn(3, 100, device="{device}"), 1 + torch.rand(16, device="{device}")
got = torch.compile(patterns)(*inputs)
torch.testing.assert_close(got, patterns(*inputs), atol=1e-3, rtol=1e-4)
"""
    variables = {"KEEL_FFT": "1", "KEEL_LOG": "info", "TORCHINDUCTOR_FORCE_DISABLE_CACHES": "1"}
    log = run_python("-c", program, **variables).stderr
    assert "fused an overlap-add" in log
    assert "into a convolution" in log


def test_no_conjugate_bit_leaves_a_graph_that_a_cuda_graph_may_replay():
    inputs = [complex_(5).requires_grad_() for _ in range(2)]
    with torch._inductor.config.patch({"triton.cudagraphs": True}):
        backend = interpreted(lambda z, w: (fft.fft(z) * w.conj() * z).conj(), *inputs)
    outputs = [node for graph in backend.graphs for node in graph.output_node().all_input_nodes]
    assert not any(node.meta["val"].is_conj() for node in outputs)


@pytest.mark.gpu
def test_fused_graphs_replay_in_cuda_graphs_with_any_batch():
    def filtered(x, weight):
        return fft.irfft(fft.rfft(x, 64) * weight.conj(), 64)[..., :50].tanh()

    compiled = torch.compile(filtered, mode="reduce-overhead")
    weight = complex_(33, device="cuda").requires_grad_()
    for batch in (4, 4, 4, 6, 6, 6, 9):
        x = real(batch, 50, device="cuda").requires_grad_()
        assert_same_with_gradients(compiled, filtered, x, weight)
