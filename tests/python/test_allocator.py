"""The paged allocator under real PyTorch. tests/allocator covers its logic without a card."""

import json
import re

import pytest
import torch

import allocator_scenarios
from support import ROOT, run_python
from torch_keel._replay import Event, replay

MIB = 2**20
gpu = pytest.mark.gpu


@pytest.fixture(scope="module")
def scenario_output():
    torch.cuda.empty_cache()
    done = run_python(allocator_scenarios.__file__, KEEL_ALLOCATOR="paged")
    return done.stdout + done.stderr


@gpu
@pytest.mark.parametrize("name", allocator_scenarios.SCENARIOS)
def test_scenario(scenario_output, name):
    assert f"passed {name}" in scenario_output.splitlines(), scenario_output


@gpu
def test_no_scenario_makes_keel_complain(scenario_output):
    assert not re.findall("^keel (?:warning|error).*", scenario_output, re.MULTILINE)


@gpu
def test_options_set_the_page_size_and_the_limit():
    program = """
import pytest, torch
tensor = torch.empty(5 << 20, dtype=torch.uint8, device="cuda")
print(torch.cuda.memory_reserved() >> 20)
with pytest.raises(torch.OutOfMemoryError, match="limited to 64.00 MiB"):
    tensor.new_empty(60 << 20)
"""
    done = run_python(
        "-c", program, KEEL_ALLOCATOR="paged", KEEL_ALLOC_CONF="page_size:4M,limit:64M"
    )
    assert done.stdout == "8\n"


@gpu
def test_exit_is_quiet_with_work_and_frees_pending():
    program = """
import torch
side, kept = torch.cuda.Stream(), torch.ones(1 << 20, device="cuda")
with torch.cuda.stream(side):
    torch.ops.keel.rfft(kept), torch.ops.keel.rfft(kept[:64])
    torch.cuda._sleep(10**9)
kept.record_stream(side)
torch.empty(1 << 20, device="cuda").record_stream(side)
"""
    assert run_python("-c", program, KEEL_ALLOCATOR="paged").stderr == ""


@gpu
def test_llama_trains_to_the_same_losses_and_strands_little():
    command = (ROOT / "benchmarks/workloads/llama_finetune.py", "--layers=2", "--steps=10")
    native = json.loads(run_python(*command).stdout)
    keel = json.loads(run_python(*command, KEEL_ALLOCATOR="paged").stdout)
    assert (native["backend"], keel["backend"]) == ("native", "keel")
    assert keel["losses"] == native["losses"]
    assert keel["reserved"] <= 1.15 * keel["peak"]


def test_replay_runs_the_allocator_without_a_card():
    events = [Event(block, 32 * MIB) for block in range(4)]
    events += [Event(0, 0), Event(2, 0), Event(4, 64 * MIB)]
    assert replay(events) == {"peak_bytes": 128 * MIB, "held_bytes": 128 * MIB, "page_maps": 12}
    with pytest.raises(torch.OutOfMemoryError):
        replay(events, card_size=100 * MIB)
