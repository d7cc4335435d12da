"""The Python end of the events, with a queue in place of the library's mailbox."""

import gc
import queue
import sys
import threading
import weakref
from concurrent.futures import Future

import pytest
import torch

from torch_keel import events
from torch_keel.events._reader import MailboxReader


class Callbacks:
    def __init__(self):
        self.notices = queue.SimpleQueue()
        self.reader = MailboxReader(
            "test-callbacks", self.notices.get, lambda: self.notices.put([]), events._run
        )

    def fall_due(self, function, future=None, error=""):
        future = future or Future()
        self.notices.put([(self.reader.add(events._Callback(function, future, 0)), error)])
        return future


@pytest.fixture
def callbacks(monkeypatch):
    made = Callbacks()
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    yield made
    made.reader.close(timeout=10)


def test_results_and_errors_reach_their_futures_in_order(callbacks):
    order, cancelled = [], Future()
    cancelled.cancel()
    callbacks.fall_due(lambda: order.append(1))
    callbacks.fall_due(lambda: order.append(2), cancelled)
    lost = callbacks.fall_due(lambda: order.append(3), error="CUDA error: lost")
    exited = callbacks.fall_due(sys.exit)
    assert callbacks.fall_due(order.copy).result(10) == [1]
    assert str(lost.exception()) == "CUDA error: lost"
    assert isinstance(exited.exception(), SystemExit)


def test_nothing_that_is_done_to_a_future_ends_the_thread(callbacks, capsys):
    exiting, settled = Future(), Future()
    exiting.add_done_callback(sys.exit)
    callbacks.fall_due(int, exiting)
    callbacks.fall_due(lambda: settled.set_result(1), settled)
    assert callbacks.fall_due(int).result(10) == 0
    callbacks.reader.wait(10)
    assert len(callbacks.reader) == 0
    assert "InvalidStateError" in capsys.readouterr().err


def test_a_failed_callback_lets_go_of_its_tensors_with_its_future(callbacks):
    tensor = torch.ones(1)
    watched = weakref.ref(tensor)
    gc.disable()
    try:
        future = callbacks.fall_due(lambda held=tensor: held[5])
        callbacks.fall_due(int).result(10)
        assert isinstance(future.exception(), IndexError)
        del tensor, future
        assert watched() is None
    finally:
        gc.enable()


def test_closing_gives_up_on_a_stuck_callback_and_returns_what_is_left(callbacks):
    gate = threading.Event()
    futures = [callbacks.fall_due(function) for function in (gate.wait, int)]
    callbacks.reader.wait(0.01)
    assert [left.future for left in callbacks.reader.close(timeout=0.01)] == futures
    gate.set()
