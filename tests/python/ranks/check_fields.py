"""torch_keel.distributed, on a mesh of one dimension."""

import ctypes
import itertools
import random
from functools import partial
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

from sharded import assert_is_part_of, collectives, compare, shard
from support import exact, random_input
from torch_keel import distributed, fft
from torch_keel.distributed._exchange import AllToAll

NAMES = ("fftn", "ifftn", "rfftn", "irfftn")
ALL_TO_ALL = "c10d::alltoall_base_"


def compare_transform(mesh, name, whole, placement, **options):
    sides = (partial(getattr(side, name), **options) for side in (distributed, torch.fft))
    return compare(*sides, whole, mesh, placement)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [(6, 12), (7, 5), (2, 9), (12, 6, 6), (5, 7, 9), (4, 3, 5, 6)])
def test_it_matches_the_unsharded_transform_with_the_fewest_exchanges(mesh, name, shape):
    last = len(shape) - 1
    for dim in range(len(shape)):
        whole = random_input(name, shape, "cpu")
        got, forward, backward = compare_transform(mesh, name, whole, Shard(dim))
        twice = (name, dim) == ("rfftn", last) or (name, dim, last) == ("irfftn", 0, 1)
        assert forward == backward == [ALL_TO_ALL] * (2 if twice else 1)
        assert got.placements[0].is_shard()


@pytest.mark.parametrize("name", NAMES)
def test_a_batch_dimension_makes_one_exchange_enough(mesh, name):
    for dim in (1, 2):
        whole = random_input(name, (6, 6, 8), "cpu")
        _, forward, backward = compare_transform(mesh, name, whole, Shard(dim), dim=(1, 2))
        assert forward == backward == [ALL_TO_ALL]


def permuted(module, name, order, options, field):
    return getattr(module, name)(field.permute(order), **options)


def test_random_shapes_layouts_and_arguments(mesh):
    chance = random.Random(0)
    for _ in range(150):
        name = chance.choice(NAMES)
        shape = [chance.randint(2, 7) for _ in range(chance.randint(2, 4))]
        dims = chance.sample(range(-len(shape), 0), chance.randint(1, len(shape)))
        lengths = chance.choice([None, [chance.choice([-1, 2, 3, 6, 9]) for _ in dims]])
        options = {"s": lengths, "dim": chance.choice([dims, None])}
        options["norm"] = chance.choice([None, "ortho", "forward"])
        whole = random_input(name, shape, "cpu", chance.choice([torch.float32, torch.float64]))
        if chance.random() < 0.2:
            whole = whole.real.contiguous()
        order = chance.sample(range(len(shape)), len(shape))
        sides = (partial(permuted, side, name, order, options) for side in (distributed, torch.fft))
        _, forward, _ = compare(*sides, whole, mesh, Shard(chance.randrange(len(shape))))
        assert set(forward) <= {ALL_TO_ALL}


@pytest.mark.parametrize("shape", [(6, 11), (6, 7, 8)])
def test_the_inverse_leads_back_to_the_first_dimension(mesh, shape):
    whole = torch.randn(shape)
    spectrum = distributed.rfftn(shard(whole, mesh, Shard(0)))
    assert spectrum.placements == (Shard(1),)
    field = distributed.irfftn(spectrum, s=shape)
    assert field.placements == (Shard(0),)
    assert_is_part_of(field, exact(whole))
    assert_is_part_of(field.reshape(6, -1), exact(whole).reshape(6, -1))


def test_the_sharding_avoids_a_dimension_that_would_leave_ranks_idle(mesh):
    spectrum = distributed.fftn(shard(torch.randn(6, 1, 6), mesh, Shard(0)))
    assert spectrum.placements == (Shard(2),)


@pytest.mark.parametrize("placement", [Replicate(), Shard(0)])
def test_whole_dimensions_need_no_exchange(mesh, placement):
    whole = torch.randn(5, 4, 6)
    got, forward, backward = compare_transform(mesh, "rfftn", whole, placement, dim=(1, 2))
    assert (got.placements, forward, backward) == ((placement,), [], [])


def test_a_plain_tensor_is_one_whole_shard():
    whole = torch.randn(4, 6)
    assert torch.equal(distributed.rfftn(whole, norm="ortho"), fft.rfftn(whole, norm="ortho"))


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.bool, torch.int16, torch.int32, torch.uint16]
)
@pytest.mark.parametrize(("sharded", "s"), [(0, None), (1, None), (0, (3, 32))])
def test_other_types_give_what_the_local_transform_does(mesh, dtype, sharded, s):
    values = torch.randn(13, 4) * 4
    whole = (values if dtype.is_signed else values.relu()).to(dtype)
    got = distributed.rfftn(shard(whole, mesh, Shard(sharded)), s)
    assert got.dtype == fft.rfftn(whole).dtype
    assert_is_part_of(got, torch.fft.rfftn(exact(whole), s))


@pytest.mark.parametrize("lazy", [torch.conj, torch._neg_view])
def test_a_lazy_view_travels_as_its_values(mesh, lazy):
    entries = torch.full((mesh.size(),), 1 + 2j, device=mesh.device_type)
    ones = [1] * mesh.size()
    arrived = AllToAll.apply(lazy(entries), ones, ones, mesh.get_group())
    assert torch.equal(arrived, lazy(entries).clone())


def test_second_derivatives_and_gradients_in_any_placement(mesh):
    def curvature(rfftn, field):
        loss = torch.view_as_real(rfftn(field)).pow(4).sum()
        (slope,) = torch.autograd.grad(loss, field, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), field)[0]

    whole = torch.randn(6, 10, dtype=torch.float64, requires_grad=True)
    got = curvature(distributed.rfftn, shard(whole, mesh, Shard(0)))
    torch.testing.assert_close(got.full_tensor().cpu(), curvature(torch.fft.rfftn, whole))


def test_it_works_in_inference_mode(mesh):
    whole = torch.randn(5, 6)
    with torch.inference_mode():
        got = distributed.rfftn(shard(whole, mesh, Shard(0)))
        assert_is_part_of(got, torch.fft.rfftn(exact(whole)))


def test_it_runs_between_compiled_graphs(mesh):
    def doubled(side):
        return lambda field: side.rfftn(field * 2) * 2

    compiled = torch.compile(doubled(distributed), backend="aot_eager", dynamic=False)
    compare(compiled, doubled(torch.fft), torch.randn(6, 10), mesh, Shard(0))


def lent(tensor):
    memory = (ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())
    return (
        torch.frombuffer(memory, dtype=tensor.dtype).view_as(tensor) if tensor.numel() else tensor
    )


def lend_buffers(arrived, packed, *rest, all_to_all=dist.all_to_all_single):
    """gloo's thread could otherwise be the one to free them, which the profiler would not see."""
    all_to_all(lent(arrived), lent(packed), *rest)


def peak_gpu_bytes(action):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    action()
    return torch.cuda.max_memory_allocated() - before


def peak_bytes(action, device):
    if device == "cuda":
        # An earlier tensor that the garbage collector or NCCL frees meanwhile hides part of a peak.
        return max(peak_gpu_bytes(action) for _ in range(2))
    on_cpu = [torch.profiler.ProfilerActivity.CPU]
    profile = torch.profiler.profile(activities=on_cpu, profile_memory=True, acc_events=True)
    with mock.patch.object(dist, "all_to_all_single", lend_buffers), profile:
        action()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    return max(itertools.accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())))


def assert_needs_three_shards(mesh, name, shape, placement, s=None, dim=None):
    field = shard(random_input(name, shape, "cpu").requires_grad_(), mesh, placement)
    transform = partial(getattr(distributed, name), s=s, dim=dim)
    result = transform(field)
    upstream = torch.ones_like(result)
    largest = max(each.nbytes for each in (field, result)) / mesh.size() * 1.05
    forward = peak_bytes(lambda: transform(field), mesh.device_type)
    gradient = partial(torch.autograd.grad, result, field, upstream, retain_graph=True)
    backward = peak_bytes(gradient, mesh.device_type)
    # With `s`, the result and the gradient differ in size, and each pass need only make its own.
    assert (result.to_local().nbytes if s else largest * 0.9) <= forward <= 3 * largest
    assert (field.to_local().nbytes if s else largest * 0.9) < backward <= 3 * largest


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dim", range(3))
@pytest.mark.parametrize("s", [None, (72, 66, 160)], ids=["whole", "padded"])
def test_a_rank_needs_three_shards_beyond_the_input(mesh, name, dim, s):
    assert_needs_three_shards(mesh, name, (60, 61, 64), Shard(dim), s)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("sharded", range(3))
@pytest.mark.parametrize("dim", [None, (1, 2)], ids=["volume", "batch"])
@pytest.mark.parametrize("planes", [1, 2, 16])
def test_three_shards_are_enough_for_any_number_of_planes(mesh, name, sharded, dim, planes):
    shape = planes * mesh.size(), 120, 132
    assert_needs_three_shards(mesh, name, shape, Shard(sharded), dim=dim)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("planes", [2, 12])
@pytest.mark.parametrize(("sides", "s"), [((24, 384), (384, 24)), ((384, 24), (24, 384))])
def test_one_dimension_is_cut_before_another_is_padded(mesh, name, planes, sides, s):
    count = planes * mesh.size()
    assert_needs_three_shards(mesh, name, (count, *sides), Shard(0), (count, *s))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("shape", "sharded", "s"),
    [
        ((1536, 24), 0, (24, 1536)),
        ((48, 1536), 1, (1536, 46)),
        ((384, 24, 24), 0, (24, 384, 24)),
        ((24, 384, 24), 1, (384, 24, 24)),
    ],
)
def test_a_sharded_dimension_is_cut_before_another_is_padded(mesh, name, shape, sharded, s):
    assert_needs_three_shards(mesh, name, shape, Shard(sharded), s)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("s", "exchanges"),
    [((4, 6, 6), 1), ((5, 12, 6), 2), ((2, 12, 6), 2), ((22, 12, 6), 1), ((19, 12, 6), 2)],
)
def test_the_cut_takes_an_exchange_only_where_padding_needs_the_room(mesh, name, s, exchanges):
    whole = random_input(name, (23, 6, 6), "cpu")
    _, forward, backward = compare_transform(mesh, name, whole, Shard(0), s=s)
    assert forward == backward == [ALL_TO_ALL] * exchanges


@pytest.mark.parametrize(("name", "s"), [("fftn", (4096, 1)), ("rfftn", (1, 4096))])
def test_a_dimension_is_cut_to_one_entry_before_another_is_padded(mesh, name, s):
    assert_needs_three_shards(mesh, name, (7 * mesh.size(), 4, 4), Shard(0), s, (1, 2))


def test_a_dimension_that_is_cut_to_one_entry_can_take_the_sharding_first(mesh):
    compare_transform(mesh, "rfftn", torch.randn(6, 8), Shard(1), s=(1, 8))


def test_only_the_bins_that_an_inverse_reads_are_sent(mesh):
    whole = random_input("irfftn", (6 * mesh.size(), 12), "cpu")
    with mock.patch.object(dist, "all_to_all_single", wraps=dist.all_to_all_single) as exchange:
        distributed.irfftn(shard(whole, mesh, Shard(0)), s=(-1, 10))
    assert len(exchange.call_args_list[0].args[1]) == 6 * (10 // 2 + 1)


@pytest.mark.parametrize(("name", "last"), [("rfftn", 64), ("irfftn", 33)])
@pytest.mark.parametrize("sharded", [0, 1])
def test_real_transforms_of_several_passes_keep_within_three_shards(mesh, name, last, sharded):
    """It is large enough for Keel's kernels, whose scratch would round 33 bins up to 40."""
    shape = 24, 132, 12, last
    assert_needs_three_shards(mesh, name, shape, Shard(sharded))
    compare_transform(mesh, name, random_input(name, shape, "cpu"), Shard(sharded))


@pytest.mark.parametrize(
    ("shape", "options", "error", "message"),
    [
        ((6,), {}, ValueError, r"another that is longer than 1, and \[6\]"),
        ((6, 1), {"dim": 0}, ValueError, "has none free"),
        ((6, 6), {"norm": "unit"}, RuntimeError, "Invalid normalization mode"),
        ((6, 6), {"dim": (0, 0)}, RuntimeError, "must be unique"),
        ((6, 6), {"dim": (0, 2)}, IndexError, "out of range"),
        ((6, 6), {"s": (0, 6)}, RuntimeError, "Invalid number of data points"),
    ],
)
def test_every_rank_refuses_before_it_communicates(mesh, shape, options, error, message):
    field = shard(torch.randn(shape), mesh, Shard(0))
    with collectives() as names, pytest.raises(error, match=message):
        distributed.fftn(field, **options)
    assert names == []


def test_partial_sums_are_refused(mesh):
    with pytest.raises(ValueError, match=r"Partial.*Redistribute"):
        distributed.fftn(DTensor.from_local(torch.ones(4, 4), mesh, [Partial()]))


def test_shards_that_are_not_a_dtensors_are_refused(mesh):
    shape = torch.Size((5 * mesh.size(), 6))
    field = DTensor.from_local(torch.ones(4, 6), mesh, [Shard(0)], shape=shape, stride=(6, 1))
    with pytest.raises(ValueError, match=r"has 4 of the \d+ entries .* must have \[5"):
        distributed.fftn(field)
