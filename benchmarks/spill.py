"""Fine-tuning whose peak is 1.2 times its limit, beside the same run with no limit."""

import json
import os
import time

import torch

from fresh_process import is_a_side, run_side
from gpu_timing import require_gpu
from report import MIB, Targets
from torch_keel import memory
from workloads.repeatable import make_repeatable

STEPS = 12
MAX_SLOWDOWN = {"varied": 1.3, "longest": 2.5}


def train(same_length: bool) -> dict[str, object]:
    from workloads.llama_finetune import Workload

    make_repeatable()
    workload = Workload(steps=STEPS)
    if same_length:
        workload.batches = [torch.randint(1000, (8, 1024)) for _ in range(STEPS)]
    losses = workload.run()
    torch.cuda.reset_accumulated_memory_stats()
    start = time.perf_counter()
    losses += workload.run()
    seconds = time.perf_counter() - start
    peak = torch.cuda.memory_stats()["requested_bytes.all.peak"]
    return memory.stats()["cuda:0"] | {"losses": losses, "step": seconds / STEPS, "peak": peak}


def main() -> None:
    require_gpu()
    targets = Targets()
    for name, most in MAX_SLOWDOWN.items():
        variables = {"KEEL_ALLOCATOR": "paged", "LENGTHS": name}
        roomy = run_side(variables)
        limit = int(roomy["peak"] / 1.2)
        tight = run_side(variables | {"KEEL_ALLOC_CONF": f"limit:{limit},spill:4G"})
        print(
            f"{name} lengths: peak {roomy['peak'] / MIB:.0f} MiB, limit {limit / MIB:.0f}, at most "
            f"{tight['peak_spilled_bytes'] / MIB:.0f} spilled. A step has "
            f"{tight['spills'] / STEPS:.1f} spills, and takes {tight['step'] * 1e3:.0f} ms "
            f"against {roomy['step'] * 1e3:.0f}."
        )
        slowdown = tight["step"] / roomy["step"]
        targets.check(f"at most {most} x slower", slowdown <= most, f"{slowdown:.2f}")
        targets.check("the same losses", tight["losses"] == roomy["losses"])
        targets.check("reserved within the limit", tight["peak_reserved_bytes"] <= limit)
    targets.finish(failures=0)


if __name__ == "__main__":
    if is_a_side():
        print(json.dumps(train(same_length=os.environ["LENGTHS"] == "longest")))
    else:
        main()
