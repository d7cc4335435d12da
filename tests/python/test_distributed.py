"""Starts the programs in `ranks/` under torchrun, on loopback."""

import json
import socket

import pytest

from support import ROOT, run_python

RANKS = ROOT / "tests/python/ranks"
gpu = pytest.mark.gpu


def torchrun(ranks, *arguments, **variables):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"-m torch.distributed.run --nproc-per-node {ranks} --master-port {port}"
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    return run_python(*launch.split(), *arguments, **loopback, **variables).stdout


@pytest.mark.parametrize(
    ("ranks", "backend", "device"),
    [
        (2, "gloo", "cpu"),
        (3, "gloo", "cpu"),
        pytest.param(1, "nccl", "cuda", marks=gpu),
    ],
)
def test_transforms_and_operators_on_dtensors(ranks, backend, device):
    checks = RANKS / "check_fields.py", RANKS / "check_batches.py"
    torchrun(ranks, "-m", "pytest", "-xq", *checks, RANK_BACKEND=backend, RANK_DEVICE=device)


def test_a_mesh_of_two_dimensions():
    checks = RANKS / "check_pencils.py"
    torchrun(4, "-m", "pytest", "-xq", checks, RANK_BACKEND="gloo", RANK_DEVICE="cpu")


@pytest.mark.parametrize(
    ("ranks", "options"),
    [pytest.param(2, ["--cpu"], id="cpu"), pytest.param(1, [], marks=gpu, id="nccl")],
)
def test_the_example_solves_its_equation(ranks, options):
    output = torchrun(ranks, ROOT / "examples/poisson.py", "--points", "30", *options)
    assert f"Each of {ranks} ranks holds up to {30 // ranks} x 30 x 30" in output
    assert float(output.split()[-1]) < 1e-5


@pytest.mark.parametrize(
    ("ranks", "options"),
    [
        pytest.param(2, "--backend gloo --device cpu", id="cpu"),
        pytest.param(2, "--backend gloo --device cuda", marks=gpu, id="shared card"),
        pytest.param(1, "--backend nccl --device cuda", marks=gpu, id="nccl"),
        pytest.param(1, "--backend nccl --device cuda --registered-pool", marks=gpu, id="pool"),
    ],
)
def test_ddp_and_fsdp_have_the_losses_of_the_native_allocator(ranks, options):
    program = RANKS / "train.py", *options.split()
    native = json.loads(torchrun(ranks, *program))
    paged = json.loads(torchrun(ranks, *program, KEEL_ALLOCATOR="paged", KEEL_ALLOC_CONF="cpu:1"))
    assert (native.pop("has_keel"), paged.pop("has_keel")) == (False, True)
    assert paged == native
    for losses in paged.values():
        assert losses[-1] < losses[0] / 2
