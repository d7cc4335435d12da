"""The Python end of one of the library's mailboxes."""

import itertools
import os
import threading
import time
import traceback
from collections.abc import Callable
from typing import Generic, TypeVar

from torch_keel._library.api import Notice

Entry = TypeVar("Entry")


class MailboxReader(Generic[Entry]):
    """Holds entries until the library posts their tickets, and handles them on its own thread.

    The library never enters the interpreter, so none of its threads can wait for the GIL.
    """

    def __init__(
        self,
        name: str,
        take: Callable[[], list[Notice]],
        close: Callable[[], None],
        handle: Callable[[Entry, str], None],
    ) -> None:
        """`take` and `close` are the mailbox's. `handle` gets an entry and the device's error."""
        self._name, self._take, self._close, self._handle = name, take, close, handle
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

    def wait(self, timeout: float) -> None:
        """Wait until no entry is left, or none has been handled for `timeout` seconds."""
        handled, since = self._handled, time.monotonic()
        while self._is_running() and self._entries and time.monotonic() - since < timeout:
            time.sleep(0.002)
            if handled != self._handled:
                handled, since = self._handled, time.monotonic()

    def close(self, timeout: float) -> list[Entry]:
        """End the thread, unless it is stuck, and return the entries that are left."""
        if self._thread is None or not self._is_running():
            return []
        self._close()
        self._thread.join(timeout)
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
        while notices := self._take():
            for ticket, error in notices:
                self._complete(ticket, error)

    def _complete(self, ticket: int, error: str) -> None:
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
