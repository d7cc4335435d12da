"""Green contexts, contexts of other libraries', and threads that have none."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import torch

import torch_keel
from scenarios import driver
from scenarios.graphs import capture_doubling, replays_doubling
from scenarios.registry import scenario
from scenarios.tools import MIB, block, filled, holds, keep_busy, load_kernels


@contextlib.contextmanager
def green_context():
    load_kernels()
    context = torch.cuda.green_contexts.GreenContext.create(32, 0)
    context.set_context()
    load_kernels()
    yield
    torch.cuda.synchronize()
    context.pop_context()


@contextlib.contextmanager
def another_librarys_context():
    """As PyCUDA makes one."""
    load_kernels()
    driver.make("cuCtxCreate_v2", 0, 0)
    load_kernels()
    yield
    torch.cuda.synchronize()
    driver.make("cuCtxPopCurrent_v2")


def transforms_follow_queued_work():
    for length in (1024, 1009):  # One for each engine.
        first, later = torch.randn(2, 8, length).unbind()
        data, arriving = first.cuda(), later.cuda()
        torch_keel.fft.rfft(data)
        keep_busy(torch.cuda.current_stream())
        spectrum = torch_keel.fft.rfft(data.copy_(arriving)).cpu()
        torch.testing.assert_close(spectrum, torch.fft.rfft(later), rtol=0, atol=1e-3)


def a_pinned_batch_and_a_temporary_outlast_their_copies():
    side = torch.cuda.Stream()
    from_host, from_device, temporary = block(4 * MIB), block(64 * MIB), filled(64 * MIB, 1)
    batch = torch.ones(4 * MIB, dtype=torch.uint8).pin_memory()
    torch.cuda.synchronize()
    keep_busy(torch.cuda.current_stream())
    from_host.copy_(batch, non_blocking=True)
    from_device.copy_(temporary)
    del batch, temporary
    torch.full((4 * MIB,), 9, dtype=torch.uint8).pin_memory()
    with torch.cuda.stream(side):
        filled(64 * MIB, 9)
    assert holds(from_host, 1)
    assert holds(from_device, 1)


@scenario(alone=True)
def work_in_a_green_context_is_done_in_its_order():
    with green_context():
        transforms_follow_queued_work()
        a_pinned_batch_and_a_temporary_outlast_their_copies()
    transforms_follow_queued_work()


@scenario(alone=True)
def work_in_another_librarys_context_is_done_in_its_order():
    torch.cuda.Stream()  # PyTorch's pool is then of the primary context.
    with another_librarys_context():
        transforms_follow_queued_work()


@scenario(alone=True)
def a_recorded_block_and_a_callback_wait_for_a_green_contexts_stream():
    side = torch.cuda.Stream()
    with green_context():
        with torch.cuda.stream(side):
            source = filled(64 * MIB, 1)
        copy = block(64 * MIB)
        torch.cuda.synchronize()
        keep_busy(torch.cuda.current_stream())
        copy.copy_(source)
        source.record_stream(torch.cuda.current_stream())
        del source
        copied = torch.cuda.current_stream().record_event()
        finished = torch_keel.events.after(copied.query)
        with torch.cuda.stream(side):
            filled(64 * MIB, 9)
        assert finished.result(timeout=30)
        assert holds(copy, 1)


@scenario
def a_graph_is_captured_while_a_green_context_is_current():
    data = block(64 * MIB)
    with green_context():
        graph, result = capture_doubling(data)
        assert replays_doubling(graph, data, result, 3)


@scenario(every_strategy=True)
def a_threads_first_allocation_gives_it_a_context():
    def context_after_allocating():
        block(MIB)
        return driver.make("cuCtxGetCurrent").value

    primary = context_after_allocating()
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(context_after_allocating).result() == primary is not None
