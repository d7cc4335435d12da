"""python -m torch_keel doctor"""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch

import torch_keel
from support import run_python
from torch_keel._cli import doctor


def run_doctor(**variables):
    done = run_python("-m", "torch_keel", "doctor", check=False, **variables)
    assert "Traceback" not in done.stderr
    return done.returncode, " ".join(done.stdout.split())


def remedies(findings):
    return [finding.remedy for finding in findings if finding.remedy]


def test_a_sound_installation_shows_its_versions_settings_and_self_test(tmp_path):
    settings = {"KEEL_ALLOCATOR": "Paged", "KEEL_ALLOC_CONF": "limit:1G", "KEEL_FFT": "1"}
    status, text = run_doctor(KEEL_CACHE_DIR=str(tmp_path / "new"), **settings)
    assert (status, text.endswith("Nothing is wrong.")) == (0, True), text
    assert f"Built against PyTorch {torch.__version__}," in text
    assert "allocator paged; limit 1.00 GiB, page_size 16.00 MiB, spill 0 bytes, pinned" in text
    assert "In force torch.fft goes through Keel" in text
    assert f"Kernel cache {tmp_path}/new, 0 kernels" in text
    assert "Self-test passed: a transform on the CPU" in text


@pytest.mark.gpu
def test_on_a_gpu_it_tries_the_allocator_too():
    status, text = run_doctor()
    assert status == 0, text
    assert f"cuda:0: {torch.cuda.get_device_name()}, sm_" in text
    assert "virtual memory, with spill" in text
    assert "from the paged allocator, a transform on the GPU, a callback, sleep and wake" in text


def test_the_self_test_runs_beside_a_backend_that_pytorch_was_given():
    status, text = run_doctor(PYTORCH_ALLOC_CONF="backend:native")
    assert status == 0, text
    assert "In force torch.fft is PyTorch's" in text


def test_a_failed_self_test_gives_the_command_that_it_ran(monkeypatch):
    for name in ("KEEL_ALLOCATOR", "PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("sys.executable", "false")
    assert "run: KEEL_ALLOCATOR=paged KEEL_LOG=debug false -m" in remedies(doctor._self_test())[0]


def test_wrong_variables_get_their_remedies():
    status, text = run_doctor(KEEL_ALLOCATOR="pagd", KEEL_ALLOC_CONFIG="limit:1G")
    assert (status, text.endswith("Problems found: 2.")) == (1, True)
    assert "KEEL_ALLOC_CONFIG is not one of Keel's Unset it, or use KEEL_ALLOC_CONF." in text
    assert "KEEL_ALLOCATOR=pagd is not a strategy. Choose" in text


def test_a_build_for_another_torch_shows_both_versions(tmp_path):
    package = Path(torch_keel.library_path()).parent
    shutil.copytree(package, tmp_path / "torch_keel", ignore=shutil.ignore_patterns("*.so"))
    (tmp_path / "torch_keel/build.json").write_text(
        json.dumps({"torch": "2.0.1", "cuda": False, "toolkit": ""})
    )
    status, text = run_doctor(PYTHONPATH=f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}")
    assert status == 1
    assert "Built against PyTorch 2.0.1," in text
    assert f"Found PyTorch {torch.__version__}," in text
    assert "-m torch_keel build" in text


def test_autoload_being_off_matters_only_if_a_variable_counts_on_it(monkeypatch):
    for name in doctor.VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")
    monkeypatch.setenv("KEEL_FFT", "0")
    assert not remedies(doctor._variables())
    monkeypatch.setenv("KEEL_FFT", "1")
    assert "import torch_keel" in remedies(doctor._variables())[0]


def test_a_kernel_cache_that_keel_would_not_use_is_a_problem(tmp_path):
    assert not remedies(doctor._cache_in(tmp_path))
    (tmp_path / "file").touch()
    assert "KEEL_CACHE_DIR" in remedies(doctor._cache_in(tmp_path / "file/folder"))[0]
    tmp_path.chmod(0o777)
    assert "KEEL_CACHE_DIR" in remedies(doctor._cache_in(tmp_path))[0]


def test_a_gpu_without_virtual_memory_is_a_problem():
    gpu = {"architecture": 90, "memory": 2**30, "virtual_memory": True, "host_pages": True}
    assert not remedies(doctor._features(gpu))
    assert "sleep" in remedies(doctor._features(gpu | {"virtual_memory": False}))[0]
