"""Four ranks, as a mesh of two by two."""

import itertools
from functools import partial

import pytest
import torch
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import Replicate, Shard

from sharded import compare, shard
from support import random_input
from torch_keel import distributed, fft


@pytest.fixture(scope="module")
def grid(mesh):
    return init_device_mesh(mesh.device_type, (2, 2))


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_any_two_dimensions_of_a_volume_may_be_sharded(grid, name):
    sides = getattr(distributed, name), getattr(torch.fft, name)
    for dims in itertools.permutations(range(3), 2):
        _, forward, _ = compare(
            *sides, random_input(name, (5, 6, 7), "cpu"), grid, *map(Shard, dims)
        )
        assert set(forward) == {"c10d::alltoall_base_"}


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_sharded_dimensions_may_be_cut_while_the_third_is_padded(grid, name):
    for dims in itertools.permutations(range(3), 2):
        s = [3 + dims.index(dim) if dim in dims else 40 for dim in range(3)]
        sides = (partial(getattr(side, name), s=s) for side in (distributed, torch.fft))
        compare(*sides, random_input(name, (9, 8, 7), "cpu"), grid, *map(Shard, dims))


@pytest.mark.parametrize(
    ("shape", "sharded", "s", "exchanges"),
    [
        ((8, 8, 32), (1, 0), (24, 6, 8), 2),
        ((64, 32, 4), (0, 1), (4, 31, 64), 3),
        ((32, 64, 4), (0, 1), (31, 4, 64), 3),
        ((16, 16, 4), (0, 1), (4, 4, 64), 4),
        pytest.param((64, 32, 4), (0, 1), (4, 16, 64), 3, id="an even cut leaves room"),
        pytest.param((64, 32, 4), (0, 1), (3, 16, 90), 4, id="an uneven one does not"),
    ],
)
def test_only_the_cuts_that_padding_needs_take_an_exchange(grid, shape, sharded, s, exchanges):
    sides = (partial(side.fftn, s=s) for side in (distributed, torch.fft))
    _, forward, _ = compare(*sides, random_input("fftn", shape, "cpu"), grid, *map(Shard, sharded))
    assert len(forward) == exchanges


def test_pencils_go_there_and_back_with_one_exchange_for_each_dimension_of_the_mesh(grid):
    def there_and_back(field):
        return distributed.irfftn(distributed.rfftn(field))

    got, forward, _ = compare(
        there_and_back, torch.clone, torch.randn(5, 6, 8), grid, Shard(0), Shard(1)
    )
    assert (got.placements, len(forward)) == ((Shard(0), Shard(1)), 4)


@pytest.mark.parametrize("other", [Shard(0), Replicate()])
def test_a_batch_may_have_the_meshs_other_dimension(grid, other):
    sides = (partial(side.rfftn, dim=(1, 2)) for side in (distributed, torch.fft))
    got, forward, _ = compare(*sides, torch.randn(3, 5, 6), grid, other, Shard(1))
    assert (got.placements, len(forward)) == ((other, Shard(2)), 1)


@pytest.mark.parametrize("placements", [(Shard(0), Shard(1)), (Shard(0), Shard(0))])
def test_a_batch_may_have_both(grid, placements):
    got, forward, backward = compare(
        fft.rfft, torch.fft.rfft, torch.randn(5, 3, 6), grid, *placements
    )
    assert (got.placements, forward, backward) == (placements, [], [])


@pytest.mark.parametrize(
    ("placements", "message"),
    [((Shard(0), Shard(0)), "a dimension of its own"), ((Shard(0), Shard(1)), "has none free")],
)
def test_a_plane_cannot_have_both(grid, placements, message):
    with pytest.raises(ValueError, match=message):
        distributed.fftn(shard(torch.randn(4, 4), grid, *placements))


def test_every_rank_refuses_a_mesh_that_is_out_of_order(mesh):
    field = shard(torch.randn(4, 4), DeviceMesh(mesh.device_type, [0, 2, 1, 3]), Shard(0))
    with pytest.raises(ValueError, match=r"rising order, not \[0, 2, 1, 3\]"):
        distributed.fftn(field)
