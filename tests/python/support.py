import contextlib
import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import torch_keel

ROOT = Path(__file__).resolve().parents[2]
BACKENDS = ROOT / "build/cmake/tests/libtest_backends.so"
FAMILIES = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
TRANSFORMS = tuple(family + suffix for suffix in ("", "2", "n") for family in FAMILIES)


@contextlib.contextmanager
def switched_on(backend, condition=True):
    """One of those in tests/support/test_backends.cpp, if the condition holds."""
    switch = getattr(ctypes.CDLL(str(BACKENDS)), backend) if condition else lambda _: None
    switch(True)
    try:
        yield
    finally:
        switch(False)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operators = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        if not operator.is_view:
            self.operators.append(str(operator))
        return operator(*arguments, **options or {})


def operators(action):
    """Those that it calls, in order and without the views."""
    with Recorder() as recorder:
        action()
    return recorder.operators


def takes_real(name):
    return name.startswith(("rfft", "ihfft"))


def random_input(name, shape, device, precision=torch.float32):
    dtype = precision if takes_real(name) else precision.to_complex()
    return torch.randn(shape, dtype=dtype, device=device)


def reference(name, data, **options):
    """torch.fft on the CPU in double precision."""
    return getattr(torch.fft, name)(exact(data.detach()).contiguous(), **options)


def exact(tensor):
    """A copy on the CPU in double precision, which needs a gradient if `tensor` does."""
    if tensor is None:
        return None
    wide = torch.complex128 if tensor.is_complex() else torch.float64
    return tensor.detach().to("cpu", wide, copy=True).requires_grad_(tensor.requires_grad)


def assert_same_with_gradients(function, definition, *tensors):
    """`definition` gets its arguments on the CPU, in double precision."""
    wide = [exact(tensor) for tensor in tensors]
    got, want = function(*tensors), definition(*wide)
    assert_close_to(got, want.detach())
    weights = torch.randn_like(got)
    gradients = [
        torch.autograd.grad(result, [t for t in given if t is not None and t.requires_grad], w)
        for result, given, w in ((got, tensors, weights), (want, wide, exact(weights)))
    ]
    for pair in zip(*gradients, strict=True):
        assert_close_to(*pair)


def relative_error(got, want):
    assert got.shape == want.shape
    assert got.is_complex() == want.is_complex()
    difference = got.detach().cpu().to(want.dtype) - want
    return float(difference.norm() / want.norm().clamp_min(1e-30))


def assert_close_to(got, want):
    """For results that may be one or two values, and may have cancelled to nearly nothing."""
    tolerance = {2: 2e-3, 4: 1e-5, 8: 1e-13}[got.dtype.to_real().itemsize]
    scale = max(1, want.abs().max()) if want.numel() else 1
    torch.testing.assert_close(got.cpu().to(want.dtype), want, rtol=0, atol=tolerance * scale)


def assert_matches_reference(name, data, **options):
    got = getattr(torch_keel.fft, name)(data, **options)
    tolerance = 1e-13 if got.dtype in (torch.float64, torch.complex128) else 3e-6
    assert relative_error(got, reference(name, data, **options)) < tolerance
    return got


def kernels_launched(action):
    action()
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities, acc_events=True) as profile:
        action()
        torch.cuda.synchronize()
    return [event.name for event in profile.events() if event.device_type.name == "CUDA"]


def bytes_allocated_by(action):
    before = torch.cuda.memory_stats()["requested_bytes.all.allocated"]
    action()
    return torch.cuda.memory_stats()["requested_bytes.all.allocated"] - before


def complaints(output):
    return re.findall("^keel (?:warning|error).*", output, re.MULTILINE)


def sanitizer(tool):
    """The command that runs a program under one of compute-sanitizer's tools."""
    program = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    if program is None:
        pytest.skip("needs compute-sanitizer")
    # A driver call that fails for want of memory, or an event that is not ready, is no fault.
    # With host backtraces on, the tool keeps the program's tensors alive, under any allocator.
    options = "--error-exitcode 1 --report-api-errors no --show-backtrace device"
    return program, "--tool", tool, *options.split()


def run_python(*arguments, check=True, under=(), **variables):
    """A fresh process whose only Keel and PyTorch settings are `variables`."""
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("KEEL_", "PYTORCH_"))}
    done = subprocess.run(
        [*under, sys.executable, *map(str, arguments)],
        env=clean | variables,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done
