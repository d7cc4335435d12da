"""What the passes did to one graph."""

from collections import Counter
from collections.abc import Iterable


class Report:
    def __init__(self) -> None:
        self._lines: Counter[str] = Counter()

    def fused(self, what: str, into: str) -> None:
        self._lines[f"fused {what} into {into}"] += 1

    def fused_kernel(self, operators: Iterable[object], transforms: int) -> None:
        names = dict.fromkeys(str(operator).split(".")[1] for operator in operators)
        what = "a transform" if transforms == 1 else "two transforms"
        if names or transforms > 1:
            self.fused(f"{what} with {', '.join(names)}" if names else what, "one kernel")

    def passes(
        self, before: int, after: int, what: str = "transforms and complex operators"
    ) -> None:
        self._lines[f"passes over memory for {what}: about {before} before, and {after} after"] += 1

    def left(self, what: str, reason: str) -> None:
        self._lines[f"left {what}, because {reason}"] += 1

    def lines(self) -> list[str]:
        return [line if n == 1 else f"{line} ({n} times)" for line, n in self._lines.items()]
