"""Five minutes of mixed, checked work under a tight limit, after which nothing may have grown."""

import argparse
import gc
import os
import time
import warnings
from pathlib import Path

import torch

import torch_keel
from gpu_timing import require_gpu
from report import MIB, Report, positive
from soaking import activities
from soaking.heap import heap
from soaking.laps import Tally, growth, run_lap
from torch_keel import devices, events, fft, memory
from workloads.repeatable import make_repeatable

LAPS = 15
LIMIT = 4096 * MIB
# By how much each reading may grow and still count as flat.
NOISE = {
    "host MiB": 16,
    "live heap KiB": 2048,
    "GPU MiB": 4,
    "reserved MiB": 0,
    "files": 0,
    "threads": 0,
    "events": 8,
}


def readings_at_rest() -> dict[str, int]:
    gc.collect()
    fft.get_plan_cache().clear()
    # cuBLAS has a workspace for each stream, and each lap's threads get the streams in a new order.
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.synchronize()
    time.sleep(0.5)  # Evicted plans are destroyed in the background.
    torch.cuda.empty_cache()
    process, gpu = Path("/proc/self"), devices.memory(0)
    resident = int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
    live, free = heap()
    return {
        "host MiB": resident // MIB,
        "live heap KiB": live // 1024,
        "free heap MiB": free // MIB,
        "GPU MiB": (gpu.total - gpu.free) // MIB,
        "reserved MiB": memory.stats()["cuda:0"]["reserved_bytes"] // MIB,
        "files": len(list((process / "fd").iterdir())),
        "threads": len(list((process / "task").iterdir())),
        "events": events.stats()["created"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=positive, default=300)
    seconds = parser.parse_args().seconds
    torch_keel.install("paged")
    require_gpu()
    make_repeatable()
    warnings.filterwarnings("ignore", "The CUDA Graph is empty")  # Its capture ran out of memory.
    torch.cuda.set_per_process_memory_fraction(LIMIT / devices.memory(0).total)
    fft.get_plan_cache().set_size(8)

    mix = activities.all_on(torch.device("cuda", 0))
    report, tally, readings = Report(__file__), Tally(), []
    for lap in range(LAPS):
        run_lap(mix, seconds / LAPS, tally, seed=lap, context=devices.launch_context)
        readings.append(readings_at_rest())
        print(f"Lap {lap + 1:2}:", ", ".join(f"{n} {name}" for name, n in readings[-1].items()))

    for name in mix:
        found = f"{tally.checked[name]} rounds, and {tally.refused[name]} that ran out of memory"
        report.check(f"{name}: right in every lap", tally.laps[name] == LAPS, found)
    recovered = sum(count > 0 for name, count in tally.refused.items() if name != "running out")
    report.check("at least three others ran out, and went on", recovered >= 3, str(recovered))
    for name, noise in NOISE.items():
        grown = growth([reading[name] for reading in readings])
        report.check(f"{name}: at most {noise} more", grown <= noise, f"{grown:+g}")
    report.finish(failures=0)


if __name__ == "__main__":
    main()
