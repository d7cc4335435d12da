"""Snapshots, and PyTorch's tools that draw them."""

import base64
import pickle
import re
import tempfile
from pathlib import Path

import pytest
import torch
from torch.cuda import _memory_viz

from scenarios.registry import scenario
from scenarios.tools import MIB, NO_POOL, block, move_pages, place_of, record_history, stat


def check_snapshot(tensors):
    """It must describe these tensors and no others, and agree with the statistics."""
    segments = sorted(torch.cuda.memory_snapshot(), key=lambda segment: segment["address"])
    live, end = {}, 0
    for segment in segments:
        assert segment["address"] >= end
        end = segment["address"]
        for entry in segment["blocks"]:
            assert entry["address"] == end
            assert entry["size"] > 0
            end += entry["size"]
        assert end == segment["address"] + segment["total_size"]
        used = [entry for entry in segment["blocks"] if entry["state"] == "active_allocated"]
        assert segment["allocated_size"] == sum(entry["size"] for entry in used)
        live |= {entry["address"]: entry["requested_size"] for entry in used}
    assert live == {tensor.data_ptr(): tensor.numel() for tensor in tensors}
    for field, key in [
        ("total_size", "reserved_bytes"),
        ("allocated_size", "allocated_bytes"),
        ("active_size", "active_bytes"),
        ("requested_size", "requested_bytes"),
    ]:
        assert sum(segment[field] for segment in segments) == stat(f"{key}.all.current"), field


@scenario(fallback=True, every_strategy=True)
def snapshots_agree_with_the_statistics_as_pages_move():
    tensors = [block(size) for size in (1, 1000, MIB, 3 * MIB, 5 * MIB + 7, 40 * MIB)]
    check_snapshot(tensors)
    del tensors[1::2]
    tensors += move_pages()
    check_snapshot(tensors)
    del tensors[-2:]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        tensors += [block(100 * MIB), block(700)]
    check_snapshot(tensors)
    torch.cuda.empty_cache()
    check_snapshot(tensors)
    tensors.clear()
    torch.cuda.empty_cache()
    assert torch.cuda.memory_snapshot() == []


@scenario
def segments_are_runs_of_pages_that_name_their_stream():
    side, small = torch.cuda.Stream(), block(1000)
    with torch.cuda.stream(side):
        large = block(40 * MIB)
    fields = ("segment_type", "total_size", "stream", "device", "segment_pool_id", "is_expandable")
    for tensor, want in [
        (small, ["small", 2 * MIB, 0, 0, NO_POOL, True]),
        (large, ["large", 48 * MIB, side.cuda_stream, 0, NO_POOL, True]),
    ]:
        segment = place_of(tensor.data_ptr())[0]
        assert [segment[field] for field in fields] == want
        assert [entry["state"] for entry in segment["blocks"]] == ["active_allocated", "inactive"]


@scenario
def memory_viz_renders_a_dumped_snapshot():
    record_history()
    with pytest.raises(torch.OutOfMemoryError):
        block(2**50)
    tensors = move_pages()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "snapshot.pickle")
        torch.cuda.memory._dump_snapshot(path)
        snapshot = pickle.loads(path.read_bytes())

    summary = _memory_viz.segsum(snapshot)
    assert "total_reserved: 256.0MiB" in summary
    assert f"total_allocated: {sum(map(len, tensors)) / MIB}MiB" in summary
    listing = _memory_viz.trace(snapshot)
    assert "raise OutOfMemoryError # 1.0PiB requested" in listing
    assert len(re.findall(r"^del \w+ # 16\.0MiB$", listing, re.MULTILINE)) == 8
    for plot in (_memory_viz.trace_plot, _memory_viz.segment_plot):
        embedded = re.search(r'"base64": "([^"]+)"', plot(snapshot))[1]
        assert pickle.loads(base64.b64decode(embedded)) == snapshot
