"""Runs two plain PyTorch programs with and without Keel, as `python -m torch_keel compare` does.

To stay under a minute, it makes fewer runs than that command, and none under the profiler.
"""

import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import fragmenting_job
import torch_keel
from torch_keel._cli import simulation, trace
from torch_keel._cli.compare import noise, process, schedule, summary, table
from torch_keel._cli.compare.process import SIDES
from torch_keel._cli.compare.schedule import Turn

FOLDER = Path(__file__).parent
GIB = 2**30


def run_side_by_side() -> schedule.Runs:
    """The fragmenting job is not timed, so both sides run at once. So does the spectral job's
    warm-up, which compiles Keel's kernels."""
    turns = schedule.timed_turns(1)
    with ThreadPoolExecutor() as threads:
        threads.submit(process.run, [str(FOLDER / "spectral_job.py")], "keel")
        job = [str(FOLDER / "fragmenting_job.py")]
        return list(threads.map(lambda turn: (turn, process.run(job, turn.side)), turns))


def compare(program: str, turns: list[Turn]) -> summary.Summary:
    return report(program, schedule.execute([str(FOLDER / program)], turns))


def report(program: str, runs: schedule.Runs) -> summary.Summary:
    result = summary.summarize([str(FOLDER / program)], runs)
    for side in SIDES:
        if failure := result[side]["failure"]:
            failure["error"] = failure["error"].rpartition("\n")[2]  # Without the traceback.
    print(f"\n{table.render(result)}\n", flush=True)
    for side, name in SIDES.items():
        if output := result[side]["output"]:
            print(f"Its output under {name + ':':15}{output}", flush=True)
    return result


class AllocationRecorder(TorchDispatchMode):
    """Notes when each storage is made and freed, as a memory snapshot's history does."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.history: list[dict[str, Any]] = []
        self._live: set[int] = set()

    def _free(self, entry: dict[str, Any]) -> None:
        self._live.remove(entry["addr"])
        self.history.append(entry | {"action": "free"})

    def __torch_dispatch__(
        self,
        operator: Callable[..., object],
        types: object,
        arguments: tuple[object, ...] = (),
        options: dict[str, object] | None = None,
    ) -> object:
        result = operator(*arguments, **options or {})
        if isinstance(result, torch.Tensor):
            storage = result.untyped_storage()
            if id(storage) not in self._live:
                entry = {"addr": id(storage), "size": storage.nbytes(), "stream": 0}
                self._live.add(id(storage))
                self.history.append(entry | {"action": "alloc"})
                weakref.finalize(storage, self._free, entry)
        return result


def record_fragmenting_job() -> list[dict[str, Any]]:
    """Its allocations at full size. Meta tensors have sizes but no memory."""
    recorder = AllocationRecorder()
    with recorder:
        fragmenting_job.predict("meta")
    return recorder.history


def simulate_fragmenting_job() -> bool:
    """Whether it fits under Keel."""
    events = trace.from_entries(record_fragmenting_job(), segments=[])
    limit = fragmenting_job.MEMORY_LIMIT
    paged = simulation.simulate(events, limit, strategies=["paged"])["paged"]
    print(
        f"Simulated: the job's {len(events)} allocations and frees went through Keel's allocator"
        f" on a simulated GPU.\nIt {'fits' if paged.fits else 'does not fit'} in"
        f" {limit / GIB:.2f} GiB, with a peak of {events.peak / GIB:.2f} GiB allocated and"
        f" {paged.reserved_bytes / GIB:.2f} GiB reserved."
        "\nNot run, for want of a GPU: the job itself, and PyTorch's allocator."
    )
    return paged.fits


def run_spectral_job_on_cpu() -> bool:
    """Whether it finishes under Keel."""
    run = process.run([str(FOLDER / "spectral_job.py")], "keel")
    print(
        "A small version ran on the CPU with Keel loaded, and printed:"
        f"\n    {run.stderr_tail if run.exit_code else run.stdout_tail}"
        "\nNot run, for want of a GPU: Keel's kernels and cuFFT. Keel leaves transforms on the CPU"
        "\nto PyTorch, so there is no speed to compare."
    )
    return run.exit_code == 0


def main() -> int:
    has_gpu = torch_keel.status()["cuda"] and torch.cuda.is_available()

    print("1. Memory: examples/fragmenting_job.py fragments the GPU's memory.\n", flush=True)
    if has_gpu:
        fits = not report("fragmenting_job.py", run_side_by_side())["keel"]["failure"]
    else:
        fits = simulate_fragmenting_job()

    print("\n2. Speed: examples/spectral_job.py spends its time in torch.fft.\n", flush=True)
    if has_gpu:
        turns = schedule.timed_turns(noise.MIN_RUNS)
        finishes = not compare("spectral_job.py", turns)["keel"]["failure"]
    else:
        finishes = run_spectral_job_on_cpu()

    print("\nTry it on your own program: python -m torch_keel compare train.py ARGS")
    return 0 if fits and finishes else 1


if __name__ == "__main__":
    raise SystemExit(main())
