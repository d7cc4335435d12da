"""What the tests of generated kernels share."""

import contextlib
import ctypes
import os
import re
from pathlib import Path

import torch
from torch import fft

from support import ROOT, switched_on

GENERATED = "keel._generated_fft.default"


def make(device, *shapes):
    """A shape that ends in `complex` is that of a complex tensor."""
    return [
        torch.randn(shape[:-1], dtype=torch.complex64, device=device)
        if shape[-1] is complex
        else torch.randn(shape, device=device)
        for shape in shapes
    ]


def kernels(backend):
    return [n for graph in backend.graphs for n in graph.nodes if str(n.target) == GENERATED]


def described(kernel, label):
    """The numbers after that label in its description."""
    return [int(word) for word in re.search(rf"{label}:([ \d]*)", kernel.args[1])[1].split()]


def assert_is_only_kernels(backend, count):
    """Not even a real operator is left."""
    nodes = [node for graph in backend.graphs for node in graph.nodes]
    operators = [n.target for n in nodes if isinstance(n.target, torch._ops.OpOverload)]
    computing = [str(each) for each in operators if not each.is_view and "sym_" not in str(each)]
    assert computing == [GENERATED] * count


def centred(transform, z):
    return fft.fftshift(transform(fft.ifftshift(z, (-2, -1)), norm="ortho"), (-2, -1))


@contextlib.contextmanager
def sources_in(folder):
    """The list is filled at the end, with the files of the generated kernels that ran."""
    sources, before = [], Path.cwd()
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    try:
        with switched_on("dump_kernels"):
            yield sources
    finally:
        os.chdir(before)
    sources += sorted(folder.glob("generated_*.cu"))


def assert_nvrtc_compiles(sources):
    nvrtc = ctypes.CDLL(f"libnvrtc.so.{torch.version.cuda.split('.')[0]}")
    options = [
        "--std=c++20",
        "-default-device",
        "-arch=sm_90",
        f"-I{ROOT}",
        "-include=ops/jit/prelude.cuh",
    ]
    words = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    for source in sources:
        program = ctypes.c_void_p()
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.read_bytes(), None, 0, None, None)
        assert nvrtc.nvrtcCompileProgram(program, len(words), words) == 0, source
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
