"""Train one Fourier model under stock PyTorch and under Keel, and print both side by side."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from fourier_model import Run, train

MIB = 2**20
Column = dict[str, str]


def describe(run: Run) -> Column:
    later_steps = run.step_seconds[len(run.step_seconds) // 2 :]
    return {
        "first loss": f"{run.losses[0]:.5f}",
        "last loss": f"{run.losses[-1]:.5f}",
        "step time, second half": f"{statistics.mean(later_steps) * 1e3:.2f} ms",
    }


def describe_memory(peak: int, reserved: int) -> Column:
    return {
        "peak memory in use": f"{peak / MIB:.0f} MiB",
        "memory reserved": f"{reserved / MIB:.0f} MiB",
        "reserved over peak": f"{reserved / peak:.2f}",
    }


def print_table(stock: Column, keel: Column) -> None:
    print(f"\n{'':26}{'stock PyTorch':>16}{'Keel':>16}")
    for row, value in keel.items():
        print(f"{row:26}{stock.get(row, '-'):>16}{value:>16}")


def train_on_gpu() -> Column:
    """One side of the comparison, as this process's KEEL_ALLOCATOR says."""
    with_keel = torch.cuda.get_allocator_backend() == "keel"
    if with_keel:
        import torch_keel
    fft = torch_keel.fft if with_keel else torch.fft
    column = describe(train(fft, "cuda", steps=300, width=64, largest_batch=256))
    column |= describe_memory(torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved())
    column["plan cache hits"] = "not counted"
    if with_keel:
        counts = torch_keel.fft.get_plan_cache().stats()
        column["plan cache hits"] = f"{counts['hits']} of {counts['hits'] + counts['misses']}"
    return column


def compare_on_gpu() -> None:
    """A process has one allocator for life, so each side gets its own."""

    def side(allocator: str) -> Column:
        environment = {
            k: v for k, v in os.environ.items() if allocator or not k.startswith("KEEL_")
        }
        environment["KEEL_ALLOCATOR"] = allocator
        command = [sys.executable, __file__, "--one-side"]
        column: Column = json.loads(subprocess.check_output(command, env=environment))
        return column

    print(f"Training a Fourier neural operator twice on {torch.cuda.get_device_name()}.")
    print_table(side(""), side("paged"))


def record_allocations(profile: torch.profiler.profile) -> list[dict[str, object]]:
    """Each allocation and free, as in a memory snapshot's history."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.json"
        profile.export_chrome_trace(str(path))
        events = json.loads(path.read_text())["traceEvents"]
    memory = sorted((e for e in events if e.get("name") == "[memory]"), key=lambda e: e["ts"])
    return [
        {"action": "alloc" if size > 0 else "free", "addr": address, "size": abs(size), "stream": 0}
        for address, size in ((event["args"]["Addr"], event["args"]["Bytes"]) for event in memory)
    ]


def compare_without_gpu() -> None:
    from torch_keel import fft
    from torch_keel._cli import simulation, trace

    print("No GPU can be used here, so a smaller model trains on the CPU.")
    size = {"steps": 40, "width": 16, "largest_batch": 64}
    stock = describe(train(torch.fft, "cpu", **size))
    keel = describe(train(fft, "cpu", **size))
    os.environ["KINETO_LOG_LEVEL"] = "6"  # Or the profiler complains that there is no GPU.
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True, acc_events=True
    ) as profile:
        train(fft, "cpu", **size)
    events = trace.from_entries(record_allocations(profile), segments=[])
    reserved = simulation.simulate(events, strategies=["paged"])["paged"].reserved_bytes
    print_table(stock, keel | describe_memory(events.peak, reserved))
    print(
        f"\nThe memory rows are simulated: the run's {len(events)} allocations and frees went"
        "\nthrough Keel's allocator on a simulated GPU."
        "\nNot run, for want of a GPU: Keel's kernels, cuFFT, the plan cache, the prefetch stream,"
        "\nand both allocators on real memory. CPU transforms are ATen's, so expect no speed-up."
    )


def main() -> None:
    if sys.argv[1:] == ["--one-side"]:
        print(json.dumps(train_on_gpu()))
        return
    import torch_keel

    if torch_keel.status()["cuda"] and torch.cuda.is_available():
        compare_on_gpu()
    else:
        compare_without_gpu()


if __name__ == "__main__":
    main()
