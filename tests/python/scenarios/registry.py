"""The list of scenarios, which each topic adds to as it is imported."""

from collections.abc import Callable
from dataclasses import dataclass

SCENARIOS = {}


@dataclass(frozen=True)
class Scenario:
    function: Callable[[], None]
    # It reads the GPU's free memory or races a kernel, which other processes would disturb.
    alone: bool = False
    # It also holds on a GPU without virtual memory.
    fallback: bool = False
    # It also holds under `round`, `naive`, `unpooled` and `guard`.
    every_strategy: bool = False
    # It also holds under PyTorch's own allocator.
    native: bool = False
    timeout: int = 45

    @property
    def name(self):
        return self.function.__name__

    @property
    def labels(self):
        topic = self.function.__module__.rpartition(".")[2]
        groups = {g for g in ("fallback", "every_strategy", "native") if getattr(self, g)}
        return {self.name, topic} | groups


def scenario(function=None, **options):
    def register(function):
        assert function.__name__ not in SCENARIOS
        SCENARIOS[function.__name__] = Scenario(function, **options)
        return function

    return register(function) if function else register
