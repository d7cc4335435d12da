"""The operators on DTensors that are sharded on a batch dimension."""

from functools import partial

import pytest
import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

import torch_keel
from sharded import assert_is_part_of, assert_one_layout, collectives, compare, shard
from support import TRANSFORMS, exact, random_input
from torch_keel import fft, signal

# On three ranks these give even shards, uneven ones, and one that is empty.
BATCHES = [(6, 2), (5, 4)]


def assert_local(mesh, function, whole, dims=(0, 1)):
    for dim in dims:
        got, forward, backward = compare(function, function, whole, mesh, Shard(dim))
        assert (got.placements, forward, backward) == ((Shard(dim),), [], [])


def like(tensor, other):
    return tensor.to(other.device, other.dtype.to_real())


@pytest.mark.parametrize("name", [*TRANSFORMS, "dct", "idct", "dctn", "idctn", "dst", "idst"])
@pytest.mark.parametrize("batch", BATCHES)
def test_a_transform_communicates_nothing(mesh, name, batch):
    options = {"s": (5, 8)} if name[-1] in "2n" else {"n": 9}
    whole = random_input(name, (*batch, 6, 7), "cpu")
    assert_local(mesh, partial(getattr(fft, name), **options), whole)


def test_the_batch_may_follow_the_transformed_dimensions(mesh):
    whole = torch.randn(6, 5, 7)
    assert_local(mesh, partial(torch.ops.keel.rfft, dim=0), whole, (1, 2))
    assert_local(mesh, partial(fft.fft2, s=(8, 3), dim=(1, -3), centered=True), whole, (2,))
    assert_local(mesh, partial(fft.dctn, dim=1), whole, (0, 2))


SIGNAL_OPERATORS = {
    "stft": lambda x, w: signal.stft(x, 8, 2, window=w, return_complex=True),
    "stft of pairs": lambda x, w: signal.stft(x, 8, 2, window=w, return_complex=False),
    "spectrogram": lambda x, w: signal.spectrogram(x, 8, 2, window=w, power=1),
    "istft": lambda x, w: signal.istft(x, 8, 2, window=w),
    "causal": partial(signal.fftconv, mode="causal"),
    "circular": partial(signal.fftconv, mode="circular"),
}


def operands(name, batch):
    data = torch.randn(*batch, 5, 9, dtype=torch.cfloat) if name == "istft" else None
    return torch.randn(*batch, 20) if data is None else data, torch.rand(8) + 0.5


@pytest.mark.parametrize("name", SIGNAL_OPERATORS)
@pytest.mark.parametrize("batch", BATCHES)
def test_a_signal_operator_takes_a_plain_window_or_kernel(mesh, name, batch):
    whole, window = operands(name, batch)
    assert_local(mesh, lambda x: SIGNAL_OPERATORS[name](x, like(window, x)), whole)


def assert_learns(mesh, function, operands, placements, expected):
    """`expected` has the placements of the result, and of the second operand's gradient."""
    wide = [exact(each.requires_grad_()) for each in operands]
    parts = [shard(each, mesh, p) for each, p in zip(operands, placements, strict=True)]
    want = function(*wide)
    weights = torch.randn(want.shape, dtype=torch.cfloat if want.is_complex() else torch.float)
    upstream = shard(weights, mesh, expected[0])
    with collectives() as names:
        got = function(*parts)
        (gradient,) = torch.autograd.grad(got, parts[1], upstream)
    assert (names, (*got.placements, *gradient.placements)) == ([], expected)
    assert_is_part_of(got, want)
    whole = gradient.redistribute(placements=[Replicate()])
    assert_is_part_of(whole, torch.autograd.grad(want, wide[1], exact(weights))[0])


@pytest.mark.parametrize("name", SIGNAL_OPERATORS)
def test_a_learned_window_or_kernel_gets_a_partial_gradient(mesh, name):
    given, expected = (Shard(1), Replicate()), (Shard(1), Partial())
    assert_learns(mesh, SIGNAL_OPERATORS[name], operands(name, (2, 4)), given, expected)


def test_a_learned_filterbank(mesh):
    def bands(x, filterbank):
        return signal.spectrogram(x, 8, filterbank=filterbank)

    given, expected = (Shard(0), Replicate()), (Shard(0), Partial())
    assert_learns(mesh, bands, (torch.randn(5, 20), torch.rand(3, 5)), given, expected)


@pytest.mark.parametrize(
    ("shapes", "given", "expected"),
    [
        (((2, 5, 9), (5, 4)), (Shard(1), Shard(0)), (Shard(1), Shard(0))),
        (((2, 5, 9), (5, 4)), (Replicate(), Shard(0)), (Shard(1), Shard(0))),
        (((2, 5, 9), (5, 4)), (Shard(1), Replicate()), (Shard(1), Shard(0))),
        (((2, 5, 9), (1, 4)), (Shard(1), Replicate()), (Shard(1), Partial())),
        (((9,), (3, 4)), (Replicate(), Shard(0)), (Shard(0), Shard(0))),
    ],
)
def test_a_convolution_broadcasts(mesh, shapes, given, expected):
    assert_learns(mesh, signal.fftconv, [torch.randn(s) for s in shapes], given, expected)


@pytest.mark.parametrize(
    ("function", "other"),
    [(partial(signal.fftcorr, ndim=2), (3, 2, 2)), (signal.spectral_conv, (3, 2, 4, 3))],
)
def test_images_stay_sharded_along_their_batch(mesh, function, other):
    tensors = [torch.randn(5, 3, 6, 8), torch.randn(other)]
    assert_learns(mesh, function, tensors, (Shard(0), Replicate()), (Shard(0), Partial()))


def test_a_replicated_kernel_is_cut_to_the_ranks_channels(mesh):
    kernel = torch.randn(mesh.size(), 4)
    whole = torch.randn(2, mesh.size(), 9)
    assert_local(mesh, lambda x: signal.fftconv(x, like(kernel, x)), whole)


@pytest.mark.filterwarnings("ignore:fftconv works along dimension 2")
@pytest.mark.parametrize("of_kernel", [Replicate(), Shard(0)])
@pytest.mark.parametrize("of_input", [Replicate(), Shard(0), Shard(1), Shard(2)])
def test_second_derivatives_in_any_placement(mesh, of_input, of_kernel):
    def curvatures(*operands):
        loss = signal.fftconv(*operands).pow(3).sum()
        slopes = torch.autograd.grad(loss, operands, create_graph=True)
        return torch.autograd.grad(sum(slope.square().sum() for slope in slopes), operands)

    whole, kernel = (exact(torch.randn(s, requires_grad=True)) for s in ((5, 6, 16), (6, 4)))
    got = curvatures(shard(whole, mesh, of_input), shard(kernel, mesh, of_kernel))
    torch.testing.assert_close([g.full_tensor().cpu() for g in got], curvatures(whole, kernel))


@pytest.mark.parametrize("name", ["spectrogram", "causal"])
@pytest.mark.parametrize("learned", range(2))
@pytest.mark.parametrize("changed", range(2))
def test_changing_what_a_gradient_needs_is_an_error(mesh, name, learned, changed):
    whole, window = operands(name, (6,))
    given = [shard(whole, mesh, Shard(0)), shard(window, mesh, Replicate())]
    given[learned] = given[learned].requires_grad_().clone()
    loss = SIGNAL_OPERATORS[name](*given).sum()
    given[changed].mul_(3)
    if (name, learned, changed) == ("causal", 0, 0):
        loss.backward()
    else:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_ranks_with_one_row_or_none_agree_on_the_strides(mesh):
    assert_local(mesh, partial(signal.spectrogram, n_fft=8), torch.randn(1, 32), (0,))
    compare(*[lambda x: fft.rfft(x.t())] * 2, torch.randn(16, 3), mesh, Shard(1))


def test_a_rank_outside_the_mesh_is_told_so(mesh):
    whole = torch.randn(4, 6)
    part = shard(whole, DeviceMesh(mesh.device_type, [0]), Shard(0))
    for function in (partial(fft.rfftn, dim=1), partial(torch_keel.distributed.rfftn, dim=1)):
        if mesh.get_rank() == 0:
            assert_is_part_of(function(part), torch.fft.rfft(exact(whole)))
        else:
            with pytest.raises(ValueError, match="This rank is not in DeviceMesh"):
                function(part)


def test_a_shard_of_one_row_does_not_broadcast(mesh):
    whole = shard(torch.randn(3, 9), mesh, Shard(0))
    with pytest.raises(RuntimeError, match="broadcast"):
        signal.fftconv(whole, torch.randn(5, 4, device=mesh.device_type))


def test_a_sharded_transformed_dimension_is_gathered_with_a_warning(mesh):
    whole = torch.randn(4, 6)
    with pytest.warns(UserWarning, match=r"dimension 1, which is sharded.*torch_keel\.distributed"):
        got = fft.rfft(shard(whole, mesh, Shard(1)))
    assert got.placements == (Replicate(),)
    assert_is_part_of(got, torch.fft.rfft(exact(whole)))


def test_partial_sums_are_added_first(mesh):
    whole = torch.randn(4, 16)
    got = signal.spectrogram(DTensor.from_local(whole, mesh, [Partial()]), 8)
    assert_is_part_of(got, signal.spectrogram(exact(whole) * mesh.size(), 8))


def test_what_cannot_work_is_refused(mesh):
    data = shard(torch.randn(6, 16), mesh, Shard(0))
    kernel = torch.ones(4, device=mesh.device_type, requires_grad=True)
    with pytest.raises(TypeError, match="kernel is a plain tensor that needs a gradient"):
        signal.fftconv(data, kernel)
    with pytest.raises(ValueError, match="kernel is on meta"):
        signal.fftconv(data, torch.ones(4, device="meta"))
    with pytest.raises(TypeError, match="out= cannot be used with DTensors"):
        fft.irfft(data, out=data)
    other = DeviceMesh.from_group(mesh.get_group(), mesh.device_type, mesh_dim_names=("other",))
    with pytest.raises(ValueError, match=r"kernel is on DeviceMesh.*other"):
        signal.fftconv(data, shard(kernel, other, Replicate()))


def test_every_public_operator_is_covered():
    registered = torch._C._dispatch_get_all_op_names()
    public = [name for name in registered if name.startswith("keel::") and "::_" not in name]
    assert len(public) > 2 * len(TRANSFORMS)
    for name in public:
        assert torch._C._dispatch_has_kernel_for_dispatch_key(name, "PythonTLSSnapshot"), name


@pytest.mark.parametrize("sharded", [True, False])
def test_it_compiles(mesh, sharded):
    def smooth(x):
        return fft.irfft(fft.rfft(x), n=6) + fft.dct(x, n=6)

    compiled = torch.compile(smooth, backend="aot_eager", fullgraph=True, dynamic=False)
    whole = torch.randn(6, 8, requires_grad=True)
    given = shard(whole, mesh, Shard(0)) if sharded else whole
    # Not by `compare`: nothing is compiled while a dispatch mode counts collectives.
    got, want = compiled(given), smooth(whole)
    check = assert_is_part_of if sharded else torch.testing.assert_close
    check(got, want)
    (gradient,) = torch.autograd.grad(got, given, got)
    check(gradient, *torch.autograd.grad(want, whole, want))
    if sharded:
        assert gradient.placements == given.placements
        assert_one_layout(got)
        assert_one_layout(gradient)
