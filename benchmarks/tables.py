"""The Markdown of each generated region. A page names a region by its function here."""

import re
from collections.abc import Callable, Iterable, Mapping
from statistics import geometric_mean, median

from measured import (
    ALLOCATORS,
    MODELS,
    Results,
    Row,
    compiled_speedup,
    eager_speedup,
    mean_speedup,
    over_peak,
)

Column = Callable[[Row], object]
REGIONS: dict[str, Callable[[Results], str]] = {}


def region(function: Callable[[Results], str]) -> Callable[[Results], str]:
    REGIONS[function.__name__] = function
    return function


def table(title: str, rows: Mapping[str, Row], columns: Mapping[str, Column]) -> str:
    """A dash stands for what was not measured, and a column of dashes is left out."""

    def cell(column: Column, row: Row) -> str:
        try:
            return str(column(row))
        except KeyError:
            return "-"

    cells = {head: [cell(each, row) for row in rows.values()] for head, each in columns.items()}
    shown = [[title, *rows], *([head, *each] for head, each in cells.items() if set(each) != {"-"})]
    head, *body = (f"| {' | '.join(line)} |" for line in zip(*shown, strict=True))
    return "\n".join([head, "|---" * len(shown) + "|", *body])


def summary(measures: Mapping[str, str]) -> str:
    rows = {measure: {"found": found} for measure, found in measures.items()}
    return table("Measure", rows, {"Found": lambda row: row["found"]})


def paragraphs(*parts: str) -> str:
    return "\n\n".join(parts)


def labelled(rows: Mapping[str, Row], labels: Mapping[str, str]) -> dict[str, Row]:
    """The rows that have a label, under it."""
    return {label: rows[name] for name, label in labels.items() if name in rows}


def by_allocator(column: Column) -> dict[str, Column]:
    def under(name: str) -> Column:
        return lambda row: column(row[name])

    return {label: under(name) for name, label in ALLOCATORS.items()}


def whole(key: str) -> Column:
    return lambda row: f"{row[key]:.0f}"


def mib(size: float) -> str:
    return f"{size / 2**20:.0f}"


def span(values: Iterable[float]) -> str:
    ordered = sorted(values)
    return f"{ordered[0]:.2f} to {ordered[-1]:.2f}"


def operator_name(name: str) -> str:
    """From "fft 8x64 dim=1" to "`fft` 8 x 64 dim=1"."""
    return re.sub(r"^\w+", r"`\g<0>`", re.sub(r"(?<=\d)x(?=\d)", " x ", name))


# The machine, and the README


@region
def machine(results: Results) -> str:
    scripts: dict[str, list[str]] = {}
    for name, (about, _) in sorted(results.items()):
        gpu = f"{about['gpu']} with driver {about['driver']}" if "gpu" in about else "no GPU"
        setup = f"{gpu}, {about['cpus']} CPU cores and PyTorch {about['torch']}, on {about['date']}"
        scripts.setdefault(setup, []).append(f"`{name}.py`")
    usual, *others = sorted(scripts, key=lambda setup: -len(scripts[setup]))
    peers = {peer for about, _ in results.values() for peer in about["peers"].items()}
    return "\n".join(
        [
            f"- **Machine:** {usual}",
            *(f"- **For {', '.join(scripts[setup])}:** {setup}" for setup in others),
            f"- **Packages:** {', '.join(f'`{name}` {number}' for name, number in sorted(peers))}",
        ]
    )


@region
def caption(results: Results) -> str:
    about, rows = results["programs"]
    return (
        f"Over [{len(rows)} unmodified programs](docs/benchmarks.md#whole-programs), the geometric "
        f"mean of Keel's speedup is {mean_speedup(results, eager_speedup):.1f} in eager mode and "
        f"{mean_speedup(results, compiled_speedup):.1f} with `torch.compile`\n"
        f"({about['gpu']}, PyTorch {about['torch']})."
    )


@region
def headlines(results: Results) -> str:
    llama, pair = results["models"].rows["llama"], results["call_cost"].rows["1-thread-mixed"]
    stft = results["signal_operators"].rows["stft 400/160"]
    losses = ", with identical losses" if llama["keel"]["same_results"] else ""
    rows = {
        f"Llama fine-tuning: memory footprint over peak{losses}": {
            "stock": f"{over_peak(llama['native']):.2f} "
            f"({over_peak(llama['expandable_segments']):.2f} with `expandable_segments`)",
            "keel": f"{over_peak(llama['keel']):.2f}",
        },
        "An allocation and a free, of mixed sizes": {
            "stock": f"{pair['native']['pair_ns']:.0f} ns",
            "keel": f"{pair['keel']['pair_ns']:.0f} ns",
        },
        "An STFT of 64 clips of 30 s, with Whisper's window and hop": {
            side: f"{stft[side]['us']:.0f} µs" for side in ("stock", "keel")
        },
    }
    common = common_transforms(results)
    mean = geometric_mean(map(transform_speedup, common))
    return paragraphs(
        table("", rows, {"PyTorch": lambda row: row["stock"], "Keel": lambda row: row["keel"]}),
        f"Over [{len(common)} transforms](docs/benchmarks.md#transforms), the geometric mean of "
        f"Keel's speedup over the faster of `torch.fft` and CuPy is {mean:.2f}.",
    )


# The allocator


@region
def models(results: Results) -> str:
    about, rows = results["models"]
    named, runs = labelled(rows, MODELS), [run for row in rows.values() for run in row.values()]
    footprint = by_allocator(lambda run: f"{mib(run['footprint_bytes'])} ({over_peak(run):.2f})")
    peak: dict[str, Column] = {"Peak MiB": lambda row: mib(row["keel"]["peak_bytes"])}
    spread = max(max(run["timed_seconds"]) / min(run["timed_seconds"]) - 1 for run in runs)
    same = "identical" if all(run["same_results"] for run in runs) else "not identical"
    busy = span(run["streams_busy"] for run in rows["bert"].values())
    return paragraphs(
        table("Footprint in MiB (over the peak)", named, peak | footprint),
        table("Seconds", named, by_allocator(lambda run: f"{median(run['timed_seconds']):.3f}")),
        f"Each time is the median of {about['passes']} passes after a first, which differ by up to "
        f"{spread:.0%}. Results are {same} under all three allocators.\n"
        f"On average, {busy} of BERT's streams are busy.",
    )


SNAPSHOTS = {
    "graph_network": "Graph network",
    "llm_finetune": "LLM fine-tuning",
    "llm_generate": "LLM generation",
    "llm_lora_checkpointed": "LoRA with checkpointing",
    "serving_four_streams": "Serving on four streams",
    "vision_multiscale": "Vision at several scales",
}


def snapshots(results: Results) -> dict[str, Row]:
    return {SNAPSHOTS.get(name, name): row for name, row in results["replay"].rows.items()}


@region
def replay_footprints(results: Results) -> str:
    def under(name: str) -> Column:
        return lambda row: f"{row[name]['roomy']['footprint_bytes'] / row['peak_bytes']:.3f}"

    columns: dict[str, Column] = {
        "Peak MiB": lambda row: mib(row["peak_bytes"]),
        **{label: under(name) for name, label in ALLOCATORS.items()},
        "Keel, predicted": lambda row: f"{row['predicted_bytes'] / row['peak_bytes']:.3f}",
    }
    return table("Footprint over the peak", snapshots(results), columns)


@region
def replay_times(results: Results) -> str:
    def with_ballast(run: Row) -> str:
        return "Out of memory" if run["out_of_memory"] else f"{run['tight']['milliseconds']:.0f}"

    columns: dict[str, Column] = {
        "PyTorch's": lambda row: f"{row['cold_ms']['native']:.0f}",
        "Keel": lambda row: f"{row['cold_ms']['keel']:.0f}",
        "PyTorch's, with ballast": lambda row: with_ballast(row["native"]),
        "Keel, with ballast": lambda row: with_ballast(row["keel"]),
        "Keel's maps": lambda row: row["keel"]["tight"]["device_allocs"],
        "Keel's waits": lambda row: row["keel"]["tight"]["device_waits"],
    }
    title = f"Median ms of {results['replay'].about['repeats']} cold runs"
    return table(title, snapshots(results), columns)


@region
def replay_speed(results: Results) -> str:
    columns: dict[str, Column] = {
        "Millions of events": lambda row: ", ".join(f"{n / 1e6:g}" for n in row["events"]),
        "Seconds a million": lambda row: ", ".join(f"{s:.2f}" for s in row["seconds_per_million"]),
    }
    return table("Streams", results["replay_speed"].rows, columns)


@region
def patterns(results: Results) -> str:
    rows = results["patterns"].rows
    labels = {
        "long-lived": "400 lasting tensors of 1 to 10 MiB between temporaries",
        "growing-tensor": "One tensor that grows 500 times",
        "growing-kv-cache": "48 caches that grow 512 times",
    }
    columns: dict[str, Column] = {
        "Peak MiB": lambda row: mib(row["keel"]["peak_bytes"]),
        **by_allocator(lambda run: f"{over_peak(run):.2f}"),
    }
    return table("Footprint over the peak", labelled(rows, labels), columns)


@region
def steady_state(results: Results) -> str:
    rows = results["patterns"].rows
    early, late = rows["requests"]["1000"], rows["requests"]["5000"]
    training, last_steps = rows["training"], rows["outputs"]["last_steps"]
    return summary(
        {
            "Mappings after 1,000 requests of varying shape, and after 5,000": (
                f"{early['mappings']}, {late['mappings']}"
            ),
            "The growth of the process in between": (
                f"{mib(late['host_bytes'] - early['host_bytes'])} MiB"
            ),
            f"The last of {training['steps']} equal training steps to call the driver": (
                f"Step {training['last_step']}"
            ),
            f"The last step to map, in any of {len(last_steps)} loops that keep their output": (
                f"Step {max(last_steps)}"
            ),
        }
    )


@region
def loops(results: Results) -> str:
    about, rows = results["loops"]
    labels = {
        "checkpoint-load": "Allocating the weights of a 7B model",
        "small-kv-cache": "48 small caches that grow",
        "large-kv-cache": "48 large ones",
        "generate": "Hugging Face's `generate`",
        "varying-lengths": "Training at varying lengths",
        "empty-cache-each-step": "The same, with `empty_cache` at each step",
        "pinning": "Pinning batches",
    }
    columns = by_allocator(
        lambda run: f"{run['first_ms']:.1f}, {run['later_ms']:.1f} ({mib(run['reserved_bytes'])})"
    )
    return paragraphs(
        table("Loop", labelled(rows, labels), columns),
        f"The allocators take turns, and each figure is the least of {about['turns']}.",
    )


@region
def call_cost(results: Results) -> str:
    loads = {"1-thread": "1 thread", "record_stream": "`record_stream`", "8-threads": "8 threads"}
    sizes = {"mixed": "mixed sizes", "1MiB": "1 MiB", "8MiB": "8 MiB"}
    labels = {f"{load}-{size}": f"{loads[load]}, {sizes[size]}" for load in loads for size in sizes}
    rows = labelled(results["call_cost"].rows, labels)
    return table("ns a pair", rows, by_allocator(whole("pair_ns")))


@region
def live_blocks(results: Results) -> str:
    def growth(times: list[float]) -> str:
        return f"{times[0]:.0f}, {times[1]:.0f} ({times[1] / times[0]:.2f})"

    measured, rows = results["call_cost"].rows, {}
    for order, label in (("64", "64 of them in turn"), ("any", "Any, at random")):
        few, many = measured[f"{order} of 10,000"], measured[f"{order} of 100,000"]
        rows[label] = {name: {"ns": [few[name]["pair_ns"], many[name]["pair_ns"]]} for name in few}
    return table("Replacing", rows, by_allocator(lambda run: growth(run["ns"])))


@region
def sleep(results: Results) -> str:
    def beside_a_copy(row: Row) -> str:
        rate, copy_rate = row["bytes"] / row["seconds"] / 1e9, row["copy_bytes_per_second"] / 1e9
        return f"{row['seconds']:.3f} s: {rate:.1f} GB/s, and {copy_rate:.1f}"

    rows = results["sleep"].rows
    first = rows["first sleep"]
    returned = first["returned_bytes"] / first["reserved_bytes"]
    return summary(
        {
            "The share of the tag's pages that the driver gets back": f"{returned:.1%}",
            "The first sleep, which also pins its host memory": f"{first['seconds']:.3f} s",
            "Saving, beside a plain copy to pinned memory": beside_a_copy(rows["saving"]),
            "Restoring, beside a plain copy from it": beside_a_copy(rows["restoring"]),
            "Dropping the contents": f"{rows['dropping']['seconds']:.3f} s",
            "Waking what was dropped": f"{rows['waking']['seconds']:.3f} s",
        }
    )


@region
def spill(results: Results) -> str:
    about, rows = results["spill"]
    columns: dict[str, Column] = {
        "Peak MiB": lambda row: mib(row["roomy"]["peak_bytes"]),
        "Limit": lambda row: mib(row["limit_bytes"]),
        "Most on the GPU": lambda row: mib(row["tight"]["peak_reserved_bytes"]),
        "Spills a step": lambda row: f"{row['tight']['spills'] / about['steps']:.1f}",
        "ms a step, with no limit": lambda row: f"{row['roomy']['step_ms']:.0f}",
        "Spilling": lambda row: f"{row['tight']['step_ms']:.0f}",
        "Slowdown": lambda row: f"{row['tight']['step_ms'] / row['roomy']['step_ms']:.2f}",
        "Same losses": lambda row: "Yes" if row["same_losses"] else "No",
    }
    labels = {"varied": "128 to 1024 tokens", "longest": "All of 1024"}
    return table("Sequences", labelled(rows, labels), columns)


@region
def guard(results: Results) -> str:
    rows = results["guard"].rows
    labels = {
        "unchecked": "Unchecked",
        "guard": "`KEEL_ALLOCATOR=guard`",
        "memcheck, without caching": "memcheck, with `PYTORCH_NO_CUDA_MEMORY_CACHING=1`",
        "memcheck, with caching": "memcheck, with the cache, which hides those bugs",
    }
    columns: dict[str, Column] = {
        "ms": lambda row: f"{row['ms']:.1f}",
        "Over the guard's": lambda row: f"{row['ms'] / rows['guard']['ms']:.2f}",
    }
    title = f"A step of {rows['guard']['allocations']} allocations"
    return table(title, labelled(rows, labels), columns)


@region
def host_memory(results: Results) -> str:
    about, rows = results["host_memory"]
    labels = {
        "ms for (a * b + a).relu()": f"ms for `(a * b + a).relu()` on {about['threads']} threads",
        "page faults for it": "Its page faults",
        "MiB pinned for 300": "MiB pinned for a buffer of 300",
        "MiB pinned for 500 batches": "MiB pinned for the batches",
        "buffers made for them": "Buffers made for them",
        "ms for them": "ms for the batches, with the pinning",
    }
    columns: dict[str, Column] = {
        "PyTorch's": lambda row: f"{round(row['native'], 1):g}",
        "Keel": lambda row: f"{round(row['keel'], 1):g}",
    }
    return table("Measure", labelled(rows, labels), columns)


@region
def callbacks(results: Results) -> str:
    def through(caller: str) -> Column:
        return lambda row: f"{row[caller]['call_us']:.0f}, {row[caller]['resume_us']:.1f}"

    columns: dict[str, Column] = {
        "Rounds": whole("rounds"),
        "`cudaLaunchHostFunc`": through("cudaLaunchHostFunc"),
        "Keel": through("Keel"),
        "The next kernel, with no callback": lambda row: f"{row['nobody']['resume_us']:.1f}",
    }
    return table("The kernel's ms", results["callbacks"].rows, columns)


# Transforms and programs


def common_transforms(results: Results) -> list[Row]:
    return [row for row in results["transforms"].rows.values() if row["in_means"]]


def transform_speedup(row: Row) -> float:
    return float(min(row[peer] for peer in ("torch_us", "cupy_us") if peer in row) / row["keel_us"])


@region
def transforms(results: Results) -> str:
    about, rows = results["transforms"]
    columns: dict[str, Column] = {
        "Roofline": whole("roofline_us"),
        "`torch.fft`": whole("torch_us"),
        "CuPy": whole("cupy_us"),
        "VkFFT": whole("vkfft_us"),
        "Keel": whole("keel_us"),
        "Override": whole("override_us"),
        "Passes": whole("passes"),
        "/ roofline": lambda row: f"{row['keel_us'] / row['roofline_us']:.2f}",
        "Speedup": lambda row: f"{transform_speedup(row):.2f}",
    }
    vkfft = f" The peer is {about['vkfft']}." if "vkfft" in about else ""
    return paragraphs(
        f"A device copy runs at {about['copy_bytes_per_us'] / 1e6:.2f} TB/s.{vkfft}",
        table("Transform", {operator_name(name): row for name, row in rows.items()}, columns),
    )


@region
def transform_summary(results: Results) -> str:
    rows, common = results["transforms"].rows.values(), common_transforms(results)

    def mean(ratio: Callable[[Row], float]) -> str:
        return f"{geometric_mean(map(ratio, common)):.2f}"

    means = f"the geometric mean of the first {len(common)} rows"
    return summary(
        {
            f"Speedup: {means}": mean(transform_speedup),
            "The same for the override, over `torch.fft`": mean(
                lambda row: row["torch_us"] / row["override_us"]
            ),
            "The same for time over the roofline": mean(
                lambda row: row["keel_us"] / row["roofline_us"]
            ),
            f"Speedup in all {len(rows)} rows": span(map(transform_speedup, rows)),
            "An inverse's time over its forward transform's": span(
                row["inverse_us"] / row["keel_us"] for row in rows if "inverse_us" in row
            ),
            "Relative L2 error against double precision, over `torch.fft`'s": span(
                row["error_over_torchs"] for row in rows
            ),
        }
    )


@region
def transform_calls(results: Results) -> str:
    rows = results["transform_calls"].rows
    labels = {
        "gradient of x": "`irfft(rfft(x) * w)` and the gradient of `x`, at 16384 x 4096",
        "gradient of x and w": "The same with the gradient of `w` too, which is PyTorch's work",
        "small fft": "`fft` of 4 x 256, from Python",
        "small ifft": "`ifft` of the same, beside `torch.fft.fft`",
        "small irfft": "`irfft` of the same, beside `torch.fft.fft`",
        "new lengths": "`rfft` of 8 rows at each length from 3001 to 3200, with no cached kernels",
    }
    columns: dict[str, Column] = {
        "`torch.fft`": lambda row: f"{round(row['torch_us'], 1):,.10g}",
        "Keel": lambda row: f"{round(row['keel_us'], 1):,.10g}",
        "Speedup": lambda row: f"{row['torch_us'] / row['keel_us']:.2f}",
    }
    centered = [row["centered_us"] / row["plain_us"] for row in rows.values() if "plain_us" in row]
    return paragraphs(
        table("µs", labelled(rows, labels), columns),
        f"On {len(centered)} even and odd shapes, `centered=True` takes {span(centered)} times as "
        "long as the plain transform.",
    )


@region
def general_kernels(results: Results) -> str:
    rows = results["transform_calls"].rows
    lengths = {name.split()[1]: row for name, row in rows.items() if "general_us" in row}
    columns = {"General": whole("general_us"), "Specialized": whole("specialized_us")}
    return table("Length", lengths, columns)


BESIDE_STOCK: dict[str, Column] = {
    "PyTorch's µs": lambda row: f"{row['stock']['us']:.0f}",
    "Keel's µs": lambda row: f"{row['keel']['us']:.0f}",
    "Speedup": lambda row: f"{row['stock']['us'] / row['keel']['us']:.2f}",
    "PyTorch's MiB": lambda row: mib(row["stock"]["extra_bytes"]),
    "Keel's MiB": lambda row: mib(row["keel"]["extra_bytes"]),
}


@region
def signal_operators(results: Results) -> str:
    rows = {operator_name(name): row for name, row in results["signal_operators"].rows.items()}
    columns: dict[str, Column] = {
        "Roofline": whole("roofline_us"),
        **BESIDE_STOCK,
        "The result's MiB": lambda row: mib(row["output_bytes"]),
    }
    return table("Operator", rows, columns)


@region
def signal_models(results: Results) -> str:
    rows = results["signal_models"].rows
    labels = {
        "whisper_log_mel": "Whisper's log-mel front end",
        "stft_loss": "Multi-resolution STFT loss",
        "hyena_block": "Hyena-style block",
        "fourier_layer": "2-D Fourier layer",
    }
    columns: dict[str, Column] = {
        "Batch": whole("batch"),
        **BESIDE_STOCK,
        "Difference": lambda row: f"{row['difference']:.1e}",
    }
    distance = rows["whisper_log_mel"]["distance_from_transformers"]
    return paragraphs(
        table("Example", labelled(rows, labels), columns),
        f"Whisper's features are within {distance:.1e} of those of `transformers`.",
    )


@region
def programs(results: Results) -> str:
    rows = {f"`{name}`": row for name, row in results["programs"].rows.items()}

    def milliseconds(way: str) -> Column:
        return lambda row: f"{row[way]['ms']:.2f}"

    def over_stock(key: str) -> str:
        return span(
            row[way.replace("stock", "keel")][key] / row[way][key]
            for row in rows.values()
            for way in ("stock", "stock compiled")
            if way in row
        )

    columns: dict[str, Column] = {
        "Stock": milliseconds("stock"),
        "Stock, compiled": milliseconds("stock compiled"),
        "Keel": milliseconds("keel"),
        "Keel, compiled": milliseconds("keel compiled"),
        "Eager speedup": lambda row: f"{eager_speedup(row):.2f}",
        "Compiled speedup": lambda row: f"{compiled_speedup(row):.2f}",
        "Compiled MiB: stock, Keel": lambda row: ", ".join(
            mib(row[way]["extra_bytes"]) for way in ("stock compiled", "keel compiled")
        ),
    }
    measures = {
        "Eager speedup: the geometric mean": f"{mean_speedup(results, eager_speedup):.2f}",
        "Compiled speedup: the geometric mean": f"{mean_speedup(results, compiled_speedup):.2f}",
        "Time over stock's in the same mode": over_stock("ms"),
        "Memory over stock's in the same mode": over_stock("extra_bytes"),
        "Error against double precision, over stock's in the same mode": over_stock("error"),
    }
    return paragraphs(
        table("Program", rows, columns),
        summary(measures),
        table("Program", rows, {"What it is": lambda row: row["description"].rstrip(".")}),
    )
