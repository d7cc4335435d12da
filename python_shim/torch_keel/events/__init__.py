"""Do things on the host when the work now queued on a CUDA stream has finished.

The stream is never held up. `stream` is by default the current one, and must not be capturing.
"""

import asyncio
import atexit
import threading
import warnings
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

import torch

from torch_keel._library import api
from torch_keel.events._reader import MailboxReader

__all__ = ["after", "done", "keep_alive", "stats"]

_Result = TypeVar("_Result")
_EXIT_TIMEOUT_SECONDS = 10


class _Callback(NamedTuple):
    function: Callable[[], Any]
    future: Future[Any]
    device: int


def _run(callback: _Callback, device_error: str) -> None:
    if not callback.future.set_running_or_notify_cancel():
        return
    try:
        if device_error:
            raise RuntimeError(device_error)
        torch.cuda.set_device(callback.device)
        result = callback.function()
    except BaseException as error:
        callback.future.set_exception(error)
        # The traceback keeps this frame, which would keep the future and the function in a cycle.
        del callback
    else:
        callback.future.set_result(result)


_callbacks = MailboxReader(
    "keel-callbacks", api.events_take_callbacks, api.events_close_callbacks, _run
)
_kept: MailboxReader[tuple[object, ...]] = MailboxReader(
    "keel-releases",
    api.events_take_releases,
    api.events_close_releases,
    lambda objects, error: None,
)
_exiting = threading.Event()


def _identify(stream: torch.Stream | None) -> tuple[int, int]:
    """The device's index and the stream's id."""
    if stream is None:
        if not torch.cuda.is_initialized() and not torch.cuda.is_available():
            raise RuntimeError("Events need a CUDA device, and this process sees none.")
        stream = torch.cuda.current_stream()
    if not isinstance(stream, torch.Stream):
        raise TypeError(f"{stream!r} is not a stream. Give a torch.cuda.Stream, or None.")
    if stream.device.type != "cuda":
        raise ValueError(f"{stream} is not a CUDA stream.")
    return stream.device_index, stream.stream_id


def after(fn: Callable[[], _Result], stream: torch.Stream | None = None) -> Future[_Result]:
    """Calls ``fn()`` on the host once the work now queued on a stream has finished.

    It returns at once, and never holds up the stream. Callbacks run one at a time on a thread of
    Keel's, in order for each stream, with that stream's device current. They may call CUDA and
    Keel, but one that waits for a later callback waits for ever.

    Args:
        fn (~collections.abc.Callable): A function that takes no arguments.
        stream: A CUDA stream. Default: the current one.

    Returns:
        concurrent.futures.Future: The future of what ``fn`` returns or raises. If the GPU fails,
        it has that error, and ``fn`` is not called.

    Raises:
        ValueError: If the stream is capturing a CUDA graph.

    Example:
        >>> # Needs a GPU.
        >>> total = torch.ones(1000, device="cuda").sum().to("cpu", non_blocking=True)
        >>> future = events.after(total.item)  # Reads it only once the copy has finished.
        >>> future.result()
        1000.0
    """
    if not callable(fn):
        raise TypeError(f"{fn!r} is not callable.")
    if _exiting.is_set():
        raise RuntimeError("No callback can be added once the interpreter has begun to exit.")
    device, stream_id = _identify(stream)
    future: Future[_Result] = Future()
    ticket = _callbacks.add(_Callback(fn, future, device))
    try:
        api.events_after(device, stream_id, ticket)
    except Exception:
        _callbacks.discard(ticket)
        raise
    return future


def keep_alive(*tensors: object, stream: torch.Stream | None = None) -> None:
    """Holds references to tensors until the work now queued on a stream has finished.

    So their memory is not reused while that work needs it, even if the caller drops them. It
    returns at once, and on an idle stream it holds nothing.

    Args:
        *tensors: Tensors on any device, or any other objects that own buffers.

    Keyword Args:
        stream (torch.Stream | None): A CUDA stream. Default: the current one.

    Raises:
        ValueError: If the stream is capturing a CUDA graph.

    Example:
        >>> # Needs a GPU.
        >>> x = torch.ones(1000, device="cuda")
        >>> side = torch.cuda.Stream()
        >>> side.wait_stream(torch.cuda.current_stream())
        >>> with torch.cuda.stream(side):
        ...     total = x.sum()
        >>> events.keep_alive(x, stream=side)
        >>> del x  # Safe, though the sum may not have run yet.
        >>> side.synchronize()
        >>> total.item()
        1000.0
    """
    if any(isinstance(tensor, torch.Stream) for tensor in tensors):
        raise TypeError("Name the stream: keep_alive(*tensors, stream=stream).")
    device, stream_id = _identify(stream)
    ticket = _kept.add(tensors)
    try:
        finished = api.events_keep_alive(device, stream_id, ticket)
    except Exception:
        _kept.discard(ticket)
        raise
    if finished:
        _kept.discard(ticket)


def done(stream: torch.Stream | None = None) -> Coroutine[Any, Any, None]:
    """Returns an awaitable for the work now queued on a stream, which blocks no other asyncio task.

    It waits for what was queued before this call, however much later it is awaited, and for the
    callbacks of :func:`after` that fall due before that.

    Args:
        stream: A CUDA stream. Default: the current one.

    Raises:
        ValueError: If the stream is capturing a CUDA graph.

    Example:
        >>> # Needs a GPU.
        >>> import asyncio
        >>> async def serve():
        ...     total = torch.ones(1000, device="cuda").sum().to("cpu", non_blocking=True)
        ...     await events.done()
        ...     return total.item()
        >>> asyncio.run(serve())
        1000.0
    """
    finished = after(lambda: None, stream)

    async def wait() -> None:
        await asyncio.wrap_future(finished)

    return wait()


def stats() -> dict[str, int]:
    """Returns the counts of pending callbacks and of CUDA events, over all devices.

    Returns:
        dict: It has these keys.

        - ``queued``: the entries whose work has not been seen to finish.
        - ``free``, ``created``: the CUDA events that wait to be reused, and all that were made.
        - ``callbacks``, ``kept``: the calls of :func:`after` and :func:`keep_alive` that are
          still pending.

    Example:
        >>> events.stats()
        {'queued': 0, 'free': 0, 'created': 0, 'callbacks': 0, 'kept': 0}
    """
    return api.events_stats()._asdict() | {"callbacks": len(_callbacks), "kept": len(_kept)}


@atexit.register
def _finish() -> None:
    """Run what is pending, but let neither a stuck stream nor a stuck callback hold up the exit."""
    _exiting.set()
    _callbacks.wait(_EXIT_TIMEOUT_SECONDS)
    left = _callbacks.close(timeout=1)
    _kept.close(timeout=1)
    for callback in left:
        callback.future.cancel()
    if left:
        warnings.warn(
            f"{len(left)} stream callbacks made no progress for {_EXIT_TIMEOUT_SECONDS} s, and "
            "were abandoned at exit.",
            RuntimeWarning,
            stacklevel=1,
        )
