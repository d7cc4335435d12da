"""Time the four signal examples end to end, beside stock PyTorch."""

import sys
from importlib import import_module
from pathlib import Path

import torch

from gpu_timing import microseconds, peak_extra_bytes, require_gpu
from report import MIB, Report

# The batch of each, and how far its results may differ. The loss's gradient has a sign in it, which
# rounding can flip.
EXAMPLES = {
    "whisper_log_mel": (64, 1e-5),
    "stft_loss": (32, 1e-2),
    "hyena_block": (8, 1e-4),
    "fourier_layer": (32, 1e-4),
}


def main() -> None:
    report = Report(__file__)
    require_gpu()
    sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
    torch.manual_seed(0)
    for name, (batch, max_difference) in EXAMPLES.items():
        comparison = import_module(name).compare(batch)
        difference = comparison.difference()
        steps = comparison.keel, comparison.stock
        time, stock_time = map(microseconds, steps)
        extra, stock_extra = map(peak_extra_bytes, steps)
        report.record(
            name,
            batch=batch,
            difference=difference,
            stock={"us": stock_time, "extra_bytes": stock_extra},
            keel={"us": time, "extra_bytes": extra},
        )
        print(
            f"{name}: {time:.0f} µs against {stock_time:.0f}; "
            f"{extra / MIB:.0f} MiB against {stock_extra / MIB:.0f}"
        )
        report.check("the same results", difference < max_difference, f"{difference:.1e}")
    distance = import_module("whisper_log_mel").distance_from_transformers()
    report.record("whisper_log_mel", distance_from_transformers=distance)
    report.check("Whisper's features are those of transformers", distance < 1e-4, f"{distance:.1e}")
    report.finish(0)


if __name__ == "__main__":
    main()
