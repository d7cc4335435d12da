"""python -m torch_keel replay: would this job fit, and what would each strategy reserve?"""

import gc
import importlib.util
import json as json_text
import sys
from functools import partial
from pathlib import Path
from typing import Any

from torch_keel._cli import snapshot_file, trace
from torch_keel._cli.progress import Progress

Report = dict[str, Any]


def _size(count: int) -> str:
    unit = min(max(count.bit_length() - 1, 10) // 10, 3)
    return f"{count / 1024**unit:.2f} {'KMG'[unit - 1]}iB"


def _of_all_devices(devices: list[Report]) -> Report:
    """A limit holds for each device, so the bytes are those of the fullest."""
    strategies = {}
    for name in devices[0]["strategies"]:
        each = [device["strategies"][name] for device in devices]
        strategies[name] = {
            "held_bytes": max(one["held_bytes"] for one in each),
            "page_maps": sum(one["page_maps"] for one in each),
            "fits": all(one["fits"] for one in each),
        }
    recorded = [device["recorded_held_bytes"] for device in devices]
    return {
        "peak_bytes": max(device["peak_bytes"] for device in devices),
        "recorded_held_bytes": max(filter(None, recorded), default=None),
        "strategies": strategies,
    }


def _print_device(device: Report, has_limit: bool) -> None:
    peak = device["peak_bytes"]
    print(f"cuda:{device['device']}: a peak of {_size(peak)} in {device['events']:,} events")
    if earlier := device["earlier_bytes"]:
        print(f"  The history starts in mid-run. The {_size(earlier)} then live is counted.")
    if needed := device["needed_at_last_failure_bytes"]:
        print(f"  The job ran out of memory, at last when it needed {_size(needed)}. Requests that")
        print("  failed are not replayed, so if it ended there, it needs more than is shown.")
    print(f"  {'':10}{'reserved':>14}{'/ peak':>9}{'mappings':>12}{'  fits' * has_limit}")
    if recorded := device["recorded_held_bytes"]:
        print(f"  {'recorded':10}{_size(recorded):>14} {recorded / peak:8.2f}")
    for name, one in device["strategies"].items():
        reserved, verdict = one["held_bytes"], "  yes" if one["fits"] else "  no"
        row = f"  {name:10}{_size(reserved):>14} {reserved / peak:8.2f}{one['page_maps']:12,}"
        print(row + verdict * has_limit)


def _replay(snapshot: Path, limit: str | None, as_json: bool, picture: Path | None) -> bool:
    from torch_keel._cli.simulation import simulate
    from torch_keel._library import api

    gpu_size = None if limit is None else api.parse_gpu_size(limit)
    if picture is not None:
        if importlib.util.find_spec("matplotlib") is None:
            raise ValueError(
                f"--plot needs matplotlib. Run: {sys.executable} -m pip install matplotlib"
            )
        from torch_keel._cli import plot

        plot.check_path(picture)

    gc.disable()  # It would walk the millions of records again and again, and find nothing.
    progress = Progress()
    loaded = snapshot_file.load(snapshot, partial(progress, "Loading"))
    runs = [
        (one, simulate(one, gpu_size, progress=partial(progress, f"Replaying cuda:{one.device}")))
        for one in trace.from_snapshot(loaded, partial(progress, "Reading the history"))
    ]
    devices: list[Report] = [
        {
            "device": one.device,
            "events": len(one) - one.earlier_blocks,
            "peak_bytes": one.peak,
            "earlier_bytes": one.earlier_bytes,
            "needed_at_last_failure_bytes": one.failures[-1] if one.failures else None,
            "recorded_held_bytes": max((size for _, size in one.recorded_reserved), default=None),
            "strategies": {
                name: {
                    "held_bytes": outcome.reserved_bytes,
                    "page_maps": outcome.page_maps,
                    "fits": outcome.fits,
                }
                for name, outcome in outcomes.items()
            },
        }
        for one, outcomes in runs
    ]
    overall = _of_all_devices(devices)
    fits: bool = overall["strategies"]["paged"]["fits"]
    if as_json:
        print(json_text.dumps(overall | {"limit_bytes": gpu_size, "devices": devices}, indent=2))
    else:
        for device in devices:
            _print_device(device, has_limit=gpu_size is not None)
        if gpu_size is not None:
            print(f"Under paged it {'fits' if fits else 'does not fit'} in {_size(gpu_size)}.")
            print("CUDA and its libraries are not counted. They take about 0.5 GiB more of a GPU.")
    if picture is not None:
        plot.save(picture, runs, gpu_size)
    return fits


def run(snapshot: Path, limit: str | None, json: bool, plot: Path | None) -> int:
    """The exit status."""
    try:
        return 0 if _replay(snapshot.expanduser(), limit, json, plot and plot.expanduser()) else 1
    except snapshot_file.SnapshotError as error:
        print(f"{snapshot} cannot be replayed: {error}.", file=sys.stderr)
    except Exception as error:  # Python's own status for one would here mean "does not fit".
        print(str(error) or repr(error), file=sys.stderr)
    return 2
