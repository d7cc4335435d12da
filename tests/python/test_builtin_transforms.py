"""A plain call of a transform skips torch.ops, and nothing but its speed shows that."""

import sys

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from support import run_python
from torch_keel import fft
from torch_keel.fft._transforms import _builtin


@pytest.mark.parametrize(
    ("name", "lengths", "dims"),
    [
        ("fft", None, -1),
        ("irfft", 9, 0),
        ("rfft2", None, (-2, -1)),
        ("ihfft2", torch.Size([4, 8]), [0, 2]),
        ("ifftn", None, None),
        ("hfftn", [-1, 6], None),
    ],
)
@pytest.mark.parametrize("norm", [None, "ortho"])
@pytest.mark.parametrize("wrap", [torch.clone, torch.nn.Parameter])
def test_a_plain_call_gives_the_operators_result(name, lengths, dims, norm, wrap):
    data = wrap(torch.randn(3, 4, 5))
    got = _builtin(name)(data, lengths, dims, norm)
    want = getattr(torch.ops.keel, name)(data, lengths, dims, norm)
    assert type(got) is torch.Tensor
    assert torch.equal(got, want)
    assert (got.stride(), type(got.grad_fn)) == (want.stride(), type(want.grad_fn))


class Subclass(torch.Tensor):
    pass


@pytest.mark.parametrize(
    "arguments",
    [
        (None, None, [0], None),
        (torch.ones(4).as_subclass(Subclass), None, [0], None),
        (torch.ones(4, device="meta"), None, [0], None),
        (torch.ones(4).to_sparse(), None, [0], None),
        (torch.ones(4, dtype=torch.complex64).conj(), None, [0], None),
        (torch.ones(4), [4.0], [0], None),
        (torch.ones(4), [True], [0], None),
        (torch.ones(4), [2**70], [0], None),
        (torch.ones(4), None, range(1), None),
        (torch.ones(4), None, None, None),
        (torch.ones(4), None, [0], b"ortho"),
        (torch.ones(4), None, [0], "\ud800"),
        (torch.ones(4),),
    ],
)
def test_other_arguments_are_left_to_the_operator(arguments):
    assert _builtin("fft2")(*arguments) is None


class FunctionMode(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        return function(*arguments, **options or {})


class DispatchMode(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        return function(*arguments, **options or {})


@pytest.mark.parametrize(
    "context", [FunctionMode, DispatchMode, torch.profiler.profile, lambda: torch.autocast("cpu")]
)
def test_a_call_that_something_observes_is_left_to_the_operator(context):
    data, builtin = torch.ones(4), _builtin("fft")
    with context():
        assert builtin(data, None, 0, None) is None
    assert builtin(data, None, 0, None) is not None


@pytest.mark.parametrize("arguments", [(0, 0, None), (None, 3, None), (None, 0, "both")])
def test_an_error_is_the_operators(arguments):
    data = torch.ones(4)
    with pytest.raises((RuntimeError, IndexError)) as want:
        torch.ops.keel.fft(data, *arguments)
    with pytest.raises(want.type) as got:
        _builtin("fft")(data, *arguments)
    assert str(got.value) == str(want.value)


def test_a_call_keeps_no_reference():
    data, length, norm = torch.ones(4, 4), 1000, "ortho"
    lengths = [length, length]
    counts = [sys.getrefcount(each) for each in (data, length, lengths)]
    result = fft.fft2(data, lengths, norm=norm)
    assert [sys.getrefcount(each) for each in (data, length, lengths)] == counts
    ordinary = data + 1
    assert sys.getrefcount(result) == sys.getrefcount(ordinary)
    assert (data._use_count(), result._use_count()) == (1, 1)


def test_python_exits_while_a_daemon_thread_transforms():
    run_python(
        "-c",
        """
import threading, torch
from torch_keel import fft
data, started = torch.ones(8), threading.Event()
def work():
    while True:
        fft.fft(data)
        started.set()
threading.Thread(target=work, daemon=True).start()
started.wait()
""",
    )
