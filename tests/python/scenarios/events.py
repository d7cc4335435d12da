"""torch_keel.events."""

import asyncio
import os
import threading
import time
import weakref
from pathlib import Path

import pytest
import torch

from scenarios.registry import scenario
from scenarios.tools import MIB, block, filled, holds, keep_busy, limit_to
from torch_keel import events


def thread_names():
    return {path.read_text().strip() for path in Path("/proc/self/task").glob("*/comm")}


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@scenario(alone=True)
def callbacks_follow_their_own_streams_in_order():
    slow, quick, order = torch.cuda.Stream(), torch.cuda.Stream(), []
    keep_busy(slow)
    late = [events.after(lambda index=index: order.append(index), slow) for index in range(5)]
    assert late[2].cancel()
    assert events.after(lambda: "first", quick).result(10) == "first"
    assert not order
    assert events.stats()["queued"] == 5
    assert events.after(slow.query, slow).result(10)
    assert order == [0, 1, 3, 4]


@scenario
def a_callback_may_use_cuda_and_keel_and_its_failure_reaches_the_future():
    def nested():
        torch.cuda.empty_cache()
        tensor = filled(MIB, 4)
        return events.after(lambda: holds(tensor, 4))

    failed, exited = events.after(lambda: 1 / 0), events.after(exit_the_thread)
    assert events.after(nested).result(20).result(20)
    assert isinstance(failed.exception(), ZeroDivisionError)
    assert isinstance(exited.exception(), SystemExit)


def exit_the_thread():
    raise SystemExit


@scenario(alone=True)
def a_cuda_error_reaches_the_future():
    wrong = torch.zeros((), device="cuda")
    torch._assert_async(wrong + 1)
    keep_busy(torch.cuda.current_stream())
    torch._assert_async(wrong)
    with pytest.raises(RuntimeError, match="CUDA error: device-side assert"):
        events.after(pytest.fail).result(20)
    os._exit(0)  # The runner would wait for the lost GPU.


@scenario(alone=True)
def kept_tensors_go_with_their_work_whatever_a_callback_does():
    gate, dropped, side = threading.Event(), threading.Event(), torch.cuda.Stream()
    idle = block(MIB)
    torch.cuda.synchronize()
    events.keep_alive(idle)
    del idle
    assert torch.cuda.memory_allocated() == 0

    blocked = events.after(gate.wait)
    tensor = block(MIB)
    weakref.finalize(tensor, dropped.set)
    keep_busy(side)
    events.keep_alive(tensor, bytearray(8), stream=side)
    del tensor
    assert torch.cuda.memory_allocated() == MIB
    assert dropped.wait(20)
    assert side.query()
    assert not blocked.done()
    gate.set()


@scenario(alone=True)
def kept_tensors_are_given_up_before_memory_runs_out():
    limit_to(512 * MIB)
    side = torch.cuda.Stream()
    for _ in range(2):
        tensor = block(400 * MIB)
        keep_busy(side)
        events.keep_alive(tensor, stream=side)
        del tensor
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == 0


@scenario(alone=True)
def awaiting_a_stream_blocks_no_other_task():
    side = torch.cuda.Stream()

    async def count_ticks_until_done():
        keep_busy(side)
        with torch.cuda.stream(side):
            waiting = asyncio.create_task(events.done())
        abandoned = asyncio.create_task(events.done(side))
        ticks = 0
        while not waiting.done():
            await asyncio.sleep(0.001)
            abandoned.cancel()
            ticks += 1
        return ticks

    assert asyncio.run(count_ticks_until_done()) > 10
    assert side.query()
    asyncio.run(events.done(torch.Stream("cuda")))


@scenario
def a_capturing_stream_is_refused_and_its_capture_goes_on():
    data, graph = filled(MIB, 1), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in (lambda: events.after(print), lambda: events.keep_alive(data), events.done):
            with pytest.raises(ValueError, match="capturing"):
                call()
        result = data + 1
    graph.replay()
    assert holds(result, 2)
    assert set(events.stats().values()) == {0}


@scenario(every_strategy=True, timeout=60)
def callbacks_and_releases_never_deadlock_with_empty_cache():
    def work():
        block(4 * MIB)
        torch.cuda.empty_cache()

    futures = []
    for index in range(60):
        tensor = filled(4 * MIB, index)
        weakref.finalize(tensor, torch.cuda.empty_cache if index == 30 else int)
        events.keep_alive(tensor)
        futures.append(events.after(work))
        del tensor
        (torch.cuda, torch.accelerator)[index % 2].empty_cache()
    assert [future.result(50) for future in futures] == [None] * 60


@scenario(alone=True)
def there_is_no_thread_until_needed_and_no_work_when_idle():
    def keels_cpu_ticks():
        tasks = [(task / "stat").read_text() for task in Path("/proc/self/task").iterdir()]
        return sum(sum(map(int, task.split()[13:15])) for task in tasks if "(keel-" in task)

    filled(MIB, 1)
    assert not any(name.startswith("keel") for name in thread_names())
    events.after(int).result(10)
    assert "keel-callback" in thread_names()
    before = keels_cpu_ticks()
    time.sleep(0.5)
    assert keels_cpu_ticks() - before <= 1


@scenario(timeout=120)
def a_million_callbacks_leave_memory_and_events_flat():
    stream = torch.cuda.Stream()

    def run(rounds):
        for _ in range(rounds):
            futures = [events.after(int, stream) for _ in range(1000)]
            futures[-1].result(60)
        return resident_bytes()

    settled = run(50)
    assert run(950) - settled < 8 * MIB
    stats = events.stats()
    assert stats["queued"] == 0
    assert stats["free"] == stats["created"] <= 1000
