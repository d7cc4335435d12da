"""What the topics share."""

import ctypes
import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import torch_keel
from support import BACKENDS

MIB = 2**20
GIB = 2**30
NO_POOL = (0, 0)


def block(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def filled(size, value):
    return block(size).fill_(value)


def holds(tensor, value):
    return tensor.min().item() == tensor.max().item() == value


def min_reserved(blocks=1):
    """What the strategy takes from the driver for a few blocks of 512 bytes."""
    strategy = torch_keel.status()["allocator"]
    return {"paged": 2 * MIB, "unpooled": 512 * blocks, "guard": 2 * MIB * blocks}.get(
        strategy, 4096 * blocks
    )


def stat(key):
    return torch.cuda.memory_stats()[key]


def free_on_gpu():
    return torch.cuda.mem_get_info()[0]


def limit_to(size):
    # Half a byte more, so that rounding down gives `size`.
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((size + 0.5) / total)


def keep_busy(stream):
    """For about half a second. A kernel's first launch would wait for it, so use each before."""
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**9)


def load_kernels():
    """Those of `keep_busy`, `filled` and `holds`, since loading one would hide a race."""
    torch.cuda._sleep(1)
    assert holds(filled(MIB, 1), 1)


def scribble():
    """Overwrites whatever memory is wrongly thought to be free, and returns what holds it."""
    sizes = [512, 4096, MIB, 3 * MIB, 24 * MIB, 64 * MIB] * 4
    return [filled(size, 0xEE) for size in sizes]


def move_pages():
    """Makes a tensor out of the holes between others. Returns those that are left alive."""
    pairs = [(block(16 * MIB), block(16 * MIB)) for _ in range(8)]
    kept = [pair[0] for pair in pairs]
    del pairs
    return [*kept, block(96 * MIB)]


def fail_a_capture(work):
    def fail():
        with torch.cuda.graph(torch.cuda.CUDAGraph()):
            work()
            torch.cuda.current_stream().synchronize()

    # PyTorch does not restore the current stream when a capture fails.
    with (
        torch.cuda.stream(torch.cuda.current_stream()),
        pytest.raises(RuntimeError, match="captur"),
    ):
        fail()
    gc.collect()


def replay_beside_a_reader(graph):
    """For three seconds, while another thread keeps waiting for the stream."""
    scalar, stop = torch.ones((), device="cuda"), threading.Event()

    def read():
        while not stop.is_set():
            scalar.item()

    with ThreadPoolExecutor(1) as reader:
        reading, deadline = reader.submit(read), time.monotonic() + 3
        try:
            while time.monotonic() < deadline:
                graph.replay()
        finally:
            stop.set()
        reading.result()


def place_of(address):
    """The segment and the block of a snapshot that start at `address`."""
    (place,) = [
        (segment, entry)
        for segment in torch.cuda.memory_snapshot()
        for entry in segment["blocks"]
        if entry["address"] == address
    ]
    return place


def pool_of(tensor):
    return place_of(tensor.data_ptr())[0]["segment_pool_id"]


def reserved_by(pool_id):
    return sum(segment["total_size"] for segment in torch.cuda.memory_snapshot(pool_id))


def record_history(**options):
    # Naming C++ frames takes seconds.
    torch.cuda.memory._record_memory_history(stacks="python", **options)


def history(*actions):
    """The entries with these actions, or all of them."""
    entries = torch.cuda.memory._snapshot()["device_traces"][0]
    return [entry for entry in entries if not actions or entry["action"] in actions]


def use_only_cufft():
    """For the rest of the process, as on a GPU that Keel's kernels do not support."""
    ctypes.CDLL(str(BACKENDS)).disable_kernels(True)
