"""`make wheel` gives the manylinux tag only to a wheel that keeps its promise."""

import zipfile

import pytest

from environments import ROOT, Environment, run

AUDIT = "import make_wheel as m, sys; print(m.audit(*map(m.Path, sys.argv[1:])))"


def audit_library(folder, call, linked):
    """Audits a wheel whose one library makes `call`, and needs the library named `linked`."""
    (folder / "empty.c").touch()
    (folder / "keel.c").write_text(f"int {call}(void); int keel(void) {{ return {call}(); }}")
    shared = "cc", "-shared", "-fPIC", "-Wl,--no-as-needed"
    run(*shared, f"-Wl,-soname,{linked}", "empty.c", "-o", linked, folder=folder)
    run(*shared, f"-Wl,-rpath,{folder}", "keel.c", linked, "-o", "libkeel.so", folder=folder)
    wheel = folder / "keel-1-py3-none-linux_x86_64.whl"
    about = "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.write(folder / "libkeel.so", "keel/libkeel.so")
        archive.writestr("keel-1.dist-info/WHEEL", about)
        archive.writestr("keel-1.dist-info/RECORD", "keel/libkeel.so,,\n")
    environment = Environment(*(ROOT / "tools/requirements.txt").read_text().splitlines()[1:])
    tools = ROOT / "tools"
    return environment.python("-c", AUDIT, wheel, folder / "dist", check=False, PYTHONPATH=tools)


@pytest.mark.parametrize("linked", ["libc10.so", "libcudart.so.13"])
def test_a_wheel_that_needs_only_pytorchs_libraries_gets_the_tag_unchanged(tmp_path, linked):
    tagged = audit_library(tmp_path, "getpid", linked).stdout.splitlines()[-1]
    assert tagged.endswith("-py3-none-manylinux_2_28_x86_64.whl")
    with zipfile.ZipFile(tagged) as archive:
        assert archive.read("keel/libkeel.so") == (tmp_path / "libkeel.so").read_bytes()


@pytest.mark.parametrize(
    ("call", "linked", "cause"),
    [
        ("gettid", "libc10.so", "too-recent versioned symbols"),  # From glibc 2.30.
        ("getpid", "libother.so", "libother"),
    ],
)
def test_a_wheel_that_needs_more_is_refused(tmp_path, call, linked, cause):
    done = audit_library(tmp_path, call, linked)
    assert done.returncode != 0
    assert cause in done.stdout
    assert list((tmp_path / "dist").glob("*")) == []
