"""What the entries of the memory history carry, as under the native allocator."""

import torch

from scenarios.registry import scenario
from scenarios.tools import MIB, block, history, record_history

RELEASES = ("segment_free", "segment_unmap")


def functions_in(entry):
    return {frame["name"] for frame in entry.get("frames", [])}


@scenario(native=True)
def a_snapshots_trace_ends_with_the_last_action_before_it():
    record_history()
    tensor = block(3 * MIB)
    last = history()[-1]
    assert (last["action"], last["size"]) == ("alloc", len(tensor))
    del tensor
    torch.cuda.empty_cache()
    entries = history()
    assert entries[-1]["action"] in RELEASES
    assert [entry["action"] for entry in entries].count("snapshot") == 1


@scenario(native=True)
def released_memory_names_the_caller_of_empty_cache_only_with_every_context():
    def emptier():
        torch.cuda.empty_cache()

    for context in ("state", "alloc", "all"):
        record_history(context=context, clear_history=True)
        block(1000), block(40 * MIB)
        emptier()
        named = {"emptier" in functions_in(entry) for entry in history(*RELEASES)}
        assert named == {context == "all"}, context


@scenario(native=True)
def stacks_can_be_paused_without_losing_entries():
    def maker(size):
        block(size)

    for size, context in [(512, "all"), (1024, None), (1536, "all")]:
        record_history(context=context)
        maker(size)
    got = [(entry["size"], "maker" in functions_in(entry)) for entry in history("alloc")]
    assert got == [(512, True), (1024, False), (1536, True)]


@scenario(native=True)
def frees_and_segments_carry_the_metadata_too():
    record_history()
    torch.cuda.memory._set_memory_metadata("validation")
    block(1000), block(40 * MIB)
    torch.cuda.empty_cache()
    torch.cuda.memory._set_memory_metadata("")
    entries = [entry for entry in history() if entry["action"] != "snapshot"]
    assert {entry["user_metadata"] for entry in entries} == {"validation"}
    actions = {entry["action"] for entry in entries}
    assert actions >= {"alloc", "free_requested", "free_completed"}
    assert actions & set(RELEASES)
