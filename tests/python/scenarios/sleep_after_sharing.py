"""Tags whose tensors have been sent to other processes."""

import os
import time

import pytest

from scenarios.peer import spawn_peer
from scenarios.registry import scenario
from scenarios.sharing import (
    SIZES,
    add_to_kept,
    keep,
    keep_pickled,
    kept_hold,
    let_go,
    peer_in_a_container,
    peer_without_keel,
    pickled,
)
from scenarios.tools import MIB, filled, free_on_gpu, holds
from torch_keel import memory


def fork_a_worker():
    """It outlives this process, as a DataLoader's may. The runner ends it."""
    if os.fork() == 0:
        time.sleep(60)
        os._exit(0)


def assert_stays_awake(tag):
    with pytest.raises(RuntimeError, match="exported to another process"):
        memory.sleep(tag)


def sleep_and_wake(tag):
    memory.sleep(tag)
    assert memory.stats()["tags"][tag]["state"] == "saved"
    memory.wake(tag)


def check_sleep_between_updates(peer, stale_handle_error):
    with memory.tag("weights"):
        weights = [filled(size, 0) for size in SIZES]
    stale = None
    for step in range(1, 4):
        handles = pickled(*weights)
        assert_stays_awake("weights")
        if stale:
            assert stale_handle_error in peer(keep_pickled, stale)
        assert peer(keep_pickled, handles) is None
        peer(add_to_kept, 1)
        assert_stays_awake("weights")
        peer(let_go)
        sleep_and_wake("weights")
        assert all(holds(tensor, step) for tensor in weights)
        stale = handles


@scenario(timeout=60)
def weights_sleep_between_updates_by_another_process():
    with spawn_peer() as peer:
        check_sleep_between_updates(peer, "put to sleep since it was shared")


@scenario(timeout=60)
def weights_sleep_between_updates_by_a_process_without_keel():
    with peer_without_keel() as peer:
        check_sleep_between_updates(peer, "pidfd_getfd")


@scenario(timeout=60)
def weights_sleep_between_updates_by_a_process_without_the_variables():
    with peer_in_a_container() as peer:
        check_sleep_between_updates(peer, "put to sleep since it was shared")


@scenario(timeout=60)
def weights_stay_awake_for_each_process_that_opened_one_pickle():
    with memory.tag("weights"):
        weights = filled(40 * MIB, 1)
    with peer_in_a_container() as first, peer_in_a_container() as second:
        handles = pickled(weights)
        assert first(keep_pickled, handles) is second(keep_pickled, handles) is None
        first(let_go)
        assert_stays_awake("weights")
        second(let_go)
        sleep_and_wake("weights")


@scenario(timeout=60)
def weights_sleep_after_their_consumer_was_killed():
    check_sleep_after_a_kill(spawn_peer)


@scenario(timeout=60)
def weights_sleep_after_a_consumer_without_the_variables_was_killed():
    check_sleep_after_a_kill(peer_in_a_container)


def check_sleep_after_a_kill(spawn):
    with memory.tag("weights"):
        weights = [filled(size, 0) for size in SIZES]
    with spawn() as peer:
        peer(keep, *weights)
        peer(add_to_kept, 1)
        peer(fork_a_worker)
        assert_stays_awake("weights")
        peer.kill()
    sleep_and_wake("weights")
    assert all(holds(tensor, 1) for tensor in weights)


@scenario(alone=True, timeout=60)
def shared_memory_returns_to_the_driver_beside_a_forked_worker():
    with spawn_peer() as peer:
        with memory.tag("weights"):
            weights = filled(1024 * MIB, 1)
        peer(keep, weights)
        assert peer(kept_hold, [1])
        fork_a_worker()
        peer(let_go)
        before = free_on_gpu()
        memory.sleep("weights", keep=False)
        assert free_on_gpu() - before > 1000 * MIB
