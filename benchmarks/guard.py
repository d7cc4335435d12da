"""A small training step under the guard allocator, beside compute-sanitizer's memcheck."""

import json
import os
import shutil
import statistics
import sys
import time

import torch

from fresh_process import is_a_side, run_side
from gpu_timing import require_gpu
from report import Report

SPEED_TARGET = 5


def train() -> dict[str, float]:
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(512, 8, dropout=0, batch_first=True, device="cuda")
    model = torch.nn.TransformerEncoder(layer, 2)
    optimizer = torch.optim.AdamW(model.parameters())
    data, wanted = torch.randn(2, 16, 128, 512, device="cuda")
    seconds = []
    for _ in range(7):
        before, start = torch.cuda.memory_stats()["allocation.all.allocated"], time.perf_counter()
        loss = torch.nn.functional.mse_loss(model(data), wanted)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    allocations = torch.cuda.memory_stats()["allocation.all.allocated"] - before
    return {
        "ms": statistics.median(seconds[2:]) * 1e3,
        "loss": loss.item(),
        "allocations": allocations,
    }


def main() -> None:
    require_gpu()
    tool = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    if tool is None:
        sys.exit("This benchmark needs compute-sanitizer, which comes with the CUDA toolkit.")
    memcheck = (tool, "--tool", "memcheck", "--log-file", os.devnull)
    report = Report(__file__)
    sides = {}
    for name, variables, under in (
        ("unchecked", {}, ()),
        ("guard", {"KEEL_ALLOCATOR": "guard"}, ()),
        # Inside one of the cache's segments, memcheck sees no overrun and no use after a free.
        ("memcheck, without caching", {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}, memcheck),
        ("memcheck, with caching", {}, memcheck),
    ):
        sides[name] = run_side(variables, under)
        report.record(name, **sides[name])
    print(f"A step makes {sides['guard']['allocations']} allocations.")
    speeds = {name: side["ms"] / sides["guard"]["ms"] for name, side in sides.items()}
    for name, side in sides.items():
        print(f"  {name:28}{side['ms']:9.1f} ms{speeds[name]:6.1f} x   loss {side['loss']:.6f}")
    speed = speeds["memcheck, without caching"]
    target = f"{SPEED_TARGET} x as fast as a memcheck that finds the same bugs"
    report.check(target, speed >= SPEED_TARGET, f"{speed:.1f} x")
    report.finish(failures=0)


if __name__ == "__main__":
    if is_a_side():
        print(json.dumps(train()))
    else:
        main()
