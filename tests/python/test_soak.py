"""The soak needs a GPU and five minutes. These check that it would notice what it looks for."""

import gc
import importlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random

import pytest
import torch

from support import ROOT
from torch_keel import fft

CPU = torch.device("cpu")


@pytest.fixture
def laps(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("soaking.laps")


@pytest.fixture
def activities(laps):
    return importlib.import_module("soaking.activities")


def test_a_lap_outlasts_running_out_of_memory_but_not_a_wrong_result(laps):
    outcomes = [AssertionError("wrong"), None, torch.OutOfMemoryError(), None]

    def faulty(random):
        if error := outcomes.pop():
            raise error

    tally = laps.Tally()
    with pytest.raises(AssertionError, match="wrong"):
        laps.run_lap({"faulty": faulty, "idle": lambda random: None}, 3600, tally, seed=0)
    assert (tally.checked["faulty"], tally.refused["faulty"], tally.laps["faulty"]) == (2, 1, 0)


def test_a_leak_is_growth_and_warming_up_or_a_spike_is_not(laps):
    assert laps.growth([10, 11, 12, 13, 14, 15, 16, 17, 18]) == 3
    assert laps.growth([10, 40, 50, 50, 50, 50, 50, 90, 50]) == 0


@pytest.mark.parametrize("size", [2**12, 2**26], ids=["in an arena", "mapped"])
def test_the_live_heap_counts_what_another_thread_keeps_until_it_is_freed(laps, size):
    heap = importlib.import_module("soaking.heap").heap
    gc.collect()
    before = heap().live
    with ThreadPoolExecutor(1) as thread:
        kept = thread.submit(lambda: [bytearray(size) for _ in range(2**26 // size)]).result()
    assert heap().live - before == pytest.approx(2**26, abs=2**22)
    kept.clear()
    assert heap().live == pytest.approx(before, abs=2**22)


@pytest.mark.parametrize("name", ["Training", "churn_plans"])
def test_a_round_notices_a_wrong_transform(activities, monkeypatch, name):
    make = getattr(activities, name)
    activity = make(CPU) if name == "Training" else partial(make, CPU)
    activity(Random(1))
    monkeypatch.setattr(fft, "rfft", lambda *given, **named: torch.fft.rfft(*given, **named) * 1.01)
    with pytest.raises(AssertionError):
        activity(Random(1))


def test_a_round_notices_blocks_that_overlap(activities, monkeypatch):
    activities.churn_blocks(CPU, Random(1))
    shared = torch.empty(2**24, dtype=torch.int32)
    monkeypatch.setattr(torch, "full", lambda shape, value, **_: shared[: shape[0]].fill_(value))
    with pytest.raises(AssertionError, match="was filled with"):
        activities.churn_blocks(CPU, Random(1))
