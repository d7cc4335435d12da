"""Finds the GPU time of each call of a transform, with PyTorch's profiler.

Kernels are counted by the operator that launched them and not by their names, so that both sides
count the same work: stock PyTorch's copies and scaling do, and Keel's kernel for `bmm` does not.
The probe loads a copy of this file, which must not import Keel.
"""

import _thread
import bisect
import contextlib
import os
import re
import resource
import signal
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch._C import _autograd

TRANSFORM = re.compile(r"aten::(_fft_|fft_(?!r?fftfreq)|i?stft$)|keel::(?!_mix_modes|_roll)")
BACKWARD_SCOPE = torch._C._profiler.RecordScope.BACKWARD_FUNCTION.value

# The profiler keeps every event and cannot say how many it has. Allocations on the GPU track their
# number, and the growth of the process catches a script that works on the CPU.
MAX_ALLOCATIONS = 20_000
MAX_GROWTH_BYTES = 4 * 2**30
POLL_SECONDS = 0.1

Call = dict[str, Any]


def transform_calls(events: Iterable[Any]) -> list[Call]:
    """The outermost transforms that ran kernels, in order, from the profiler's Kineto events."""
    operators = []
    kernel_ns: dict[int, int] = defaultdict(int)  # By the innermost operator's correlation ID.
    for event in events:
        if event.device_type() != _autograd.DeviceType.CPU:
            if not event.is_user_annotation():
                kernel_ns[event.linked_correlation_id()] += event.duration_ns()
        # Calls of CUDA's API are CPU events too, and their IDs collide with those of operators.
        elif "::" in event.name() or event.sequence_nr() >= 0:
            operators.append(event)
    operators.sort(key=lambda event: (event.start_ns(), -event.end_ns()))

    calls: list[Call] = []
    # By thread: when the present transform or its autograd node ends, and where its time goes.
    running: dict[int, tuple[int, Call, str]] = {}
    # By thread: each operator's autograd sequence number, and the transform that it was part of.
    # An operator shows the number of the next node, so a node is the last such operator's.
    numbers: dict[int, list[int]] = defaultdict(list)
    owners: dict[int, list[Call | None]] = defaultdict(list)
    for event in operators:
        thread, number = event.start_thread_id(), event.sequence_nr()
        if thread in running and event.start_ns() >= running[thread][0]:
            del running[thread]
        if thread not in running:
            if TRANSFORM.match(event.name()):
                calls.append({"name": event.name(), "forward_ns": 0, "backward_ns": 0})
                running[thread] = event.end_ns(), calls[-1], "forward_ns"
            elif event.scope() == BACKWARD_SCOPE:
                found = bisect.bisect_right(numbers[event.fwd_thread_id()], number)
                if found and (owner := owners[event.fwd_thread_id()][found - 1]):
                    running[thread] = event.end_ns(), owner, "backward_ns"
        call = None
        if thread in running:
            _, call, direction = running[thread]
            call[direction] += kernel_ns.pop(event.correlation_id(), 0)
        if number >= 0 and event.fwd_thread_id() == 0:
            numbers[thread].append(number)
            owners[thread].append(call)
    return [call for call in calls if call["forward_ns"]]


def _peak_resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


class TransformProfile:
    """Profiles the main thread and its backward passes, until the end or until a limit.

    It never starts again after a limit, since a range that is open across a restart would be
    closed in the events that the restart has freed.
    """

    def __init__(self, devices: Callable[[], list[int]]) -> None:
        self._devices = devices
        self._result: dict[str, Any] | None = None
        self._stopping = threading.Event()
        self._profiler = torch.autograd.profiler.profile(use_device="cuda", use_kineto=True)
        self._profiler.__enter__()
        self._max_resident_bytes = _peak_resident_bytes() + MAX_GROWTH_BYTES
        # A DataLoader's forked workers would go on recording, with nothing to stop them.
        os.register_at_fork(after_in_child=lambda: _autograd._enable_record_function(False))
        # A handler is how another thread gets the main thread to run something.
        signal.signal(signal.SIGRTMAX, self._stop_if_safe)
        threading.Thread(target=self._watch_limits, daemon=True).start()

    def _is_full(self) -> bool:
        stats = map(torch.cuda.memory_stats_as_nested_dict, self._devices())
        with contextlib.suppress(RuntimeError):  # A pluggable allocator has no statistics.
            if sum(one["allocation"]["all"]["allocated"] for one in stats) > MAX_ALLOCATIONS:
                return True
        return _peak_resident_bytes() > self._max_resident_bytes

    def _watch_limits(self) -> None:
        while not self._stopping.wait(POLL_SECONDS):
            if self._is_full():
                _thread.interrupt_main(signal.SIGRTMAX)

    def _stop_if_safe(self, *_: object) -> None:
        # Stopping waits for the GPU, which a capture forbids. And the autograd engine would put
        # the stopped profiler back when it restores the thread's state.
        capturing = self._devices() and torch.cuda.is_current_stream_capturing()
        if not capturing and torch._C._current_graph_task_id() == -1:
            self._stop(complete=False)

    def _stop(self, complete: bool) -> None:
        if self._stopping.is_set():
            return
        self._stopping.set()
        if not _autograd._profiler_enabled():  # The script ran a profiler of its own.
            return
        for device in self._devices():
            torch.cuda.synchronize(device)
        self._profiler.__exit__(None, None, None)
        results, self._profiler.kineto_results = self._profiler.kineto_results, None
        assert results is not None
        self._result = {"complete": complete, "calls": transform_calls(results.events())}

    def finish(self) -> dict[str, Any] | None:
        """The `calls`, and whether they are `complete`. None if the profile was lost."""
        self._stop(complete=True)
        return self._result
