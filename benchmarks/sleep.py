"""Sleep and wake on 20 GiB of tensors, beside a plain copy to and from pinned memory."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import torch

import torch_keel
from gpu_timing import microseconds, require_gpu
from report import MIB, Report
from torch_keel import memory

SIZE = 20 * 1024 * MIB
ROUNDS = 5
MIN_DROPPED_SIZE = 16 * MIB  # Smaller tensors are saved even with keep=False.


def make_tensors() -> list[torch.Tensor]:
    """Of a model's mixed sizes. The holes that are left on the way put some on aliases."""
    sizes = [112 * MIB, 32 * MIB, 16384, 8 * MIB, 250 * MIB, 16384, 109 * MIB]
    tensors: list[torch.Tensor] = []
    holes: list[torch.Tensor] = []
    while (left := SIZE - sum(tensor.nbytes for tensor in tensors)) > 0:
        size = min(left, sizes[len(tensors) % len(sizes)])
        tensors.append(torch.empty(size // 8, dtype=torch.int64, device="cuda").random_())
        holes = [*holes, tensors[-1].new_empty(4 * MIB)] if len(holes) < 20 else []
    return tensors


def seconds(action: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    action()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def cycles(keep: bool) -> tuple[float, float]:
    """The median times of a sleep and of a wake."""
    sleep = partial(memory.sleep, "model", keep)
    sleeps, wakes = zip(
        *((seconds(sleep), seconds(memory.wake)) for _ in range(ROUNDS)), strict=True
    )
    return statistics.median(sleeps), statistics.median(wakes)


def pinned_rates() -> list[float]:
    """In bytes a second, to the host and from it."""
    host = torch.empty(1024 * MIB, dtype=torch.uint8, pin_memory=True)
    gpu = host.cuda()
    copies = [
        partial(to.copy_, source, non_blocking=True) for to, source in ((host, gpu), (gpu, host))
    ]
    return [host.nbytes * 1e6 / microseconds(copy, calls=2) for copy in copies]


def main() -> None:
    torch_keel.install("paged")
    require_gpu()
    report, rates = Report(__file__), pinned_rates()
    with memory.tag("model"):
        tensors = make_tensors()
    weights = torch.empty(max(map(len, tensors)), dtype=torch.int64, device="cuda").random_()

    def checksums() -> list[float]:
        return [(tensor * weights[: len(tensor)]).sum().item() for tensor in tensors]

    before = checksums()
    torch.cuda.empty_cache()
    reserved = memory.stats()["tags"]["model"]["reserved_bytes"]
    free = torch.cuda.mem_get_info()[0]
    first = seconds(partial(memory.sleep, "model"))
    returned = torch.cuda.mem_get_info()[0] - free
    memory.wake()
    report.record(
        "first sleep",
        seconds=first,
        tensors=len(tensors),
        reserved_bytes=reserved,
        returned_bytes=returned,
    )
    print(f"{len(tensors)} tensors on {reserved / MIB:.0f} MiB")
    report.check(
        "98% returns to the driver", returned >= 0.98 * reserved, f"{returned / reserved:.1%}"
    )

    later = cycles(keep=True)
    found = f"{first:.2f} s, {first / later[0]:.2f} x"
    report.check("the first sleep at most 3 x a later one", first <= 3 * later[0], found)
    for name, taken, rate in zip(("saving", "restoring"), later, rates, strict=True):
        report.record(name, seconds=taken, bytes=SIZE, copy_bytes_per_second=rate)
        share = SIZE / taken / rate
        found = f"{taken:.3f} s, {SIZE / taken / 1e9:.1f} of {rate / 1e9:.1f} GB/s, {share:.0%}"
        report.check(f"{name} at 80% of the pinned copy rate", share >= 0.8, found)
    report.check("the contents are back", checksums() == before)

    dropping, waking = cycles(keep=False)
    report.record("dropping", seconds=dropping)
    report.record("waking", seconds=waking)
    found = f"{waking:.3f} s, and {dropping:.3f} s to drop"
    report.check("dropped memory wakes in under 0.2 s", waking < 0.2, found)
    is_dropped = [tensor.nbytes >= MIN_DROPPED_SIZE for tensor in tensors]
    as_promised = (
        not tensor.any() if dropped else now == earlier
        for tensor, dropped, now, earlier in zip(
            tensors, is_dropped, checksums(), before, strict=True
        )
    )
    report.check("large tensors hold zeros, and small ones their contents", all(as_promised))
    report.finish(failures=0)


if __name__ == "__main__":
    main()
