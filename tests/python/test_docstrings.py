"""Every public name is documented and in the API reference, and every example in a docstring runs.

An example's first line says what it needs. Those that need the same run in one fresh process, which
is this file as a program.
"""

import doctest
import importlib
import inspect
import re
import sys

import pytest
import torch
import torch.distributed as dist

import torch_keel
from support import ROOT, run_python
from test_distributed import torchrun
from torch_keel.devices import LaunchContext
from torch_keel.fft._plan_cache import PlanCache

MODULES = "devices", "distributed", "events", "fft", "memory", "signal"
NEEDS = {
    "nothing": "",
    "gpu": "# Needs a GPU.",
    "paged": "# Needs a GPU and KEEL_ALLOCATOR=paged.",
    "ranks": '# Needs 2 ranks, after torch.distributed.init_process_group("gloo").',
}
IMPORTS = {"torch": torch, "torch_keel": torch_keel}
IMPORTS |= {name: importlib.import_module(f"torch_keel.{name}") for name in MODULES}

# The package's own come first, since `install` has to run before CUDA starts.
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (torch_keel, *(IMPORTS[name] for name in MODULES))
    for name in module.__all__
    if callable(getattr(module, name))
}
# Public functions return these.
PUBLIC |= {"torch_keel.fft.PlanCache": PlanCache, "torch_keel.devices.LaunchContext": LaunchContext}
OWN = {name: value for name, value in PUBLIC.items() if value.__module__.startswith("torch_keel")}


def example_of(name):
    return doctest.DocTestParser().get_doctest(OWN[name].__doc__, dict(IMPORTS), name, None, None)


def need_of(name):
    return "".join(re.findall(r">>> (# Needs .*)", OWN[name].__doc__))


def names_in_the_reference():
    names = set()
    for page in (ROOT / "docs/api").glob("*.md"):
        text = page.read_text(encoding="utf-8")
        entries = re.findall(r"(?m)^\.\. (?:auto)?(?:function|class):: (?:\S*[.:])?(\w+)", text)
        for module in re.findall(r"(?m)^\.\. module:: (\S+)", text):
            names |= {f"{module}.{entry}" for entry in entries}
    return names


def test_the_reference_has_exactly_the_public_names():
    assert names_in_the_reference() == set(PUBLIC)


def test_no_public_module_is_left_out():
    found = {path.stem for path in (ROOT / "python_shim/torch_keel").glob("[a-z]*.py")}
    found |= {
        path.parent.name for path in (ROOT / "python_shim/torch_keel").glob("[a-z]*/__init__.py")
    }
    assert found == set(MODULES)


@pytest.mark.parametrize("name", OWN)
def test_a_public_name_has_an_example_that_a_test_runs(name):
    assert "\nExample:\n" in inspect.getdoc(OWN[name])
    assert example_of(name).examples
    assert need_of(name) in NEEDS.values()


def functions_and_methods():
    for name, value in OWN.items():
        if not inspect.isclass(value):
            yield pytest.param(value, id=name)
            continue
        for member, method in vars(value).items():
            if inspect.isfunction(method) and not member.startswith("_"):
                yield pytest.param(method, id=f"{name}.{member}")


@pytest.mark.parametrize("function", list(functions_and_methods()))
def test_a_docstring_describes_each_argument_in_order(function):
    sections = re.findall(r"(?ms)^(?:Keyword )?Args:$(.*?)(?=^\S|\Z)", inspect.getdoc(function))
    described = re.findall(r"(?m)^    \**(\w+)(?: \(.*?\))?:", "".join(sections))
    assert described == [name for name in inspect.signature(function).parameters if name != "self"]


def test_the_examples_run():
    run_python(__file__, "nothing")


def test_the_examples_run_on_two_ranks():
    torchrun(2, __file__, "ranks")


@pytest.mark.gpu
def test_the_examples_run_on_a_gpu():
    run_python(__file__, "gpu")


@pytest.mark.gpu
def test_the_examples_run_under_the_paged_allocator():
    run_python(__file__, "paged", KEEL_ALLOCATOR="paged")


def run_examples(need):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for name in OWN:
        if need_of(name) == need:
            torch.manual_seed(0)
            runner.run(example_of(name))
    return runner.summarize()


if __name__ == "__main__":
    if sys.argv[1] == "ranks":
        dist.init_process_group("gloo")
    failed, attempted = run_examples(NEEDS[sys.argv[1]])
    if dist.is_initialized():
        # Gloo's threads abort the process if they free a tensor as Python exits. A barrier keeps
        # alive the tensors that they still hold, so it stays in a global.
        barrier = dist.barrier(async_op=True)
        barrier.wait()
        dist.destroy_process_group()
    sys.exit(bool(failed or not attempted))
