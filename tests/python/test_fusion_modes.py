"""torch.compile gives a spectral layer pruned transforms and the kernel that mixes modes."""

import pytest
import torch
from torch import fft

from compiling import Interpreter, assert_survives_overwriting, interpreted, targets
from generated import GENERATED, make
from support import assert_same_with_gradients

pytestmark = pytest.mark.usefixtures("fusing")
MIX_MODES = "keel._mix_modes.default"


def mix(z, weight):
    return torch.einsum("bixy,ioxy->boxy", z, weight)


def corners(x, low, high):
    spectrum = fft.rfft2(x)
    mixed = torch.zeros_like(spectrum)
    mixed[..., :8, :4] = mix(spectrum[..., :8, :4], low)
    mixed[..., -8:, :4] = mix(spectrum[..., -8:, :4], high)
    return fft.irfft2(mixed)


def centre(x, weight):
    spectrum = fft.fftshift(fft.rfft2(x, norm="forward"), -2)
    mixed = torch.zeros_like(spectrum)
    mixed[..., 6:14, :4] = mix(spectrum[..., 6:14, :4], weight)
    return fft.irfft2(fft.fftshift(mixed, -2), norm="forward")


def line(x, weight):
    return fft.irfft(torch.einsum("bix,iox->box", fft.rfft(x)[..., :32], weight), x.size(-1))


IMAGES, WEIGHT = (2, 8, 20, 32), (8, 8, 8, 4, complex)
LAYERS = {
    "corners": (corners, [IMAGES, WEIGHT, WEIGHT], 2, 2),
    "centre": (centre, [IMAGES, WEIGHT], 2, 1),
    "line": (line, [(2, 8, 128), (8, 8, 32, complex)], 1, 1),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_and_its_gradients_are_only_its_passes_and_its_mixings(kernel_site, name):
    layer, shapes, passes, blocks = LAYERS[name]
    inputs = [each.requires_grad_() for each in make(kernel_site, *shapes)]
    backend = interpreted(layer, *inputs)
    operators = [each for each in backend.operators() if "resolve_conj" not in each]
    assert operators.count(MIX_MODES) == 3 * blocks
    assert len(operators) == 3 * blocks + 4 * passes
    assert "aten.bitwise_or.Tensor" not in targets(backend), "Inductor copies complex values"
    gradients = torch.autograd.grad(torch.compile(layer)(*inputs).sum(), inputs)
    assert all(each.is_contiguous() for each in gradients)


def test_modes_that_overlap_what_was_assigned_are_read_from_there(kernel_site):
    def edit(x, z):
        spectrum = fft.rfft2(x).clone()
        spectrum[..., 2:5, :4] = z
        return spectrum[..., 4:9, 1:4] * spectrum[..., 5:10, :3]

    assert GENERATED in interpreted(edit, *make(kernel_site, IMAGES, (3, 4, complex))).operators()


Z, W = (3, 8, 4, 8, complex), (8, 5, 4, 8, complex)
PRODUCTS = {
    "einsum": (mix, [Z, W], 3),
    "transposed weights": (
        lambda z, w: mix(z, w.transpose(0, 1)),
        [Z, (5, 8, 4, 8, complex)],
        3,
    ),
    "conjugates": (lambda z, w: mix(z.conj(), w.conj()), [Z, W], 3),
    "matmul": (lambda z, w: z.permute(2, 3, 0, 1) @ w.permute(2, 3, 0, 1), [Z, W], 1),
    "modes in two orders": (lambda z, w: mix(z, w.mT), [Z, (8, 5, 8, 4, complex)], 3),
    "two batch dimensions": (
        lambda z, w: torch.einsum("abix,iox->abox", z, w),
        [(2, 3, 8, 32, complex), (8, 5, 32, complex)],
        3,
    ),
    "a covariance": (lambda z: torch.einsum("ikxy,jkxy->ijxy", z, z.conj()), [Z], 3),
    "two in a row": (lambda z, w: mix(mix(z, w), w.transpose(0, 1)), [Z, W], 6),
    "modes outermost": (torch.matmul, [(32, 3, 8, complex), (32, 8, 5, complex)], 0),
    "few modes": (mix, [(3, 8, 4, 4, complex), (8, 5, 4, 4, complex)], 0),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_products_with_the_modes_innermost_need_no_transposes(kernel_site, name):
    product, shapes, count = PRODUCTS[name]
    inputs = [each.requires_grad_() for each in make(kernel_site, *shapes)]
    # The incoming gradient is then contiguous too.
    backend = interpreted(lambda *tensors: product(*tensors).contiguous(), *inputs)
    assert backend.operators().count(MIX_MODES) == count
    compiled = torch.compile(product)
    assert_same_with_gradients(compiled, product, *inputs)
    assert compiled(*inputs).stride() == product(*inputs).stride()


def test_operands_that_were_copied_may_be_overwritten_before_the_backward_pass(kernel_site):
    def product(z, w):
        return z.permute(2, 3, 0, 1).contiguous() @ w.permute(2, 3, 0, 1).contiguous()

    assert_survives_overwriting(product, *make(kernel_site, Z, W))


def test_one_graph_mixes_any_batch(kernel_site):
    backend = Interpreter()
    compiled = torch.compile(corners, backend=backend)
    for batch in (3, 5, 2):
        inputs = make(kernel_site, (batch, *IMAGES[1:]), WEIGHT, WEIGHT)
        torch._dynamo.mark_dynamic(inputs[0], 0)
        assert_same_with_gradients(compiled, corners, *(each.requires_grad_() for each in inputs))
    assert backend.operators().count(MIX_MODES) == 6
