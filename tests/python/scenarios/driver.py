"""CUDA's driver, as another library in the process uses it."""

import contextlib
import ctypes
import functools

import torch

NON_BLOCKING = 1
RELAXED = 2


@functools.cache
def _library():
    return ctypes.CDLL("libcuda.so.1")


def status_of(name, *arguments):
    return getattr(_library(), name)(*arguments)


def call(name, *arguments):
    status = status_of(name, *arguments)
    assert status == 0, f"{name} gave error {status}"


def make(name, *arguments):
    """For the calls whose first argument is the handle that they give."""
    handle = ctypes.c_void_p()
    call(name, ctypes.byref(handle), *arguments)
    return handle


def handle_of(stream):
    return ctypes.c_void_p(stream.cuda_stream)


def foreign_stream():
    return torch.cuda.ExternalStream(make("cuStreamCreate", NON_BLOCKING).value)


@contextlib.contextmanager
def foreign_capture(stream):
    """Gives a function that launches the graph, once the block has ended."""
    graph, instance = ctypes.c_void_p(), ctypes.c_void_p()
    call("cuStreamBeginCapture_v2", handle_of(stream), RELAXED)
    yield lambda: call("cuGraphLaunch", instance, handle_of(stream))
    call("cuStreamEndCapture", handle_of(stream), ctypes.byref(graph))
    call("cuGraphInstantiateWithFlags", ctypes.byref(instance), graph, ctypes.c_uint64(0))


def is_cuda_malloc_memory(tensor):
    handle = ctypes.create_string_buffer(64)
    return status_of("cuIpcGetMemHandle", handle, ctypes.c_uint64(tensor.data_ptr())) == 0
