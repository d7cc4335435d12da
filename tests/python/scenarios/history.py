"""The history that torch.cuda.memory._record_memory_history keeps."""

import time

import torch

from scenarios.registry import scenario
from scenarios.tools import MIB, block, history, keep_busy, move_pages, place_of, record_history

LIFE = ("alloc", "free_requested", "free_completed")


def actions(entries):
    return [entry["action"] for entry in entries]


@scenario(fallback=True)
def history_follows_a_block_only_while_it_is_on():
    block(512)
    assert not torch._C._cuda_isHistoryEnabled()
    record_history()
    assert torch._C._cuda_isHistoryEnabled()
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        address = block(1000).data_ptr()
    got = [(e["action"], e["addr"], e["size"], e["stream"]) for e in history(*LIFE)]
    assert got == [(action, address, 1000, side.cuda_stream) for action in LIFE]

    record_history(clear_history=True)
    block(2048)
    assert [entry["size"] for entry in history("alloc")] == [2048]
    record_history(enabled=None)
    block(4096)
    assert not torch._C._cuda_isHistoryEnabled()
    assert 4096 not in [entry["size"] for entry in history("alloc")]


@scenario
def each_context_level_keeps_more_stacks():
    def maker():
        return [block(MIB)]

    def dropper(tensors):
        tensors.clear()

    def names(entry):
        return [frame["name"] for frame in entry.get("frames", [])]

    for level, context in enumerate([None, "state", "alloc", "all"]):
        record_history(context=context, clear_history=True)
        tensors = maker()
        live = place_of(tensors[0].data_ptr())[1]
        dropper(tensors)
        made, dropped = history("alloc", "free_requested")
        found = ["maker" in names(live), "maker" in names(made), "dropper" in names(dropped)]
        assert found == [level >= 1, level >= 2, level >= 3], context


@scenario
def a_full_history_drops_its_oldest_entries():
    record_history(max_entries=7)
    tensors = [block(512 * count) for count in range(1, 25)]
    entries = history()
    sizes = [entry["size"] for entry in entries if entry["action"] != "snapshot"]
    assert len(entries) == 7
    assert sizes == [len(tensor) for tensor in tensors[-len(sizes) :]]


@scenario
def skipped_actions_are_left_out():
    record_history(skip_actions=["free_requested", "segment_map", "snapshot"])
    block(MIB)
    assert actions(history()) == ["alloc", "free_completed"]


@scenario
def maps_and_unmaps_add_up_to_the_snapshot():
    def pages(address, size):
        return set(range(address // (2 * MIB), (address + size - 1) // (2 * MIB) + 1))

    def replay():
        mapped = set()
        for entry in history("segment_map", "segment_unmap", "alloc"):
            touched = pages(entry["addr"], entry["size"])
            if entry["action"] == "segment_map":
                assert not touched & mapped, entry
                mapped |= touched
            else:
                assert touched <= mapped, entry
            if entry["action"] == "segment_unmap":
                mapped -= touched
        runs = [pages(s["address"], s["total_size"]) for s in torch.cuda.memory_snapshot()]
        assert mapped == set().union(*runs)
        return len(mapped) * 2 * MIB

    record_history(context=None)
    tensors = [block(1000), *move_pages()]
    assert replay() == 258 * MIB
    assert history("segment_unmap")
    tensors.pop()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        tensors.append(block(64 * MIB))
    assert replay() == torch.cuda.memory_reserved()
    tensors.clear()
    torch.cuda.empty_cache()
    assert replay() == 0
    assert not history("segment_alloc", "segment_free")


@scenario(alone=True)
def a_recorded_free_completes_when_its_stream_catches_up():
    record_history()
    tensor, side = block(8 * MIB), torch.cuda.Stream()
    address = tensor.data_ptr()
    history()  # The first snapshot with stacks takes longer than the stream stays busy.
    keep_busy(side)
    tensor.record_stream(side)
    del tensor
    segment, entry = place_of(address)
    assert entry["state"] == "active_pending_free"
    assert (segment["allocated_size"], segment["active_size"]) == (0, 8 * MIB)
    assert actions(history(*LIFE)) == ["alloc", "free_requested"]
    side.synchronize()
    assert actions(history(*LIFE)) == list(LIFE)
    assert place_of(address)[1]["state"] == "inactive"


@scenario
def entries_carry_the_metadata_of_their_time():
    record_history()
    for note in ("loading", "step 1", ""):
        torch.cuda.memory._set_memory_metadata(note)
        assert torch.cuda.memory._get_memory_metadata() == note
        block(MIB)
    assert [entry["user_metadata"] for entry in history("alloc")] == ["loading", "step 1", ""]


@scenario
def annotations_and_entries_share_the_wall_clock():
    record_history()
    block(MIB)
    with torch.profiler.record_function("forward"):
        time.sleep(0.05)
        before = time.time()
        block(MIB)
        after = time.time()
        time.sleep(0.05)
    start, end = torch.cuda.memory._snapshot()["external_annotations"]
    assert (start["name"], start["stage"]) == ("forward", "START")
    assert (end["name"], end["stage"]) == ("forward", "END")
    made = history("alloc")[-1]["time_us"]
    assert start["time_us"] + 40_000 < made < end["time_us"] - 40_000
    assert before - 0.5 < made / 1e6 < after + 0.5


if torch.__version__ >= "2.14":

    @scenario
    def a_live_tensor_has_its_traceback_and_can_be_annotated():
        record_history()
        tensor = block(MIB)
        frames = torch.cuda.memory._allocation_traceback(tensor.data_ptr())
        assert "block" in [frame["name"] for frame in frames]
        torch.cuda.memory._annotate_tensor(tensor, "saved for backward")
        (entry,) = history("annotate")
        assert (entry["addr"], entry["user_metadata"]) == (tensor.data_ptr(), "saved for backward")
        assert torch.cuda.memory._get_memory_metadata() == ""
