"""Runs the scenarios, under each allocator that they hold for."""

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
def reports(request, no_virtual_memory):
    """For each allocator, the standard error and the report of its selected scenarios.

    The allocators go in turn. More processes than one runner starts finish no sooner, and their
    scenarios can time out.
    """
    selected = [i.callspec.params for i in request.session.items if i.path == request.path]
    torch.cuda.empty_cache()
    reports = {}
    for allocator in dict.fromkeys(case["allocator"] for case in selected):
        names = [case["name"] for case in selected if case["allocator"] == allocator]
        variables = {"KEEL_ALLOCATOR": allocator}
        if allocator == "fallback":
            variables = {"KEEL_ALLOCATOR": "paged"} | no_virtual_memory
        done = run_python(FOLDER, *names, check=False, **variables)
        reports[allocator] = done.stderr, read_report(done.stdout)
    return reports


@pytest.mark.parametrize(("allocator", "name"), CASES)
def test_scenario(reports, allocator, name):
    errors, report = reports[allocator]
    verdict, printed = report.get(name, ("not run", ""))
    output = errors + printed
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
