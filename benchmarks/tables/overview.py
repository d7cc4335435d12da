"""The regions that span several scripts: the machine, and the README's figures."""

from statistics import geometric_mean

from measured import Results, compiled_speedup, eager_speedup, mean_speedup, over_peak
from tables.markdown import paragraphs, region, table
from tables.transforms import transform_speedup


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
        f"Over [{len(rows)} unmodified programs that use FFTs](docs/benchmarks.md#whole-programs), "
        "the geometric mean of Keel's speedup is "
        f"{mean_speedup(results, eager_speedup):.1f} in eager mode and "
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
    transforms = results["transforms"].rows.values()
    mean = geometric_mean(map(transform_speedup, transforms))
    return paragraphs(
        table("", rows, {"PyTorch": lambda row: row["stock"], "Keel": lambda row: row["keel"]}),
        f"Over [{len(transforms)} transforms](docs/benchmarks.md#transforms), the geometric mean "
        f"of Keel's speedup over the faster of `torch.fft` and CuPy is {mean:.2f}.",
    )
