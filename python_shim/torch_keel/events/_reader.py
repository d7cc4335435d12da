"""The Python end of one of the library's mailboxes."""

import itertools
import os
import threading
import time
import traceback
from collections.abc import Callable
from typing import Generic, TypeVar

from torch_keel import _library

Entry = TypeVar("Entry")


class Reader(Generic[Entry]):
    """Holds entries until the library says that they are due, and handles them on its own thread.

    The library never enters the interpreter, so none of its threads can wait for the GIL.
    """

    def __init__(self, mailbox: int, name: str, handle: Callable[[Entry, str], None]) -> None:
        self._mailbox, self._name, self._handle = mailbox, name, handle
        self._entries: dict[int, Entry] = {}
        self._tickets = itertools.count()
        self._handled = 0
        self._starting = threading.Lock()
        self._thread: threading.Thread | None = None
        self._process = 0

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, entry: Entry) -> int:
        """Hold an entry, and return its ticket."""
        if self._thread is None:
            self._start()
        ticket = next(self._tickets)
        self._entries[ticket] = entry
        return ticket

    def discard(self, ticket: int) -> None:
        self._entries.pop(ticket, None)

    def wait(self, patience: float) -> None:
        """Wait until no entry is left, or none has been handled for `patience` seconds."""
        handled, since = self._handled, time.monotonic()
        while self._is_running() and self._entries and time.monotonic() - since < patience:
            time.sleep(0.002)
            if handled != self._handled:
                handled, since = self._handled, time.monotonic()

    def close(self, patience: float) -> list[Entry]:
        """End the thread, unless it is stuck, and return the entries that are left."""
        if self._thread is None or not self._is_running():
            return []
        _library.call("events_close", self._mailbox)
        self._thread.join(patience)
        return list(self._entries.copy().values())

    def _is_running(self) -> bool:
        # A forked child has the entries, but not the thread.
        return self._process == os.getpid()

    def _start(self) -> None:
        with self._starting:
            if self._thread is None:
                thread = threading.Thread(target=self._read, name=self._name, daemon=True)
                thread.start()
                self._thread, self._process = thread, os.getpid()

    def _read(self) -> None:
        while notices := _library.call("events_take", self._mailbox):
            for line in notices.splitlines():
                ticket, _, error = line.partition(" ")
                self._settle(int(ticket), error)

    def _settle(self, ticket: int, error: str) -> None:
        entry = self._entries.get(ticket)
        try:
            if entry is not None:
                self._handle(entry, error)
        except BaseException:
            # A future's done-callback can raise anything, and other entries still need the thread.
            traceback.print_exc()
        # A traceback may keep this frame.
        del entry
        self.discard(ticket)
        self._handled += 1
