"""python -m torch_keel replay"""

import collections
import gc
import gzip
import json
import lzma
import pickle
import random
import re
import struct

import pytest

from support import ROOT, run_python
from torch_keel._cli import progress, replay, snapshot_file, trace

MIB = 2**20
# Four blocks, and then a larger one that only pages can make out of the two holes.
HOLES = [*(("alloc", n, 32) for n in range(4)), ("free", 0, 32), ("free", 2, 32), ("alloc", 4, 64)]


def address(number):
    return (number + 1) << 30


def entries(steps, **extra):
    names = {"free": ("free_requested", "free_completed")}
    return [
        {"action": action, "addr": address(number), "size": size * MIB, "stream": 0} | extra
        for kind, number, size in steps
        for action in names.get(kind, (kind,))
    ]


def segment(number, live=(), size=128, **extra):
    blocks = [
        {"size": n * MIB, "requested_size": n * MIB, "state": "active_allocated"} for n in live
    ]
    blocks.append({"size": (size - sum(live)) * MIB, "requested_size": 0, "state": "inactive"})
    place = {"device": 0, "address": address(number), "total_size": size * MIB, "stream": 0}
    return place | {"blocks": blocks} | extra


def snapshot(*histories, segments=()):
    return {"segments": list(segments), "device_traces": [entries(steps) for steps in histories]}


@pytest.fixture
def run(tmp_path, capsys):
    """The status, the output and the errors for a snapshot, or for a file's bytes."""

    def run(contents, name="job.pickle", limit=None, as_json=True, plot=None):
        path = tmp_path / name
        path.write_bytes(contents if isinstance(contents, bytes) else pickle.dumps(contents))
        status = replay.run(path, limit, as_json, plot)
        gc.enable()
        out, errors = capsys.readouterr()
        return status, json.loads(out) if as_json and out else out, errors

    return run


def reserved(figures):
    return {name: one["held_bytes"] // MIB for name, one in figures["strategies"].items()}


def test_the_command_gives_the_peak_and_what_each_strategy_would_hold(tmp_path):
    path = tmp_path / "a job.pickle"
    path.write_bytes(pickle.dumps(snapshot(HOLES)))
    done = run_python("-m", "torch_keel", "replay", path, "--json", "--limit", "100M", check=False)
    figures = json.loads(done.stdout)
    assert (done.returncode, figures["peak_bytes"]) == (1, 128 * MIB)
    assert reserved(figures) == {
        "paged": 128,
        "round": 192,
        "naive": 192,
        "unpooled": 128,
        "guard": 192,
    }
    assert figures["strategies"]["paged"]["page_maps"] == 12
    assert figures["recorded_held_bytes"] is None


def test_the_page_size_is_the_one_that_is_set(tmp_path):
    path = tmp_path / "job.pickle"
    path.write_bytes(pickle.dumps(snapshot([("alloc", 0, 5)])))
    done = run_python("-mtorch_keel", "replay", path, "--json", KEEL_ALLOC_CONF="page_size:4M")
    assert reserved(json.loads(done.stdout))["paged"] == 8


@pytest.mark.parametrize(("limit", "status"), [(" 128 mib", 0), ("0.125G", 0), ("127M", 1)])
def test_the_limit_decides_the_status(run, limit, status):
    code, text, _ = run(snapshot(HOLES), limit=limit, as_json=False)
    assert code == status
    assert ("fits in 128.00 MiB.\n" if status == 0 else "not fit in 127.00 MiB.\n") in text


def test_a_strategy_may_not_fit_where_the_peak_would(run):
    _, figures, _ = run(snapshot([("alloc", 0, 17)]), limit="20M")
    fitting = [name for name, one in figures["strategies"].items() if one["fits"]]
    assert (fitting, reserved(figures)["paged"]) == (["paged", "naive", "unpooled", "guard"], 18)
    assert reserved(figures)["round"] == 32


@pytest.mark.parametrize("limit", ["40", "80%", "-1G", "", "lots", "1,5G"])
def test_a_limit_that_is_not_a_size_is_refused(run, limit):
    status, _, errors = run(snapshot(HOLES), limit=limit)
    assert (status, f'"{limit}" is not a size' in errors) == (2, True)


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("compress", [bytes, gzip.compress, lzma.compress])
def test_compression_changes_nothing_whatever_the_name(run, compress, protocol):
    assert run(compress(pickle.dumps(snapshot(HOLES), protocol)), "JOB.bin") == run(snapshot(HOLES))


def test_blocks_from_before_the_history_count_from_its_start(run):
    steps = [("alloc", 1, 64), ("free", 1, 64), ("free", 2, 32), ("free", 2, 32), ("alloc", 3, 16)]
    _, figures, _ = run(snapshot(steps, segments=[segment(0, [8, 8]), segment(3, [16])]))
    assert figures["peak_bytes"] == (64 + 32 + 16) * MIB
    assert figures["devices"][0]["earlier_bytes"] == (32 + 16) * MIB


def test_frees_that_were_not_recorded_in_full_are_made(run):
    assert run(snapshot([("alloc", 0, 32), ("alloc", 0, 48)]))[1]["peak_bytes"] == 48 * MIB
    steps = [("alloc", 0, 32), ("free_requested", 0, 32), ("alloc", 1, 48)]
    assert run(snapshot(steps))[1]["peak_bytes"] == 48 * MIB
    assert run(snapshot([*steps, ("free_completed", 0, 32)]))[1]["peak_bytes"] == 80 * MIB


def test_what_the_recorded_allocator_reserved_is_traced_back_from_its_last_segments(run):
    steps = [("segment_alloc", 1, 64), ("alloc", 1, 64), ("free", 1, 64), ("segment_free", 1, 64)]
    steps += [("segment_map", 2, 20), ("oom", 0, 9), ("snapshot", 0, 0)]
    _, figures, _ = run(snapshot(steps, segments=[segment(0), segment(2, size=20)]))
    assert figures["recorded_held_bytes"] == (128 + 64) * MIB


def test_a_recording_that_ran_out_of_memory_says_what_it_needed(run):
    contents = snapshot([("alloc", 1, 32), ("oom", 0, 64)], segments=[segment(0, [16])])
    _, text, _ = run(contents, as_json=False)
    assert "a peak of 48.00 MiB" in text
    assert "ran out of memory, at last when it needed 112.00 MiB" in text


def test_a_graphs_free_memory_is_not_lent_but_its_addresses_earlier_use_is_shared(run):
    use = [("alloc", 0, 64), ("free", 0, 64)]
    graph = [segment(0, segment_pool_id=(1, 0))]
    assert reserved(run(snapshot([*use, ("alloc", 1, 64)], segments=graph))[1])["paged"] == 128
    steps = [*use, ("alloc", 1, 64), ("free", 1, 64), ("segment_free", 0, 64), ("alloc", 0, 16)]
    assert reserved(run(snapshot(steps, segments=graph))[1])["paged"] == 64 + 16


def test_each_device_has_its_own_gpu(run):
    contents = snapshot(HOLES, [], [("alloc", 0, 144)], segments=[segment(9, [16], device=2)])
    status, figures, _ = run(contents, limit="150M")
    assert [(one["device"], one["peak_bytes"] // MIB) for one in figures["devices"]] == [
        (0, 128),
        (2, 160),
    ]
    assert (status, figures["peak_bytes"], reserved(figures)["paged"]) == (1, 160 * MIB, 160)


@pytest.mark.parametrize("name", ["memory.PNG", "memory.svg"])
def test_the_plot_is_written(run, tmp_path, name):
    contents = snapshot(HOLES, HOLES, segments=[segment(0)])
    for time, entry in enumerate(contents["device_traces"][0]):
        entry["time_us"] = 10**15 + 1000 * time
    assert run(contents, limit="1G", plot=tmp_path / name)[0] == 0
    picture = (tmp_path / name).read_bytes()
    words = [b"live", b"paged", b"recorded", b"seconds", b"cuda:1"] if "svg" in name else [b"PNG"]
    assert all(word in picture for word in words)


@pytest.mark.parametrize("name", ["memory", "memory.txt", "missing/memory.png"])
def test_a_plot_that_cannot_be_written_is_refused_before_the_run(run, tmp_path, name):
    status, out, errors = run(snapshot(HOLES), plot=tmp_path / name)
    assert (status, out, errors.startswith("--plot")) == (2, "", True)


def test_a_long_run_shows_its_progress(run, monkeypatch):
    assert run(snapshot(HOLES))[2] == ""
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    assert re.search(r"(?s)^Loading: \d+%\n.*Replaying cuda:0: 100%\n", run(snapshot(HOLES))[2])


@pytest.mark.parametrize("protocol", [0, 2, 4])
def test_a_pickle_runs_no_code(run, tmp_path, protocol):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    status, _, errors = run(pickle.dumps(snapshot(HOLES) | {"extra": MakesAFile()}, protocol))
    assert (status, "not a memory snapshot" in errors) == (2, True)
    assert not (tmp_path / "made").exists()


HUGE_STRING = pickle.PROTO + b"\4" + pickle.BINUNICODE8 + struct.pack("<Q", 2**32)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "it is empty"),
        (b'{"traceEvents": []}', "not a memory snapshot. Give the file"),
        (b"PK\3\4 a checkpoint", "not a memory snapshot"),
        (gzip.compress(b"text"), "not a memory snapshot"),
        (collections.OrderedDict(), "refers to 'collections.OrderedDict'"),
        ({"weights": 1}, "some other dict"),
        ([1, 2], "some other list"),
        ({"device_traces": 3}, "malformed"),
        ({"device_traces": [[{"action": "alloc"}]]}, "lacks 'addr'"),
        (snapshot([("alloc", 0, -1)]), "malformed"),
        (snapshot([], segments=[segment(0, [8])]), "no history. Call torch.cuda.memory._record"),
        ({"segments": [segment(0)]}, "no history"),
        ([segment(0)], "no history"),
        (gzip.compress(HUGE_STRING), "larger than 2 GiB"),
        (snapshot([("alloc", 0, 2**20 + 1)]), "over 1 TiB"),
        ({"device_traces": [[{}] * 500_000] * 101}, "the limits are 128 and 50,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_gets_its_cause(run, contents, cause):
    status, out, errors = run(contents)
    assert (status, out) == (2, "")
    assert re.fullmatch(f".*job.pickle cannot be replayed: .*{re.escape(cause)}.*\n", errors)


def test_a_file_that_is_missing_or_too_large_is_refused_unread(tmp_path):
    with pytest.raises(snapshot_file.SnapshotError, match="No such file"):
        snapshot_file.load(tmp_path / "large")
    with (tmp_path / "large").open("wb") as file:
        file.truncate(snapshot_file.MAX_BYTES + 1)
    with pytest.raises(snapshot_file.SnapshotError, match="larger than 2 GiB"):
        snapshot_file.load(tmp_path / "large")


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("compress", [bytes, gzip.compress, lzma.compress])
def test_a_file_cut_anywhere_is_truncated(tmp_path, compress, protocol):
    whole, path = compress(pickle.dumps(snapshot(HOLES), protocol)), tmp_path / "cut"
    for length in range(2, len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(snapshot_file.SnapshotError, match="it is truncated"):
            snapshot_file.load(path)


def test_a_damaged_file_never_raises_anything_else(tmp_path):
    whole, path, choices = pickle.dumps(snapshot(HOLES)), tmp_path / "damaged", random.Random(0)
    refused = 0
    for _ in range(500):
        at = choices.randrange(len(whole))
        path.write_bytes(whole[:at] + bytes([choices.randrange(0x61)]) + whole[at + 1 :])
        try:
            trace.from_snapshot(snapshot_file.load(path))
        except snapshot_file.SnapshotError:
            refused += 1
    assert refused > 250


@pytest.mark.gpu
@pytest.mark.parametrize("allocator", ["native", "paged"])
def test_a_real_snapshot_that_starts_in_mid_run_gives_the_gpus_figures(tmp_path, allocator):
    path = tmp_path / "job.pickle"
    done = run_python(ROOT / "examples/record_snapshot.py", path, KEEL_ALLOCATOR=allocator)
    peak, on_gpu = map(int, re.findall(r"\d+", done.stdout))
    figures = json.loads(run_python("-m", "torch_keel", "replay", path, "--json").stdout)
    assert (figures["peak_bytes"], figures["recorded_held_bytes"]) == (peak, on_gpu)
    if allocator == "paged":
        assert figures["strategies"]["paged"]["held_bytes"] == pytest.approx(on_gpu, rel=0.01)
