"""torch.compile makes products of spectra convolutions, where they are that and it pays."""

import pytest
import torch
from torch import fft
from torch.nn.functional import pad
from torch.utils.checkpoint import checkpoint

from compiling import Interpreter, assert_survives_overwriting, interpreted
from generated import make
from support import assert_same_with_gradients, relative_error

pytestmark = pytest.mark.usefixtures("fusing")
CONVOLVE = "keel._convolve.default"


def convolution(length, forward=fft.rfft, inverse=fft.irfft, norms=(None, None), edit=lambda z: z):
    def convolve(x, taps):
        spectrum = forward(x, length, norm=norms[0]) * edit(forward(taps, length))
        return inverse(spectrum, length, norm=norms[1])

    return convolve


def correlation(length, forward=fft.rfft, inverse=fft.irfft):
    return convolution(length, forward, inverse, edit=torch.conj)


def cropped(function, *slices):
    return lambda x, taps: function(x, taps)[(..., *slices)] * 2


def padded_at_the_start(x, taps):
    spectrum = fft.rfft(pad(x, (3, 11))) * fft.rfft(pad(taps, (2, 24)))
    return fft.irfft(spectrum, 35)[..., 1:] * 2


def summed(x, taps):
    return fft.irfft((fft.rfft(x, 29) * fft.rfft(taps, 29)).sum(1), 29)


ROWS, COMPLEX_ROWS = [(2, 3, 21), (3, 9)], [(2, 3, 21, complex), (3, 9, complex)]
PLANES, COMPLEX_PLANES = [(2, 9, 21), (3, 9)], [(2, 9, 21, complex), (3, 9, complex)]
LINEAR = {
    "full": (convolution(29), ROWS),
    "a short filter at a fast length": (convolution(40), ROWS),
    "a short signal": (convolution(29), ROWS[::-1]),
    "orthonormal": (convolution(29, norms=("ortho", "ortho")), ROWS),
    "scaled": (convolution(29, norms=("ortho", None)), ROWS),
    "scaled back": (convolution(29, norms=(None, "forward"), edit=lambda z: z / 29), ROWS),
    "with a new dimension": (convolution(29, edit=lambda z: z[:, None]), [(3, 2, 21), (3, 9)]),
    "summed over channels": (summed, ROWS),
    "complex": (convolution(37, fft.fft, fft.ifft), COMPLEX_ROWS),
    "same": (cropped(convolution(27), slice(4, 25)), ROWS),
    "valid": (cropped(convolution(21), slice(8, None)), ROWS),
    "padded at the start": (padded_at_the_start, ROWS),
    "a correlation": (cropped(correlation(23), slice(15)), ROWS),
    "a complex one": (cropped(correlation(37, fft.fft, fft.ifft), slice(2, 21)), COMPLEX_ROWS),
    "planes": (convolution((11, 29), fft.rfft2, fft.irfft2), PLANES),
    "complex planes": (convolution((37, 29), fft.fft2, fft.ifft2), COMPLEX_PLANES),
    "planes that wrap around one way": (convolution((9, 29), fft.rfft2, fft.irfft2), PLANES),
    "valid planes": (
        cropped(convolution((9, 21), fft.rfft2, fft.irfft2), slice(2, None), slice(8, None)),
        PLANES,
    ),
    "correlated volumes": (
        cropped(correlation((5, 11, 13), fft.rfftn, fft.irfftn), slice(4), slice(7), slice(9)),
        [(5, 9, 12), (2, 3, 4)],
    ),
}
OTHERS = {
    "wraps around": (convolution(27), ROWS),
    "keeps one result that wraps": (cropped(convolution(21), slice(7, None)), ROWS),
    "keeps one lag that wraps": (cropped(correlation(23), slice(16)), ROWS),
    "is reversed": (convolution(37, fft.ifft, fft.ifft), COMPLEX_ROWS),
    "is not undone": (convolution(37, fft.fft, fft.fft), COMPLEX_ROWS),
    "turns the phase": (convolution(29, edit=lambda z: z * 1j), ROWS),
    "gives a bin to all": (convolution(29, edit=lambda z: z[..., :1]), ROWS),
    "needs a spectrum again": (convolution(29, edit=lambda z: z * z.abs().sum()), ROWS),
    "has a long filter at a fast length": (convolution(48), [(2, 3, 24), (3, 24)]),
    "has planes of fast lengths": (convolution((12, 30), fft.rfft2, fft.irfft2), PLANES),
}


def counts(backend):
    return [sum(str(n.target) == CONVOLVE for n in graph.nodes) for graph in backend.graphs]


@pytest.mark.parametrize("name", LINEAR)
def test_a_linear_convolution_and_each_of_its_gradients_is_one_operator(kernel_site, name):
    function, shapes = LINEAR[name]
    x, taps = make(kernel_site, *shapes)
    assert counts(interpreted(function, x, taps)) == [1]
    assert counts(interpreted(function, x.requires_grad_(), taps.requires_grad_())) == [1, 2]


@pytest.mark.parametrize("name", OTHERS)
def test_other_products_of_spectra_stay_transforms(kernel_site, name):
    function, shapes = OTHERS[name]
    assert counts(interpreted(function, *make(kernel_site, *shapes))) == [0]


@pytest.mark.parametrize("learned", [0, 1])
def test_one_gradient_takes_one_correlation_and_no_transform(kernel_site, learned):
    inputs = make(kernel_site, *ROWS)
    inputs[learned].requires_grad_()
    assert interpreted(convolution(29), *inputs).operators() == [CONVOLVE] * 2


def test_the_real_part_of_two_sided_transforms_of_real_values_is_a_convolution(kernel_site):
    convolve = convolution(29, fft.fft, fft.ifft)
    backend = interpreted(lambda x, taps: convolve(x, taps).real * 2, *make(kernel_site, *ROWS))
    assert backend.operators() == [CONVOLVE]


def test_results_past_the_end_of_the_convolution_are_zeros(site):
    x, taps = (each.requires_grad_() for each in make(site, (3, 4), (3, 3)))
    assert counts(interpreted(cropped(convolution(13), slice(7, None)), x, taps)) == [1, 2]


def test_operands_of_different_ranks_at_a_fast_length_stay_transforms(kernel_site):
    assert counts(interpreted(convolution(48), *make(kernel_site, (24,), (2, 3, 24)))) == [0]


def test_the_samples_may_be_copied_over_random_values(kernel_site):
    def convolve(x, taps):
        return convolution(29)(torch.rand_like(x.mT.contiguous()).mT.copy_(x), taps)

    interpreted(convolve, *(each.requires_grad_() for each in make(kernel_site, *ROWS)))


def test_factors_that_keep_a_product_finite_stay_before_it(kernel_site):
    def convolve(x, taps):
        return fft.irfft(fft.rfft(x, 29) / 1e20 * (fft.rfft(taps, 29) / 1e20), 29)

    interpreted(convolve, *(each * 1e20 for each in make(kernel_site, *ROWS)))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_16_bit_signal_that_is_cast_gets_results_and_gradients_of_float32(forced_kernels, dtype):
    def convolve(x, taps):
        return convolution(513)(x.float(), taps)

    x, taps = make("cuda", (64, 8, 256), (8, 256))
    x, compiled = x.to(dtype), torch.compile(convolve)
    results = [function(x, taps.requires_grad_()) for function in (compiled, convolve)]
    gradients = [torch.autograd.grad(each.square().mean(), taps)[0] for each in results]
    assert max(relative_error(got, want.cpu()) for got, want in (results, gradients)) < 2e-6


def test_one_convolution_may_take_the_result_of_another(kernel_site):
    def twice(x, taps):
        return convolution(37)(convolution(29)(x, taps)[..., 2:], taps)

    inputs = (each.requires_grad_() for each in make(kernel_site, *ROWS))
    assert counts(interpreted(twice, *inputs)) == [2, 4]


def test_a_checkpointed_convolution_saves_only_what_the_checkpoint_does(kernel_site):
    def block(x, taps):
        return checkpoint(lambda: convolution(29)(x.sin(), taps), use_reentrant=False)

    backend = interpreted(block, *(each.requires_grad_() for each in make(kernel_site, *ROWS)))
    assert all(node.op == "placeholder" for node in backend.graphs[0].output_node().args[0][1:])


def test_the_operands_may_be_overwritten_before_the_backward_pass(kernel_site):
    assert_survives_overwriting(convolution(29), *make(kernel_site, *ROWS))


@pytest.mark.parametrize("trains", [False, True])
def test_one_convolution_serves_all_lengths(kernel_site, trains):
    def convolve(x, taps):
        return convolution(x.size(-1) + taps.size(-1) - 1)(x, taps)

    backend = Interpreter()
    compiled = torch.compile(convolve, backend=backend, dynamic=True)
    for samples, taps in ((21, 9), (40, 6), (33, 12)):
        inputs = [t.requires_grad_(trains) for t in make(kernel_site, (3, samples), (3, taps))]
        if trains:
            assert_same_with_gradients(compiled, convolve, *inputs)
        else:
            torch.testing.assert_close(compiled(*inputs), convolve(*inputs), atol=1e-4, rtol=1e-4)
    assert backend.operators() == [CONVOLVE] * (3 if trains else 1)
