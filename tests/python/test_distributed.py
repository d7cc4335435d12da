"""Starts the programs in `ranks/` under torchrun, on loopback. NCCL's ranks share one GPU."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import ROOT, run_python

RANKS = ROOT / "tests/python/ranks"
TRANSFORM_CHECKS = RANKS / "check_fields.py", RANKS / "check_batches.py"
PYTEST = "-m", "pytest", "-xq"
ON_ONE_GPU = RANKS / "as_own_host.py"
# The checks also gather Python objects, which is slow over NCCL while ranks take turns on a GPU.
OVER_NCCL = {"RANK_BACKEND": "cpu:gloo,cuda:nccl", "RANK_DEVICE": "cuda"}
gpu = pytest.mark.gpu


def torchrun(ranks, *arguments, **variables):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = f"-m torch.distributed.run --nproc-per-node {ranks} --master-port {port}"
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    return run_python(*launch.split(), *arguments, **loopback, **variables).stdout


def at_once(launch, **settings):
    """The outputs of `launch` under each named set of variables. It reports every failure."""
    with ThreadPoolExecutor(len(settings)) as threads:
        runs = {name: threads.submit(launch, **variables) for name, variables in settings.items()}
    if failures := [f"{name}: {run.exception()}" for name, run in runs.items() if run.exception()]:
        pytest.fail("\n".join(failures), pytrace=False)
    return [run.result() for run in runs.values()]


def check_on_two_nccl_ranks(*checks):
    def launch(**variables):
        return torchrun(2, ON_ONE_GPU, *PYTEST, *checks, **OVER_NCCL, **variables)

    at_once(launch, native={"KEEL_ALLOCATOR": "native"}, paged={"KEEL_ALLOCATOR": "paged"})


@pytest.mark.parametrize("ranks", [2, 3])
def test_transforms_and_operators_on_dtensors(ranks):
    torchrun(ranks, *PYTEST, *TRANSFORM_CHECKS, RANK_BACKEND="gloo", RANK_DEVICE="cpu")


@gpu
def test_transforms_and_operators_on_dtensors_over_nccl():
    check_on_two_nccl_ranks(*TRANSFORM_CHECKS)


@gpu
def test_captured_collectives_and_registered_pools_work_over_nccl():
    check_on_two_nccl_ranks(RANKS / "check_collectives.py")


def test_a_mesh_of_two_dimensions():
    torchrun(4, *PYTEST, RANKS / "check_pencils.py", RANK_BACKEND="gloo", RANK_DEVICE="cpu")


@pytest.mark.parametrize(
    ("launcher", "options"),
    [pytest.param([], ["--cpu"], id="cpu"), pytest.param([ON_ONE_GPU], [], marks=gpu, id="nccl")],
)
def test_the_example_solves_its_equation(launcher, options):
    output = torchrun(2, *launcher, ROOT / "examples/poisson.py", "--points", "30", *options)
    assert "Each of 2 ranks holds up to 15 x 30 x 30" in output
    assert float(output.split()[-1]) < 1e-5


@pytest.mark.parametrize(
    ("launcher", "options"),
    [
        pytest.param([], "--backend gloo --device cpu", id="cpu"),
        pytest.param([], "--backend gloo --device cuda", marks=gpu, id="gloo on a GPU"),
        pytest.param(
            [ON_ONE_GPU], "--backend nccl --device cuda --registered-pool", marks=gpu, id="nccl"
        ),
    ],
)
def test_ddp_and_fsdp_have_the_losses_of_the_native_allocator(launcher, options):
    def launch(**variables):
        return json.loads(torchrun(2, *launcher, RANKS / "train.py", *options.split(), **variables))

    keel = {"KEEL_ALLOCATOR": "paged", "KEEL_ALLOC_CONF": "cpu:1"}
    native, paged = at_once(launch, native={}, paged=keel)
    assert (native.pop("has_keel"), paged.pop("has_keel")) == (False, True)
    assert paged == native
    for losses in paged.values():
        assert losses[-1] < losses[0] / 2
