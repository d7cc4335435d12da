"""The regions for transforms, signal operators and whole programs."""

from collections.abc import Callable
from statistics import geometric_mean

from measured import Results, Row, compiled_speedup, eager_speedup, mean_speedup
from tables.markdown import (
    Column,
    labelled,
    mib,
    operator_name,
    paragraphs,
    region,
    span,
    summary,
    table,
    whole,
)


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
    rows = results["transforms"].rows.values()

    def mean(ratio: Callable[[Row], float]) -> str:
        return f"{geometric_mean(map(ratio, rows)):.2f}"

    return summary(
        {
            f"Speedup: the geometric mean of the {len(rows)} rows": mean(transform_speedup),
            "The same for the override, over `torch.fft`": mean(
                lambda row: row["torch_us"] / row["override_us"]
            ),
            "The same for time over the roofline": mean(
                lambda row: row["keel_us"] / row["roofline_us"]
            ),
            "The least and the most speedup": span(map(transform_speedup, rows)),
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
