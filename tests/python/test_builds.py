"""The package chooses a library by the PyTorch that it finds. `.ci/install` builds real ones."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import pytest
import torch

import torch_keel
from support import ROOT, run_python
from torch_keel import _builds

PRINT_PATH = "import torch_keel; print(torch_keel.library_path())"
OTHER = {"torch": "2.0.1", "cuda": False, "toolkit": ""}


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy of the package whose only build is for another PyTorch."""
    copy = tmp_path / "site/torch_keel"
    shutil.copytree(_builds.PACKAGE, copy, ignore=shutil.ignore_patterns("builds", *_builds.FILES))
    shutil.copy(_builds.PACKAGE.with_name("_torch_keel_autoload.py"), copy.parent)
    (about := copy.with_name("torch_keel.egg-info")).mkdir()
    (about / "PKG-INFO").write_text("Name: torch-keel\n")
    entry_point = "[torch.backends]\nkeel = _torch_keel_autoload:autoload\n"
    (about / "entry_points.txt").write_text(entry_point)
    (copy / "builds/2.0.1").mkdir(parents=True)
    (copy / "builds/2.0.1/build.json").write_text(json.dumps(OTHER))
    monkeypatch.setenv("PYTHONPATH", str(copy.parent))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return copy


def add_real_build(folder):
    folder.mkdir(parents=True)
    for name in _builds.FILES:
        shutil.copy(Path(torch_keel.library_path()).with_name(name), folder)
    for path in (folder.parent, folder, *folder.iterdir()):
        path.chmod(0o755)
    return folder / "libkeel.so"


def last_error():
    return run_python("-c", PRINT_PATH, check=False).stderr.splitlines()[-1]


def test_the_build_for_this_pytorch_is_chosen_among_several(package):
    library = add_real_build(package / "builds" / torch.__version__)
    assert run_python("-c", PRINT_PATH).stdout == f"{library}\n"


def test_without_one_the_error_ends_with_the_command_that_builds_it(package):
    error = last_error()
    assert f"built for PyTorch 2.0.1, not {torch.__version__}." in error
    assert error.endswith("-m torch_keel build")


def test_without_one_settings_that_switch_nothing_on_leave_torch_working(package):
    settings = {"KEEL_ALLOCATOR": "native", "KEEL_FFT": "0", "KEEL_LOG": "info"}
    done = run_python(
        "-c", f"import torch; print('imported'); {PRINT_PATH}", check=False, **settings
    )
    assert done.stdout == "imported\n"
    assert done.stderr.endswith("-m torch_keel build\n")


def test_without_one_a_setting_that_switches_keel_on_stops_the_import(package):
    done = run_python("-c", "import torch", check=False, KEEL_ALLOCATOR="native", KEEL_FFT="1")
    assert done.stderr.endswith("-m torch_keel build\n")


def test_a_cached_build_is_found_and_not_made_again(package):
    library = add_real_build(_builds.cache_folder(torch))
    assert run_python("-c", PRINT_PATH).stdout == f"{library}\n"
    done = run_python("-m", "torch_keel", "build", KEEL_ALLOCATOR="paged")
    assert done.stdout.endswith(f" is {library}.\n")


def test_a_cached_build_of_other_sources_is_passed_over(package):
    add_real_build(_builds.cache_folder(torch))
    (package / "source.tar.gz").write_bytes(b"a later release")
    assert last_error().endswith("-m torch_keel build")


def test_a_cached_build_that_has_lost_its_library_is_passed_over(package):
    add_real_build(_builds.cache_folder(torch)).unlink()
    assert last_error().endswith("-m torch_keel build")


@pytest.mark.parametrize("writable", ["libkeel.so", ".", ".."])
def test_a_cached_build_that_others_can_write_to_is_not_loaded(package, writable):
    (add_real_build(_builds.cache_folder(torch)).parent / writable).chmod(0o777)
    assert "which another user can write to" in last_error()


def test_a_build_that_fails_leaves_nothing_in_the_cache(package, tmp_path):
    (package / "source.tar.gz").write_bytes(b"damaged")
    assert run_python("-m", "torch_keel", "build", check=False).returncode == 1
    assert list((tmp_path / "cache/torch_keel_builds").iterdir()) == []


def test_the_package_carries_its_sources_and_nothing_that_was_built():
    with tarfile.open(_builds.SOURCE) as sources:
        names = sources.getnames()
    assert {"torch_keel/setup.py", "torch_keel/ops/jit/prelude.cuh"} <= set(names)
    assert [name for name in names if name.endswith((".so", ".pyc"))] == []


def test_pyproject_has_the_packages_version():
    (version,) = re.findall(r'(?m)^version = "(.*)"', (ROOT / "pyproject.toml").read_text())
    assert version == torch_keel.__version__
