"""Run one Llama fine-tuning loop under each allocator, and compare losses and memory."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch

WORKLOAD = Path(__file__).parent / "workloads" / "llama_finetune.py"
ALLOCATORS = {
    "native": {},
    "expandable_segments": {"PYTORCH_ALLOC_CONF": "expandable_segments:True"},
    "keel paged": {"KEEL_ALLOCATOR": "paged"},
}
MOST_HELD_OVER_PEAK = 1.15


def run(settings: dict[str, str]) -> dict[str, Any]:
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("KEEL_", "PYTORCH_"))}
    output = subprocess.check_output([sys.executable, WORKLOAD], env=clean | settings)
    figures: dict[str, Any] = json.loads(output)
    return figures


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("The benchmarks need a GPU, and none can be used here.")
    runs = {name: run(settings) for name, settings in ALLOCATORS.items()}
    native, keel = runs["native"], runs["keel paged"]
    if keel["backend"] != "keel":
        sys.exit("KEEL_ALLOCATOR had no effect. Install torch-keel, or run: make bench")

    print("Reserved is the allocator's count, and taken the driver's, both over the peak in use.")
    print(f"{'':20}{'peak MiB':>10}{'reserved':>10}{'taken':>8}{'seconds':>9}   losses")
    for name, figures in runs.items():
        peak, losses = figures["peak"], figures["losses"]
        print(
            f"{name:20}{peak / 2**20:10.0f}{figures['reserved'] / peak:10.3f}"
            f"{figures['taken_from_card'] / peak:8.3f}{figures['seconds']:9.2f}"
            f"   {losses[0]:.4f} to {losses[-1]:.4f},"
            f" {'identical to' if losses == native['losses'] else 'DIFFERENT from'} native's"
        )
    met = keel["taken_from_card"] <= MOST_HELD_OVER_PEAK * keel["peak"]
    print(f"Target, at most {MOST_HELD_OVER_PEAK} times the peak: {'met' if met else 'MISSED'}")
    if not met or keel["losses"] != native["losses"]:
        sys.exit(1)


if __name__ == "__main__":
    main()
