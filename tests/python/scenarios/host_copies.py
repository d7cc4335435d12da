"""Pinned memory and copies to and from the host, as under the native allocator."""

import ctypes

import torch

from scenarios.registry import scenario
from scenarios.tools import MIB, holds, keep_busy

CUDA_ERROR_NOT_INITIALIZED = 3


def pinned(size, value):
    return torch.empty(size, dtype=torch.uint8, pin_memory=True).fill_(value)


@scenario(native=True)
def neither_the_import_nor_is_pinned_starts_the_driver():
    assert not torch.ones(4).is_pinned()
    count = ctypes.c_int()
    result = ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(count))
    assert result == CUDA_ERROR_NOT_INITIALIZED


@scenario(native=True, alone=True)
def only_a_blocking_copy_waits_for_its_stream():
    source, stream = pinned(4 * MIB, 1), torch.cuda.current_stream()
    source.cuda(non_blocking=True).to("cpu", non_blocking=True)
    torch.cuda.synchronize()
    source.fill_(7)

    keep_busy(stream)
    on_device = source.cuda(non_blocking=True)
    queued = on_device.to("cpu", non_blocking=True)
    assert not stream.query()
    blocking = on_device.cpu()
    assert stream.query()
    assert (queued.is_pinned(), blocking.is_pinned()) == (True, False)
    assert holds(queued, 7)
    assert holds(blocking, 7)


@scenario(native=True)
def a_pinned_buffer_is_reused_as_soon_as_no_copy_needs_it():
    for size in (4, 4 * MIB):
        address = pinned(size, 1).data_ptr()
        buffer = pinned(size, 2)
        assert buffer.data_ptr() == address
        assert holds(buffer.cuda(), 2)
        del buffer
        assert pinned(size, 3).data_ptr() == address


@scenario(native=True)
def memory_that_the_program_registered_is_copied_and_left_to_it():
    pinned(MIB, 0)
    own, runtime = torch.full((4 * MIB,), 6, dtype=torch.uint8), torch.cuda.cudart()
    torch.cuda.check_error(runtime.cudaHostRegister(own.data_ptr(), len(own), 0))
    assert own.is_pinned()
    assert own.pin_memory().data_ptr() == own.data_ptr()
    own.copy_(own.cuda(non_blocking=True) + 1, non_blocking=True)
    torch.cuda.synchronize()
    torch._C._host_emptyCache()
    assert torch.cuda.host_memory_stats()["allocated_bytes.current"] == 0
    torch.cuda.check_error(runtime.cudaHostUnregister(own.data_ptr()))
    assert not own.is_pinned()
    assert holds(own, 7)


@scenario(native=True)
def pinned_buffers_outlast_changes_of_the_pinned_settings():
    buffers = []
    for value, settings in enumerate(
        [
            "pinned_use_cuda_host_register:True,pinned_num_register_threads:4",
            "pinned_use_cuda_host_register:False",
            "pinned_use_background_threads:True",
        ]
    ):
        torch._C._accelerator_setAllocatorSettings(settings)
        buffers.append(pinned(8 * MIB, value))
        assert [buffer.is_pinned() for buffer in buffers] == [True] * len(buffers)
    assert all(holds(buffer.cuda(), value) for value, buffer in enumerate(buffers))
    buffers.clear()
    torch._C._host_emptyCache()
    assert torch.cuda.host_memory_stats()["allocated_bytes.current"] == 0


@scenario(native=True)
def graphs_that_share_a_pool_do_not_share_the_pinned_buffers_that_they_copy():
    pool, graphs, results = torch.cuda.graph_pool_handle(), [], []
    for values in ((1, 2), (3, 4)):
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[-1], pool=pool, capture_error_mode="thread_local"):
            results += [pinned(4096, value).cuda(non_blocking=True) for value in values]
    pinned(4096, 9)
    for graph in graphs:
        graph.replay()
    assert list(map(holds, results, (1, 2, 3, 4))) == [True] * 4
