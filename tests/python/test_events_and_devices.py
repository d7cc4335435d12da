"""What needs no GPU, or a process of its own. The rest is in scenarios/."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from support import run_python
from torch_keel import devices, events

ENDINGS = {
    "pending": """
events.after(lambda: print("ran", torch.cuda.current_stream().query()))
events.keep_alive(torch.ones(9, device="cuda"))
with devices.launch_context() as context:
    context.scratch.zero_()
""",
    "endless chain": """
def again():
    events.after(again)
events.after(again)
""",
    "stuck callback": """
events.after(threading.Event().wait)
events.after(lambda: print("ran"))
""",
    "forked child": """
events.after(lambda: print("ran"))
warnings.simplefilter("ignore", DeprecationWarning)
if os.fork() == 0:
    with pytest.raises(RuntimeError, match="fork"):
        events.after(print)
    atexit._run_exitfuncs()
    os._exit(0)
assert os.wait()[1] == 0
""",
}


@pytest.fixture(scope="module")
def endings():
    """Each program ends with work queued. They run side by side, since one is slow to end."""
    start = """
import atexit, os, threading, warnings, pytest, torch
from torch_keel import devices, events
torch.ones(9, device="cuda").byte().zero_()
torch.cuda._sleep(10**9)
"""

    def run(ending):
        return run_python("-c", start + ending, check=False, KEEL_ALLOCATOR="paged")

    with ThreadPoolExecutor() as threads:
        return dict(zip(ENDINGS, threads.map(run, ENDINGS.values()), strict=True))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "output"),
    [("pending", "ran True\n"), ("endless chain", ""), ("forked child", "ran\n")],
)
def test_exit_runs_pending_callbacks_once_and_is_quiet(endings, name, output):
    done = endings[name]
    assert (done.returncode, done.stdout, done.stderr) == (0, output, "")


@pytest.mark.gpu
def test_a_stuck_callback_does_not_keep_the_process_alive(endings):
    done = endings["stuck callback"]
    assert (done.returncode, done.stdout) == (0, "")
    assert "2 stream callbacks made no progress" in done.stderr


@pytest.mark.gpu
def test_both_work_under_pytorchs_own_allocator():
    def work():
        before = devices.allocated(0)
        with devices.launch_context() as context:
            assert context.scratch.device == context.device
            assert devices.allocated(0) - before == 2**20
            total = context.scratch.fill_(1).sum()
            return events.after(total.item).result(30)

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(work).result() == 2**20


@pytest.mark.gpu
def test_allocated_counts_under_cuda_malloc_async():
    program = """
import torch
from torch_keel import devices
print(devices.allocated("cuda"), torch.cuda.is_initialized())
tensor = torch.empty(2**20, dtype=torch.uint8, device="cuda")
print(devices.allocated("cuda"))
"""
    done = run_python("-c", program, PYTORCH_ALLOC_CONF="backend:cudaMallocAsync")
    assert done.stdout == f"0 False\n{2**20}\n"


def test_without_a_gpu_there_are_no_devices_and_the_errors_say_so():
    program = """
import pytest
from torch_keel import devices, events
assert (devices.count(), devices.ids()) == (0, [])
for call in (devices.memory, devices.allocated, devices.describe):
    with pytest.raises(ValueError, match="no CUDA device 0: this process sees 0"):
        call(0)
for call in (devices.bind_thread, devices.launch_context, events.done, events.keep_alive):
    with pytest.raises(RuntimeError, match="CUDA device"):
        call()
print(*events.stats().values())
"""
    assert run_python("-c", program, CUDA_VISIBLE_DEVICES="").stdout == "0 0 0 0 0\n"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: devices.describe(-1), ValueError, "no CUDA device -1"),
        (lambda: devices.memory(2**32), ValueError, f"no CUDA device {2**32}"),
        (lambda: devices.allocated("cpu"), ValueError, "cpu is not a CUDA device"),
        (lambda: devices.describe(0.5), TypeError, "integer"),
        (lambda: events.after(3), TypeError, "3 is not callable"),
        (lambda: events.after(print, 0), TypeError, "0 is not a stream"),
        (lambda: events.done(torch.Stream("cpu")), ValueError, "not a CUDA stream"),
        (lambda: events.keep_alive(torch.ones(1), torch.Stream("cpu")), TypeError, "stream=stream"),
    ],
)
def test_wrong_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
