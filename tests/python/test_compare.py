import json
import math
import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
import torch
from scipy import stats

from support import run_python
from torch_keel._cli.compare import noise, process, schedule, summary, table, transform_profile
from torch_keel._cli.compare.schedule import Turn

COMMAND = ("-m", "torch_keel", "compare")

# Enough of a PyTorch with a GPU for the probe. It imports at once, and sees when it was imported.
FAKE_TORCH = """
import os
from types import SimpleNamespace

visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
queued, state = [], {"started": False, "peak": 0}

def allocate(size):
    while queued:
        queued.pop()()
    state.update(started=True, peak=max(state["peak"], size))

_C = SimpleNamespace(
    _cuda_hasPrimaryContext=lambda device: device == 1,
    _cuda_resetPeakMemoryStats=lambda device: state.update(peak=0),
)
cuda = SimpleNamespace(
    _lazy_call=queued.append,
    is_initialized=lambda: state["started"],
    device_count=lambda: 2,
    synchronize=lambda device: None,
    get_device_name=lambda device: f"GPU {device}",
    memory_stats_as_nested_dict=lambda device: {
        "allocated_bytes": {"all": {"peak": state["peak"]}},
        "reserved_bytes": {"all": {"peak": 2 * state["peak"]}},
    },
)
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text, name="train.py"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return name

    return write


def compare(*arguments, **variables):
    return run_python(*COMMAND, *arguments, check=False, **variables)


def as_json(*arguments, **variables):
    return json.loads(compare("--json", "--runs", 1, *arguments, **variables).stdout)


@pytest.mark.parametrize("program", [("job/train.py",), ("-m", "job.train")])
def test_the_script_starts_as_under_plain_python(write, program):
    write(
        """
        import sys
        print(sys.argv, sys.orig_argv, __name__, __file__, __spec__ and __spec__.name, sys.path)
        print([name for name in sys.modules if name.startswith("torch")])
        """,
        "job/train.py",
    )
    arguments = (*program, "--runs", "9", "--json", "-h", "--", "-m", "--r", "a b", "$HOME;*", "")
    result = as_json(*arguments)
    plain = run_python(*arguments).stdout.strip()
    assert result["stock"]["output"] == result["keel"]["output"] == plain


def test_only_keels_side_has_its_variables_and_the_users_own_win(write):
    script = write("import os; print(sorted(v for v in os.environ.items() if 'KEEL_' in v[0]))")
    result = as_json(script, KEEL_ALLOCATOR="round", KEEL_LOG="info")
    assert result["stock"]["output"] == "[]"
    expected = [("KEEL_ALLOCATOR", "round"), ("KEEL_FFT", "1"), ("KEEL_LOG", "info")]
    assert result["keel"]["output"] == str(expected)


def test_the_environments_own_sitecustomize_still_runs(write, tmp_path):
    write("answer = 42", "site/sitecustomize.py")
    script = write("import sys; print(sys.modules['sitecustomize'].answer)")
    path = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    assert as_json(script, PYTHONPATH=path)["stock"]["output"] == "42"


def test_it_warns_shows_progress_and_takes_turns(write):
    script = write("import os; print(os.environ.get('KEEL_FFT', 0), end='', file=open('log', 'a'))")
    done = compare(script)
    assert done.returncode == 0
    assert Path("log").read_text() == "01" + "0110" * 2
    assert done.stderr.startswith("This runs `python train.py` up to 12 times")
    assert "[4/12] Keel, timed run ... " in done.stderr
    assert done.stderr.endswith("[11-12/12] skipped, since the script used no GPU\n")
    assert re.search(r"Time of the whole process: .* noise \(95% interval", done.stdout)
    assert "did not import torch" in done.stdout


@pytest.mark.parametrize(("side", "other", "status"), [("stock", "keel", 0), ("keel", "stock", 1)])
def test_a_side_that_fails_is_a_result_and_ends_the_runs(write, side, other, status):
    script = write(f"""
        import os, sys
        print(end="x", file=open("log", "a"))
        if ("KEEL_FFT" in os.environ) == {side == "keel"}:
            sys.stderr.buffer.write(b"noise\\n" * 9999 + b"\\xff out of memory\\n")
            sys.exit(7)
    """)
    done = compare("--json", script)
    result = json.loads(done.stdout)
    assert (done.returncode, Path("log").read_text()) == (status, "xx")
    assert done.stderr.endswith("[3-12/12] skipped, since a run failed\n")
    assert result[side]["failure"]["exit_code"] == 7
    assert result[other]["failure"] is None
    assert result["speedup"] == {"process": None, "after_startup": None}
    text = table.render(result)
    assert "exit status 7" in text
    assert text.count("noise") == process.TAIL_LINES - 1
    assert "out of memory" in text


def test_a_failure_after_the_first_runs_is_reported(write):
    script = write("""
        import os
        print(end="x", file=open("log", "a"))
        if os.path.getsize("log") == 5:
            os.kill(os.getpid(), 9)
    """)
    done = compare(script)
    assert done.returncode == 1
    assert "Under Keel, the script ended with signal 9" in done.stdout
    assert "interval" not in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Name a script"),
        (("-m",), "Name a script"),
        (("absent.py",), "absent.py does not exist"),
        (("python", "train.py"), "Leave out python"),
        (("--runs", "0", "train.py"), "Give 1 or more"),
    ],
)
def test_bad_input_gets_a_message(write, arguments, message):
    write("")
    done = compare(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_wrong_setting_is_named_before_the_script_runs(write):
    done = compare(write("open('log', 'w')"), KEEL_ALLOC_CONF="limit:lots", KEEL_SPILL="2G")
    assert (done.returncode, done.stdout, Path("log").exists()) == (2, "", False)
    assert re.search(r"Keel does not load:\n.* KEEL_ALLOC_CONF=limit:lots: limit must", done.stderr)
    assert done.stderr.count("use KEEL_ALLOC_CONF=spill:2G") == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_the_script_and_its_workers(write, number):
    # The pipe reaches its end only when every process that holds it has gone.
    os.mkfifo("alive")
    script = write("""
        import os, signal, time
        alive = open("alive", "w")
        if os.fork() == 0:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            print("started", file=alive, flush=True)
        time.sleep(60)
        print("survived", file=alive, flush=True)
    """)
    with (
        subprocess.Popen(
            [sys.executable, *COMMAND, script],
            stderr=subprocess.PIPE,
            # A test runner in the background ignores it, and children would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as command,
        Path("alive").open() as alive,
    ):
        assert alive.readline() == "started\n"
        command.send_signal(number)
        assert alive.read() == ""
        assert b"Traceback" not in command.communicate()[1]
    assert command.returncode == 128 + number


def test_variables_set_before_the_import_count_and_peaks_survive_a_reset(write):
    write(FAKE_TORCH, "job/torch.py")
    script = write(
        """
        import importlib.util, os
        importlib.util.find_spec("torch")
        os.environ["CUDA_VISIBLE_DEVICES"] = "3"
        import torch
        torch.allocate(500)
        torch._C._cuda_resetPeakMemoryStats(1)
        torch.allocate(20)
        print(torch.visible_devices, torch.state["peak"])
    """,
        "job/train.py",
    )
    result = as_json(script)
    stock = result["stock"]
    assert (result["gpu"], stock["output"]) == ("GPU 1", "3 20")
    assert (stock["peak_allocated_bytes"], stock["peak_reserved_bytes"]) == (500, 1000)
    # This PyTorch has no profiler and loads no plugin.
    assert stock["failure"] is None
    notes = " ".join(result["notes"])
    assert "failed under the profiler" in notes
    assert "Keel did not load" in notes


def test_spawned_workers_run_and_are_measured(write):
    write(FAKE_TORCH, "job/torch.py")
    script = write(
        """
        import multiprocessing, torch

        def work(size):
            torch.allocate(size)

        if __name__ == "__main__":
            for size in (30, 70, 50):
                worker = multiprocessing.get_context("spawn").Process(target=work, args=[size])
                worker.start()
                worker.join()
    """,
        "job/train.py",
    )
    assert as_json(script)["keel"]["peak_allocated_bytes"] == 70


def test_without_a_gpu_it_times_the_script_and_says_what_it_cannot_measure(write, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    arguments = [write("import torch; torch.fft.rfft(torch.ones(8))")]
    runs = schedule.execute(arguments, [*schedule.timed_turns(1), Turn("keel", "profiled")])
    assert [run.records[0]["keel_loaded"] for _, run in runs] == [False, True]
    text = table.render(summary.summarize(arguments, runs))
    assert "Time after start-up: too few runs" in text
    assert "GPU memory and the time in transforms were not measured" in text
    assert "Peak memory" not in text


def test_the_order_cancels_a_steady_drift():
    times = {"stock": [], "keel": []}
    for place, turn in enumerate(schedule.timed_turns(4)):
        times[turn.side].append(1.1**place)
    assert noise.speedup(**times)["ratio"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("stock", "keel", "verdict"),
    [
        ([3.0, 3.3, 3.1], [1.0, 1.01, 1.02], "faster"),
        ([1.0, 1.1, 1.0, 1.05], [1.3, 1.2, 1.4, 1.3], "slower"),
        ([1.0, 1.4, 1.2], [1.1, 0.9, 1.0], "within noise"),
        ([1 + i / 100 for i in range(40)], [1 + i / 110 for i in range(40)], "within noise"),
    ],
)
def test_the_interval_is_welchs(stock, keel, verdict):
    logs = [[math.log(seconds) for seconds in side] for side in (stock, keel)]
    expected = stats.ttest_ind(*logs, equal_var=False).confidence_interval(0.95)
    result = noise.speedup(stock, keel)
    assert result["interval"] == pytest.approx(tuple(map(math.exp, expected)), rel=1e-3)
    assert result["verdict"] == verdict


def test_two_runs_are_too_few_however_far_apart():
    assert noise.speedup([9.0, 9.1], [1.0, 1.01])["verdict"] == "too few runs"


class Kernel:
    """The profiler's event for a kernel of 1 ns that an operator launched."""

    def __init__(self, operator):
        self.linked_correlation_id = operator.correlation_id
        self.device_type = lambda: torch.autograd.DeviceType.CUDA
        self.is_user_annotation = lambda: False
        self.duration_ns = lambda: 1


def test_a_transform_has_the_kernels_of_its_forward_and_backward_passes_and_no_others():
    x, window = torch.randn(64, requires_grad=True), torch.hann_window(16)
    with torch.autograd.profiler.profile(use_kineto=True) as profile:
        # Inside stft, the window's product has the same autograd node as the two outside it.
        spectra = torch.stft(x * 2, 16, window=window, center=False, return_complex=True)
        torch.fft.rfft(window)
        torch.fft.fftfreq(8)
        torch.view_as_real(spectra).mul(window[:2]).sum().backward()
    events = profile.kineto_results.events()

    def calls(*launching):
        kernels = [Kernel(event) for event in events if event.name() in launching]
        return [
            tuple(call.values()) for call in transform_profile.transform_calls(events + kernels)
        ]

    assert calls("aten::_fft_r2c", "aten::_fft_c2c", "aten::fft_fftfreq") == [
        ("aten::stft", 1, 1),
        ("aten::fft_rfft", 1, 0),
    ]
    assert calls("aten::_fft_r2c", "MulBackward0", "SumBackward0")[0] == ("aten::stft", 1, 1)


def test_the_profile_stops_at_its_limit_and_in_forked_workers(write):
    script = write("""
        import os, runpy, sys, time, torch
        profile = runpy.run_path(sys.argv[1])["TransformProfile"](list)
        if os.fork() == 0:
            torch.ones(1)
            profile._profiler.__exit__(None, None, None)
            print(len(profile._profiler.kineto_results.events()), flush=True)
            os._exit(0)
        os.wait()
        profile._max_resident_bytes = 0
        while torch.autograd._profiler_enabled():
            time.sleep(0.01)
        print(profile.finish())
    """)
    output = run_python(script, transform_profile.__file__).stdout
    assert output == "0\n{'complete': False, 'calls': []}\n"


def summarize_profiles(stock, keel, complete):
    def run(calls, keel_loaded):
        calls = [dict(zip(("name", "forward_ns", "backward_ns"), c, strict=True)) for c in calls]
        record = {"start": 0, "end": 1, "rank": "", "gpu": "GPU", "allocated_bytes": 2**20}
        record |= {"reserved_bytes": 2**21, "transforms": {"complete": complete, "calls": calls}}
        return process.Run(0, 2.0, "", "", [record | {"keel_loaded": keel_loaded}])

    sides = {"stock": run(stock, False), "keel": run(keel, True)}
    turns = schedule.turns(1)
    return summary.summarize(["train.py"], [(turn, sides[turn.side]) for turn in turns])


def test_profiles_that_were_cut_short_are_compared_over_the_same_calls():
    stock = [("rfft", 3e9, 6e9), ("rfft", 3e9, 0)]
    keel = [("rfft", 1e9, 2e9)] * 5
    result = summarize_profiles(stock, keel, complete=False)
    assert result["transforms"] == {"stock_seconds": 9, "keel_seconds": 3, "first_calls": 1}
    assert re.search(r"GPU time in transforms +9.00 s +3.00 s +3.00\n", table.render(result))


def test_calls_that_differ_are_compared_only_in_whole_profiles():
    stock, keel = [("rfft", 1e9, 0), ("irfft", 1e9, 0)], [("fused", 1e9, 0)]
    assert summarize_profiles(stock, keel, complete=True)["transforms"]["stock_seconds"] == 2
    cut_short = summarize_profiles(stock, keel, complete=False)
    assert cut_short["transforms"] is None
    assert "do not line up" in cut_short["notes"][-1]


GPU_SCRIPT = """
    import sys, torch
    torch.empty(2**28, dtype=torch.uint8, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    x = torch.randn(8, 4096, device="cuda", requires_grad=True)
    window = torch.hann_window(256, device="cuda")
    for _ in range(int(sys.argv[1])):
        spectra = torch.stft(torch.fft.irfft(torch.fft.rfft(x)), 256, window=window,
                             return_complex=True)
        torch.istft(spectra, 256, window=window).sum().backward()
"""


@pytest.mark.gpu
@pytest.mark.parametrize("side", process.SIDES)
def test_on_a_gpu_each_call_has_kernels_in_both_directions(write, side):
    run = process.run([write(GPU_SCRIPT), "3"], side, profile=True)
    assert run.exit_code == 0, run.stderr_tail
    (record,) = run.records
    assert record["transforms"]["complete"]
    calls = record["transforms"]["calls"]
    names = ["aten::fft_rfft", "aten::fft_irfft", "aten::stft", "aten::istft"]
    assert [call["name"] for call in calls] == names * 3
    assert all(call["backward_ns"] for call in calls)
    assert 2**28 <= record["allocated_bytes"] <= record["reserved_bytes"]
    assert record["start"] < record["end"] < time.monotonic()


@pytest.mark.gpu
def test_on_a_gpu_a_long_script_is_profiled_in_part(write):
    steps = transform_profile.MAX_ALLOCATIONS // 6
    arguments = [write(GPU_SCRIPT), str(steps)]
    stock, keel = (process.run(arguments, side, profile=True) for side in process.SIDES)
    result = summary._transforms(summary._profile(stock), summary._profile(keel))
    assert 0 < result["first_calls"] < 4 * steps
