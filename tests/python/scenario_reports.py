"""Runs the scenarios for pytest."""

import re

import pytest
import torch

from scenarios.runner import FOLDER, SCENARIOS, read_report
from support import run_python


def complaints(output):
    return re.findall("^keel (?:warning|error).*", output, re.MULTILINE)


def scenario_cases(label=None):
    """The names of the scenarios with this label, or of all, as a test's parameters."""
    return [
        pytest.param(name, marks=[pytest.mark.exclusive] if scenario.alone else [])
        for name, scenario in SCENARIOS.items()
        if label is None or label in scenario.labels
    ]


class Report:
    """Runs those that can share the GPU in one process, and those that cannot in another.

    Its tests need one `xdist_group`, or each of pytest's workers would run them all.
    """

    def __init__(self, *names, jobs=2, **variables):
        self._arguments = (FOLDER, *names, f"--jobs={jobs}")
        self._variables = {"KEEL_ALLOCATOR": "paged"} | variables
        self._runs = {}

    def output_of_passed(self, name):
        alone = SCENARIOS[name].alone
        if alone not in self._runs:
            torch.cuda.empty_cache()
            part = "--alone" if alone else "--no-alone"
            done = run_python(*self._arguments, part, check=False, **self._variables)
            self._runs[alone] = read_report(done.stdout), done.stderr
        results, errors = self._runs[alone]
        verdict, output = results.get(name, ("not run", ""))
        if verdict == "skipped":
            pytest.skip(output)
        if verdict != "passed":
            pytest.fail(f"{verdict}\n{output}{errors}", pytrace=False)
        return errors + output
