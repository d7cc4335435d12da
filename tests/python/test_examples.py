import re
import runpy
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import ROOT, run_python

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
