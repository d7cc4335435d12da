import re
import runpy
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import ROOT, run_python
from test_distributed import torchrun

ON_A_GPU = {
    "strategies": ("naive", r"\n +10000 +12288 +12288 +12288\n"),
    "pinned_batches": ("paged", r"^200 batches went through \d\d? pinned buffers"),
    "plan_cache": ("native", r"(?s)^3 / 3 \(counts\).*is a Plan1d.*Without it, 2 plans"),
    "inference_server": ("paged", r"\n6[34] of 64 answers agree"),
    "sleep_and_wake": (
        "paged",
        r"(?s)asleep +\d\d?\d? MiB .* saved, kv_cache dropped.*answer: True",
    ),
}


def run_example(name, **variables):
    return run_python(ROOT / "examples" / f"{name}.py", check=False, **variables)


@pytest.fixture(scope="module")
def runs():
    with ThreadPoolExecutor() as threads:
        return {
            name: threads.submit(run_example, name, KEEL_ALLOCATOR=strategy)
            for name, (strategy, _) in ON_A_GPU.items()
        }


@pytest.mark.gpu
@pytest.mark.parametrize("name", ON_A_GPU)
def test_example_on_a_gpu(runs, name):
    done = runs[name].result()
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(ON_A_GPU[name][1], done.stdout), done.stdout


@pytest.mark.gpu
def test_the_spill_example():
    done = run_example(
        "over_the_limit", KEEL_ALLOCATOR="paged", KEEL_ALLOC_CONF="limit:1G,spill:512M"
    )
    assert re.fullmatch(r"(?s).* GPU, 256 on the host.*right: True.* 0 on the host\n", done.stdout)


@pytest.mark.gpu
def test_training_and_serving_take_turns_under_a_limit_that_cannot_hold_both():
    done = run_example("train_and_serve", KEEL_ALLOCATOR="paged", KEEL_ALLOC_CONF="limit:3G")
    turns = ["training awake, kv_cache dropped", "training saved, kv_cache awake"]
    assert (done.returncode, re.findall(r"\((.*)\)", done.stdout)) == (0, 2 * turns), done.stderr


@pytest.mark.gpu
def test_a_rare_peak_fails_without_spill_and_passes_with_it():
    failed = run_example("rare_peak", KEEL_ALLOCATOR="paged", KEEL_ALLOC_CONF="limit:2G")
    assert (failed.returncode, failed.stdout.count("tokens")) == (1, 2)
    assert "OutOfMemoryError" in failed.stderr
    done = run_example("rare_peak", KEEL_ALLOCATOR="paged", KEEL_ALLOC_CONF="limit:2G,spill:2G")
    assert (done.returncode, done.stdout.count("tokens")) == (0, 5), done.stderr


@pytest.mark.gpu
def test_only_the_guard_notices_the_write_out_of_bounds():
    assert run_example("out_of_bounds").stdout == "The sum is 499500.0\n"
    done = run_example("out_of_bounds", KEEL_ALLOCATOR="guard")
    assert (done.returncode, done.stdout) == (-signal.SIGABRT, "")
    assert re.search(r"(?s)past the end .* offset 4000,.*out_of_bounds.py", done.stderr)


@pytest.mark.parametrize("wrapper", [[], ["--fsdp"]], ids=["ddp", "fsdp"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_llama_learns_under_torchrun(device, wrapper):
    ranks, options = (2, ["--cpu"]) if device == "cpu" else (1, [])
    program = ROOT / "examples/train_llama.py"
    output = torchrun(ranks, program, *options, *wrapper, KEEL_ALLOCATOR="paged")
    first, second, third = map(float, re.findall(r"loss (\S+)", output))
    assert first > second > third
    assert device == "cpu" or "rank 0 uses the keel allocator" in output


def test_the_cpu_example_needs_no_gpu():
    done = run_example("cpu_tensors", KEEL_ALLOC_CONF="cpu:true")
    assert "Keel served 61 tensors from 3 buffers." in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("whisper_log_mel", 1e-4),
        ("stft_loss", 1e-2),
        ("hyena_block", 1e-4),
        ("fourier_layer", 1e-4),
    ],
)
def test_a_signal_example_matches_stock_pytorch(
    emulated_kernels, monkeypatch, capsys, name, tolerance
):
    monkeypatch.syspath_prepend(ROOT / "examples")
    runpy.run_path(ROOT / "examples" / f"{name}.py", run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    assert lines
    assert all(float(line.split()[-1].rstrip(".")) < tolerance for line in lines), lines
