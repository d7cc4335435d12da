"""Tags, and the arguments of `sleep` and `wake`. scenarios/sleeping.py has what needs a GPU."""

import pytest
import torch

from support import run_python
from torch_keel import _library, memory


def number_in_force():
    number = _library.api.exchange_tag(0)
    _library.api.exchange_tag(number)
    return number


def test_the_innermost_tag_wins_and_an_exception_restores_the_outer():
    with memory.tag("outer"):
        outer = number_in_force()
        with pytest.raises(KeyError), memory.tag("inner"):  # noqa: PT012
            assert number_in_force() not in (0, outer)
            with memory.tag("default"):
                assert number_in_force() == 0
            raise KeyError
        assert number_in_force() == outer != 0
    assert number_in_force() == 0


def test_a_profiler_may_start_and_stop_across_a_tag():
    profiler = torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], acc_events=True
    )
    profiler.start()
    with memory.tag("inner"):
        torch.ones(1)
        profiler.stop()
    assert "aten::ones" in [event.name for event in profiler.events()]


def test_any_text_is_a_name_and_shows_in_the_statistics():
    name = 'a "tag" \\ \0 \N{SNOWMAN}'
    with memory.tag(name):
        sizes = dict.fromkeys(
            ("allocated_bytes", "reserved_bytes", "asleep_bytes", "host_bytes"), 0
        )
        assert memory.stats()["tags"][name] == {"state": "awake"} | sizes


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: memory.tag("").__enter__(), ValueError, "cannot be empty"),
        (lambda: memory.tag(3).__enter__(), TypeError, "3 is not a tag"),
        (lambda: memory.sleep("kv_cash"), ValueError, "No tag is called 'kv_cash'.*'default'"),
        (lambda: memory.wake(["default", "x"]), ValueError, "No tag is called 'x'"),
        (lambda: memory.sleep(False), TypeError, "False is not a tag"),
        (lambda: memory.sleep(keep="no"), TypeError, "keep must be True or False"),
        (lambda: memory.wake(release_host=None), TypeError, "release_host must be True or False"),
    ],
)
def test_a_wrong_argument_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_only_paged_can_sleep_and_tags_are_limited():
    program = """
import pytest, torch, torch_keel
from torch_keel import memory
for strategy in ("native", "round", "naive", "unpooled", "guard"):
    torch_keel.install(strategy)
    for action in (memory.sleep, memory.wake):
        with pytest.raises(RuntimeError, match=f"under the {strategy} .* KEEL_ALLOCATOR=paged"):
            action()
torch_keel.install("paged")
assert "tags" not in memory.stats()
memory.sleep(), memory.wake()
with pytest.raises(ValueError, match="can have 1024 tags, and '1024' is one too many"):
    for number in range(2000):
        with memory.tag(str(number)):
            pass
print(torch.cuda.is_initialized())
"""
    assert run_python("-c", program).stdout == "False\n"
