"""Says how far a long run has come, on standard error."""

import sys
import time

SECONDS_BETWEEN_LINES = 1.0


class Progress:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, activity: str, share: float) -> None:
        if time.monotonic() - self._last >= SECONDS_BETWEEN_LINES:
            self._last = time.monotonic()
            print(f"{activity}: {share:.0%}", file=sys.stderr, flush=True)
