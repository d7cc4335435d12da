"""Compiled graphs that write to complex tensors in place, under the override."""

import pytest
import torch
from torch import fft

from compiling import DEVICES, Interpreter, complex_, interpreted, real, targets

pytestmark = pytest.mark.usefixtures("fusing")


def test_only_the_operators_that_read_a_written_input_stay():
    def update(z, w):
        doubled = z * 2j
        z.add_(1)
        return doubled - w.exp()

    backend, z, w = Interpreter(), complex_(5), complex_(5)
    before = z.clone()
    torch.testing.assert_close(torch.compile(update, backend=backend)(z, w), before * 2j - w.exp())
    torch.testing.assert_close(z, before + 1)
    assert set(backend.operators()) == {"aten.mul.Tensor", "aten.add.Tensor", "aten.copy_.default"}


def test_the_gradient_of_indexing_leaves_the_rest_of_its_graph_fused():
    def patches(image, probe):
        return image[torch.tensor([[0, 1], [1, 2], [4, 5]])] * probe

    inputs = complex_(6).requires_grad_(), complex_(2).requires_grad_()
    assert interpreted(patches, *inputs).operators() == [
        "aten.full.default",
        "aten.index_put_.default",
    ]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_no_read_moves_past_a_write(device, dtype):
    def update(z, w, index):
        before, product = z[1:].abs(), z * w
        sizes = product.abs().sum(0)
        product.index_put_((index,), w[:2] * 3)
        z.copy_(product.flip(0))
        return before + product[1:].real.sum(), sizes * product, z.mT @ z

    z, w = (complex_(9, 8, device=device).to(dtype) for _ in "zw")
    ours, theirs, index = z.clone(), z.clone(), torch.tensor([3, 1], device=device)
    got, want = torch.compile(update)(ours, w, index), update(theirs, w, index)
    torch.testing.assert_close((*got, ours), (*want, theirs), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("returns_it", [False, True])
def test_memory_that_was_written_is_not_reused_while_it_is_read(device, returns_it):
    def update(z, index):
        written = -z
        written.index_add_(-1, index, written[..., :2].exp())
        copy = written.contiguous()
        return copy * copy, written if returns_it else copy

    inputs = complex_(7, 2, 4, device=device).permute(1, 2, 0), torch.tensor([1, 1], device=device)
    torch.testing.assert_close(torch.compile(update)(*inputs), update(*inputs))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("read", [torch.abs, lambda z: fft.fft(z * 2).real])
def test_an_update_of_an_input_is_read_before_the_input_is_overwritten(device, read):
    def update(z, rows, index, weight):
        z[index] = rows
        result = read(z) * weight
        z.copy_(rows[:1].sqrt())
        return result

    z, index = complex_(4, 5, device=device), torch.tensor([1, 0], device=device)
    others, theirs = (complex_(2, 5, device=device), index, real(4, 5, device=device)), z.clone()
    got, want = torch.compile(update)(z, *others), update(theirs, *others)
    torch.testing.assert_close((got, z), (want, theirs), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "part",
    [lambda z: z[1:3], lambda z: z[2], torch.diagonal, lambda z: z.as_strided((2, 2), (1, 2))],
)
@pytest.mark.parametrize("is_read", [False, True])
def test_a_scatter_is_made_in_place_only_if_nothing_reads_it(part, is_read):
    def update(z, w):
        part(z).copy_(part(w).sqrt())
        return z.sqrt() if is_read else w.sqrt()

    z, w = complex_(4, 4), complex_(4, 4)
    theirs, backend = z.clone(), Interpreter()
    torch.compile(update, backend=backend)(z.clone(), w)
    assert any("scatter" in name for name in targets(backend)) == is_read
    torch.testing.assert_close((torch.compile(update)(z, w), z), (update(theirs, w), theirs))


def test_the_only_update_of_an_input_is_made_in_place():
    def update(z, rows, index):
        z[index] = rows
        z[index + 1] = rows

    backend, z = Interpreter(), complex_(9, 5)
    torch.compile(update, backend=backend)(z, complex_(2, 5), torch.tensor([3, 0]))
    assert backend.operators().count("aten.index_put_.default") == 2
    assert "aten.clone.default" not in backend.operators()
