import importlib
import re
from dataclasses import dataclass

import pytest

from support import ROOT, run_python
from torch_keel._cli.compare import schedule

MIB = 2**20


@pytest.fixture
def demo(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module("demo")


def losses(output):
    return [tuple(map(float, pair)) for pair in re.findall(r"Loss ([\d.]+) -> ([\d.]+)", output)]


def test_without_a_gpu_it_says_what_it_simulated_and_left_out():
    output = run_python(ROOT / "examples" / "demo.py", CUDA_VISIBLE_DEVICES="").stdout
    assert re.search(r"Simulated: .*\nIt fits in 4.00 GiB", output)
    assert output.count("Not run, for want of a GPU") == 2
    ((first, last),) = losses(output)
    assert last < 0.05 * first


def test_a_failed_side_is_shown_by_its_last_line(demo, tmp_path, monkeypatch, capsys):
    (tmp_path / "job.py").write_text("import os\nprint('fft', os.environ['KEEL_FFT'])")
    monkeypatch.setattr(demo, "FOLDER", tmp_path)
    monkeypatch.delenv("KEEL_FFT", raising=False)
    demo.compare("job.py", schedule.timed_turns(1))
    output = capsys.readouterr().out
    assert "The end of its error:\n    KeyError: 'KEEL_FFT'\n" in output
    assert re.search(r"Its output under Keel: +fft 1\n", output)


@dataclass(eq=False)
class Block:
    size: int
    address: int | None = None  # Of the tensor that lives in it.


def fits_native_allocator(history, limit):
    """By the rules of the large pool in c10/cuda/CUDACachingAllocator.cpp, on one stream."""
    segments = []
    for entry in history:
        size = entry["size"]
        if size <= MIB:
            continue
        if entry["action"] == "free":
            for blocks in segments:
                for i in reversed(range(len(blocks))):
                    if blocks[i].address == entry["addr"]:
                        blocks[i].address = None
                    if [block.address for block in blocks[i : i + 2]] == [None, None]:
                        blocks[i].size += blocks.pop(i + 1).size
            continue
        free = [(b, s) for s in segments for b in s if b.address is None and b.size >= size]
        if not free:
            new = Block(20 * MIB if size < 10 * MIB else -(-size // (2 * MIB)) * 2 * MIB)
            if sum(b.size for s in segments for b in s) + new.size > limit:
                segments = [s for s in segments if any(b.address is not None for b in s)]
            if sum(b.size for s in segments for b in s) + new.size > limit:
                return False
            segments.append([new])
            free = [(new, segments[-1])]
        block, blocks = min(free, key=lambda pair: pair[0].size)
        block.address = entry["addr"]
        if block.size - size > MIB:
            blocks.insert(blocks.index(block) + 1, Block(block.size - size))
            block.size = size
    return True


@pytest.mark.parametrize("workspace", [8 * MIB, 32 * MIB])
def test_the_fragmenting_job_cannot_fit_pytorchs_allocator(demo, workspace):
    history = demo.record_fragmenting_job()
    cublas = {"action": "alloc", "addr": 0, "size": workspace}
    limit = demo.fragmenting_job.MEMORY_LIMIT
    assert not fits_native_allocator([cublas, *history], limit + 256 * MIB)
    assert fits_native_allocator([cublas, *history], 2 * limit)


@pytest.mark.gpu
@pytest.mark.exclusive
def test_on_a_gpu_only_keel_finishes_the_fragmenting_job():
    job = ROOT / "examples" / "fragmenting_job.py"
    assert "OutOfMemoryError" in run_python(job, check=False).stderr
    assert "Finished 4 batches" in run_python(job, KEEL_ALLOCATOR="paged").stdout


@pytest.mark.gpu
@pytest.mark.exclusive
def test_on_a_gpu_it_shows_both_jobs_on_both_sides():
    memory, speed = run_python(ROOT / "examples" / "demo.py").stdout.split("2. Speed")
    assert re.search(r"Result +failed +finished", memory)
    assert "CUDA out of memory" in memory
    assert "examples/spectral_job.py" in speed
    assert re.search(r"Time after start-up: .* interval", speed)
    stock, keel = losses(speed)
    assert keel == pytest.approx(stock, rel=1e-2)
    assert keel[1] < 0.05 * keel[0]
