"""What the passes did to one graph."""

from collections import Counter


class Report:
    def __init__(self) -> None:
        self._lines: Counter[str] = Counter()

    def fused(self, what: str, into: str) -> None:
        self._lines[f"fused {what} into {into}"] += 1

    def left(self, what: str, reason: str) -> None:
        self._lines[f"left {what}, because {reason}"] += 1

    def lines(self) -> list[str]:
        return [line if n == 1 else f"{line} ({n} times)" for line, n in self._lines.items()]
