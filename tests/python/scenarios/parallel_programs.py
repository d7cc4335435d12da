"""What programs of several processes or GPUs count on, as far as one GPU can show it."""

import contextlib
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch.multiprocessing.reductions import rebuild_cuda_tensor, reduce_tensor

from scenarios.peer import spawn_peer
from scenarios.registry import scenario
from scenarios.tools import MIB, block, filled, free_on_gpu, holds, keep_busy, load_kernels

SPAWN = torch.multiprocessing.get_context("spawn")
COUNTERS_IN_A_FILE = 10_000
VERSIONS = 60

# The peer's tensors.
kept = []


@contextlib.contextmanager
def child_running(function, *arguments):
    """Each side gets an end of a pipe. Unlike a peer's calls, its messages wait for no GPU work."""
    ours, theirs = SPAWN.Pipe()
    child = SPAWN.Process(target=function, args=(theirs, *arguments))
    child.start()
    theirs.close()
    yield ours
    child.join()
    assert child.exitcode == 0
    torch.cuda.ipc_collect()


def allocated_after_collecting():
    torch.cuda.ipc_collect()
    return torch.cuda.memory_allocated()


def keep(*tensors):
    kept.extend(tensors)


def let_go():
    kept.clear()


def answer_with_extremes(parent):
    while (tensor := parent.recv()) is not None:
        parent.send((tensor.min().item(), tensor.max().item()))


@scenario(native=True, alone=True, timeout=60)
def sending_waits_for_no_work_and_the_receiver_still_sees_its_result():
    load_kernels()
    side = torch.cuda.Stream()
    with child_running(answer_with_extremes) as child, torch.cuda.stream(side):
        for size in (MIB, 40 * MIB):
            # A first use may wait for the GPU, in either process.
            child.send(filled(size, 1))
            assert child.recv() == (1, 1)

            tensor = filled(size, 2)
            keep_busy(side)
            child.send(tensor.fill_(3))
            assert not side.query()
            del tensor
            assert child.recv() == (3, 3)
        child.send(None)


def triple_after_each_event(parent):
    event, tensor = parent.recv()
    side = torch.cuda.Stream()
    while (slowly := parent.recv()) is not None:
        side.wait_event(event)
        if slowly:
            keep_busy(side)
        with torch.cuda.stream(side):
            tensor.mul_(3)
        event.record(side)
        parent.send("recorded")


@scenario(native=True, alone=True, timeout=60)
def an_interprocess_event_orders_work_on_a_shared_tensor_both_ways():
    load_kernels()
    tensor, side = filled(MIB, 0), torch.cuda.Stream()
    event = torch.cuda.Event(interprocess=True)
    torch.cuda.synchronize()
    with child_running(triple_after_each_event) as child, torch.cuda.stream(side):
        child.send((event, tensor))
        # The first round loads the child's kernel.
        for value, slow in enumerate(["neither", "parent", "child"], start=1):
            if slow == "parent":
                keep_busy(side)
            tensor.fill_(value)
            event.record(side)
            assert slow != "parent" or not event.query()
            child.send(slow == "child")
            assert child.recv() == "recorded"
            assert slow != "child" or not event.query()
            side.wait_event(event)
            assert holds(tensor, 3 * value), slow
        child.send(None)


def weights_of(version):
    flat = filled(20 * MIB, version)
    return {
        "first": flat[: 5 * MIB],
        "second": flat[5 * MIB :],
        "scale": torch.full((MIB,), version, dtype=torch.float16, device="cuda"),
        "step": torch.full((), version, dtype=torch.int64, device="cuda"),
    }


def publish_weights(parent, queue):
    # While no counter is in use, a cache miss lets PyTorch remove the counters' file under the
    # queue's thread, which is about to use it.
    lasting = filled(512, 255)
    parent.send(lasting)
    for version in range(VERSIONS):
        queue.put(weights_of(version))
    queue.close()
    queue.join_thread()
    assert parent.recv() == "dropped"
    del lasting
    parent.send((allocated_after_collecting(), torch.cuda.max_memory_allocated()))


@scenario(native=True, timeout=60)
def a_queue_delivers_tensors_that_their_producer_drops_and_their_memory_is_reused():
    queue = SPAWN.Queue(2)
    with child_running(publish_weights, queue) as child:
        lasting = child.recv()
        for version in range(VERSIONS):
            weights = queue.get(timeout=30)
            assert [name for name in weights if not holds(weights[name], version)] == []
        assert holds(lasting, 255)
        del weights, lasting
        child.send("dropped")
        left, peak = child.recv()
    assert left == 0
    assert peak < VERSIONS // 4 * 22 * MIB


def answer_with_doubles(parent):
    while (tensor := parent.recv()) is not None:
        parent.send(tensor * 2)
    parent.send(allocated_after_collecting())


@scenario(native=True, timeout=60)
def two_processes_stream_tensors_to_each_other_and_keep_none():
    in_flight = 20
    with child_running(answer_with_doubles) as child:
        for first in range(0, 10 * in_flight, in_flight):
            numbers = range(first, first + in_flight)
            for number in numbers:
                child.send(torch.full((3,), number, device="cuda"))
            assert [child.recv().tolist() for _ in numbers] == [[2 * n] * 3 for n in numbers]
        child.send(None)
        assert child.recv() == 0
    assert torch.cuda.memory_allocated() == 0


def descend():
    """A step on the sum of squares, which halves the parameter. Returns the gradient."""
    (parameter,) = kept
    parameter.square().sum().backward()
    with torch.no_grad():
        parameter -= parameter.grad / 4
    return parameter.grad.unique().tolist()


@scenario(native=True, timeout=60)
def processes_train_one_parameter_with_gradients_of_their_own():
    parameter = torch.nn.Parameter(torch.zeros(1000, device="cuda"))
    parameter.grad = torch.full_like(parameter, 100)
    with spawn_peer() as peer:
        peer(keep, parameter)
        parameter.detach().fill_(6)
        assert peer(descend) == [12]
        assert holds(parameter, 3)
        assert holds(parameter.grad, 100)
        peer(let_go)


def export_neighbours():
    """The distance between two tensors, and what rebuilds them and a view of the first."""
    first, second = filled(1000, 1), filled(1000, 2)
    keep(first, second)
    bind = inspect.signature(rebuild_cuda_tensor).bind
    exports = [bind(*reduce_tensor(one)[1]).arguments for one in (first, second, first[600:])]
    return second.data_ptr() - first.data_ptr(), exports


def rebuild_or_skip(fields):
    """PyTorch's allocator opens pages with a call that containers may deny."""
    try:
        return rebuild_cuda_tensor(**fields)
    except RuntimeError as error:
        text = str(error)
        if "pidfd" in text and ("not permitted" in text or "does not support" in text):
            pytest.skip(text)
        raise


def check_neighbours(expandable, **variables):
    with spawn_peer(PYTORCH_ALLOC_CONF=f"expandable_segments:{expandable}", **variables) as peer:
        distance, exports = peer(export_neighbours)
        (handle,) = {fields["storage_handle"] for fields in exports}
        assert handle[1:2] == (b"e" if expandable else b"c")

        first, second, view = map(rebuild_or_skip, exports)
        assert second.data_ptr() - first.data_ptr() == distance
        assert view.data_ptr() - first.data_ptr() == 600
        assert holds(first, 1)
        del first, view
        peer(let_go)
        assert peer(allocated_after_collecting) == 1024
        assert holds(second, 2)
        del second
        assert peer(allocated_after_collecting) == 0


@scenario(native=True, timeout=60)
def neighbours_in_a_plain_segment_have_one_handle_and_are_released_apart():
    check_neighbours(expandable=False)


@scenario(native=True, timeout=60)
def neighbours_on_a_page_have_one_handle_and_are_released_apart():
    check_neighbours(expandable=True)


@scenario(native=True, timeout=60)
def tensors_in_pytorchs_own_expandable_segments_can_be_opened():
    check_neighbours(expandable=True, KEEL_ALLOCATOR="native")


@scenario(native=True, timeout=60)
def more_shared_tensors_than_one_file_counts_leave_no_memory_and_no_file():
    def release(counters):
        for file, index in counters:
            torch.UntypedStorage._release_ipc_counter_cuda(file, index)

    tensors = [block(512) for _ in range(COUNTERS_IN_A_FILE + 10)]
    first, *others, last = [tensor.untyped_storage()._share_cuda_()[4:6] for tensor in tensors]
    files = {Path("/dev/shm", file.decode().lstrip("/")) for file, _ in (first, last)}
    release(others)
    tensors.clear()
    assert allocated_after_collecting() == 2 * 512
    assert [file.exists() for file in files] == [True, True]

    release([first, last])
    assert allocated_after_collecting() == 0
    assert not any(file.exists() for file in files)
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == 0


def expect_cuda_to_be_refused():
    for use in (lambda: block(MIB), torch.ones(4).cuda, lambda: torch.cuda.set_device(0)):
        with pytest.raises(RuntimeError, match="Cannot re-initialize CUDA in forked subprocess"):
            use()


@scenario(native=True)
def a_forked_child_is_refused_cuda_in_pytorchs_words():
    tensor = filled(MIB, 1)
    block(MIB)  # The child's request would be a hit in the cache.
    child = torch.multiprocessing.get_context("fork").Process(target=expect_cuda_to_be_refused)
    child.start()
    child.join()
    assert child.exitcode == 0
    assert holds(tensor + filled(MIB, 2), 3)


@scenario(native=True)
def threads_may_race_to_be_the_first_to_use_cuda():
    count = 8
    together = threading.Barrier(count)

    def upload(value):
        together.wait(30)
        on_host = torch.empty(4096, dtype=torch.uint8, pin_memory=value % 2 == 0)
        return on_host.fill_(value).cuda()

    assert not torch.cuda.is_initialized()
    with ThreadPoolExecutor(count) as threads:
        tensors = list(threads.map(upload, range(count)))
    assert torch.cuda.memory_allocated() == count * 4096
    assert all(holds(tensor, value) for value, tensor in enumerate(tensors))


@scenario(native=True)
def the_statistics_of_an_unused_gpu_are_zero_and_take_no_context():
    torch.cuda.init()
    devices = range(torch.cuda.device_count())
    for device in devices:
        torch.cuda.reset_peak_memory_stats(device)
        assert torch.cuda.memory_stats(device)["reserved_bytes.all.peak"] == 0
    torch.cuda.empty_cache()
    assert torch.cuda.memory_snapshot() == []
    assert not any(map(torch._C._cuda_hasPrimaryContext, devices))

    tensor = filled(512, 1)
    assert list(map(torch.cuda.memory_allocated, devices)) == [len(tensor)] + [0] * len(devices[1:])
    assert list(filter(torch._C._cuda_hasPrimaryContext, devices)) == [0]


@scenario(native=True, alone=True)
def a_leak_shows_both_in_the_statistics_and_in_the_drivers_free_memory():
    block(32 * MIB)
    torch.cuda.empty_cache()
    free, leaked = free_on_gpu(), []
    for size in (32 * MIB, 64 * MIB, 96 * MIB):
        leaked.append(block(32 * MIB))
        block(128 * MIB)
        torch.cuda.empty_cache()
        assert torch.cuda.memory_allocated() == size
        assert free - free_on_gpu() == pytest.approx(size, abs=8 * MIB)
    leaked.clear()
    torch.cuda.empty_cache()
    assert free_on_gpu() == pytest.approx(free, abs=8 * MIB)


@scenario(native=True, alone=True)
def a_copy_within_a_gpu_is_queued_on_the_current_stream():
    load_kernels()
    source, side = filled(MIB, 1), torch.cuda.Stream()
    copy = source.clone()
    torch.cuda.synchronize()
    keep_busy(side)
    with torch.cuda.stream(side):
        copy.copy_(source.fill_(2))
    assert not side.query()
    torch.cuda.synchronize()
    assert holds(copy, 2)
