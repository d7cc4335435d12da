"""The Python view of a thread's launch context."""

import contextlib
import threading
import weakref
from types import TracebackType

import torch

from torch_keel._library import api


class _ContextRef:
    """A reference to the library's context. A tensor over the scratch memory keeps it alive."""

    def __init__(self) -> None:
        self._handle, self.device, self.stream = api.launch_context_acquire()
        weakref.finalize(self, api.launch_context_release, self._handle).atexit = False

    def scratch(self) -> torch.Tensor:
        pointer, size = api.launch_context_scratch(self._handle)
        self.__cuda_array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (pointer, False),
            "version": 2,
        }
        # A tensor made in inference mode could not be written outside it.
        with torch.inference_mode(False):
            return torch.as_tensor(self, device=torch.device("cuda", self.device))


class LaunchContext:
    """A thread's device, its own stream, and scratch memory. See :func:`launch_context`.

    ``with`` makes the device and the stream current. Like ``torch.cuda.stream``, it does not order
    the stream after any other, so use ``wait_stream`` and ``record_stream`` for tensors from
    elsewhere.

    Example:
        >>> # Needs a GPU.
        >>> with devices.launch_context() as context:
        ...     torch.cuda.current_stream().cuda_stream == context.stream.cuda_stream
        True
        >>> context.scratch.shape, context.scratch.dtype
        (torch.Size([1048576]), torch.uint8)
    """

    def __init__(self) -> None:
        ref = _ContextRef()
        self._ref: _ContextRef | None = ref
        self._scratch: torch.Tensor | None = None
        self._device = torch.device("cuda", ref.device)
        self._stream = torch.cuda.ExternalStream(ref.stream, self._device)

    def __repr__(self) -> str:
        return f"<Keel launch context on {self._device}, stream {self._stream.cuda_stream:#x}>"

    @property
    def device(self) -> torch.device:
        """The device that the stream and the scratch memory are on."""
        return self._device

    @property
    def stream(self) -> torch.cuda.Stream:
        """A stream that no other thread has. ``torch.cuda.Stream()`` hands out 32 in turn."""
        return self._stream

    @property
    def scratch(self) -> torch.Tensor:
        """A uint8 tensor of 1 MiB for reductions on the stream, allocated at its first use."""
        ref = self._live_ref()
        if self._scratch is None:
            self._scratch = ref.scratch()
        return self._scratch

    def __enter__(self) -> "LaunchContext":
        self._live_ref()
        with contextlib.ExitStack() as scope:
            scope.enter_context(torch.cuda.device(self._device))
            scope.enter_context(torch.cuda.stream(self._stream))
            _this_thread.scopes.append(scope.pop_all())
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        _this_thread.scopes.pop().close()

    def _live_ref(self) -> _ContextRef:
        ref = self._ref
        if ref is None:
            raise RuntimeError(
                "This launch context was returned when its thread ended or was bound to another "
                "device. Call launch_context() again."
            )
        return ref

    def _end(self, thread: int) -> None:
        self._ref = self._scratch = None
        if thread == threading.get_ident():
            api.launch_context_end()


class _ThreadOwner:
    """Only its thread refers to it, so it ends the context with that thread."""

    def __init__(self) -> None:
        self.context = LaunchContext()
        weakref.finalize(self, self.context._end, threading.get_ident()).atexit = False


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.owner: _ThreadOwner | None = None
        self.scopes: list[contextlib.ExitStack] = []


_this_thread = _ThreadState()


def of_this_thread() -> LaunchContext:
    if _this_thread.owner is None:
        _this_thread.owner = _ThreadOwner()
    return _this_thread.owner.context


def end_unless_on(device: int) -> None:
    if _this_thread.owner is not None and _this_thread.owner.context.device.index != device:
        _this_thread.owner = None
