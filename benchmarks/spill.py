"""Fine-tuning whose peak is 1.2 times its limit, beside the same run with no limit."""

import json
import os
import time

import torch

from fresh_process import is_a_side, run_side
from gpu_timing import require_gpu
from report import MIB, Report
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
    figures = {"losses": losses, "step_ms": seconds * 1e3 / STEPS, "peak_bytes": peak}
    return memory.stats()["cuda:0"] | figures


def main() -> None:
    require_gpu()
    report = Report(__file__, steps=STEPS)
    for name, most in MAX_SLOWDOWN.items():
        variables = {"KEEL_ALLOCATOR": "paged", "LENGTHS": name}
        roomy = run_side(variables)
        limit = int(roomy["peak_bytes"] / 1.2)
        tight = run_side(variables | {"KEEL_ALLOC_CONF": f"limit:{limit},spill:4G"})
        same_losses = tight.pop("losses") == roomy.pop("losses")
        report.record(name, limit_bytes=limit, same_losses=same_losses, roomy=roomy, tight=tight)
        print(
            f"{name} lengths: peak {roomy['peak_bytes'] / MIB:.0f} MiB, limit {limit / MIB:.0f}, "
            f"at most {tight['peak_spilled_bytes'] / MIB:.0f} spilled. A step has "
            f"{tight['spills'] / STEPS:.1f} spills, and takes {tight['step_ms']:.0f} ms "
            f"against {roomy['step_ms']:.0f}."
        )
        slowdown = tight["step_ms"] / roomy["step_ms"]
        report.check(f"at most {most} x slower", slowdown <= most, f"{slowdown:.2f}")
        report.check("the same losses", same_losses)
        report.check("reserved within the limit", tight["peak_reserved_bytes"] <= limit)
    report.finish(failures=0)


if __name__ == "__main__":
    if is_a_side():
        print(json.dumps(train(same_length=os.environ["LENGTHS"] == "longest")))
    else:
        main()
