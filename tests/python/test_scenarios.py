"""Runs the scenarios, under each allocator that they hold for."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from scenarios.runner import FOLDER, SCENARIOS, read_report
from support import complaints, run_python

pytestmark = [pytest.mark.gpu, pytest.mark.exclusive]

# For each allocator, the label of its scenarios. "fallback" is `paged` without virtual memory.
LABELS = {"paged": None, "fallback": "fallback", "native": "native"} | dict.fromkeys(
    ("round", "naive", "unpooled", "guard"), "every_strategy"
)
CASES = [
    (allocator, name)
    for allocator, label in LABELS.items()
    for name, scenario in SCENARIOS.items()
    if label is None or label in scenario.labels
]


@pytest.fixture(scope="module")
def results(request, no_virtual_memory):
    """The verdict and the output of each case that pytest has selected."""
    selected = [i.callspec.params for i in request.session.items if i.path == request.path]

    def run(allocator, alone):
        names = [case["name"] for case in selected if case["allocator"] == allocator]
        names = [name for name in names if SCENARIOS[name].alone == alone]
        if not names:
            return {}
        variables = {"KEEL_ALLOCATOR": allocator}
        if allocator == "fallback":
            variables = {"KEEL_ALLOCATOR": "paged"} | no_virtual_memory
        # The driver creates one context at a time, so more processes would only wait for it.
        jobs = 8 if allocator == "paged" else 2
        done = run_python(FOLDER, *names, f"--jobs={jobs}", check=False, **variables)
        report = read_report(done.stdout)
        verdicts = {name: report.get(name, ("not run", "")) for name in names}
        return {(allocator, n): (v, done.stderr + output) for n, (v, output) in verdicts.items()}

    torch.cuda.empty_cache()
    with ThreadPoolExecutor(len(LABELS)) as threads:
        parts = list(threads.map(lambda allocator: run(allocator, alone=False), LABELS))
    parts += [run(allocator, alone=True) for allocator in LABELS]
    return {case: result for part in parts for case, result in part.items()}


@pytest.mark.parametrize(("allocator", "name"), CASES)
def test_scenario(results, allocator, name):
    verdict, output = results[allocator, name]
    if verdict == "skipped":
        pytest.skip(output)
    if verdict != "passed":
        pytest.fail(f"{verdict}\n{output}", pytrace=False)
    warnings = complaints(output)
    if allocator == "fallback":
        assert warnings
        assert all("cudaMalloc" in warning for warning in warnings)
    else:
        assert not warnings
