"""Runs the scenarios for pytest."""

import re

import pytest
import torch

from scenarios.runner import FOLDER, read_report
from support import run_python


def complaints(output):
    return re.findall("^keel (?:warning|error).*", output, re.MULTILINE)


class Report:
    def __init__(self, *names, **variables):
        torch.cuda.empty_cache()
        done = run_python(FOLDER, *names, check=False, **{"KEEL_ALLOCATOR": "paged"} | variables)
        self._results, self._errors = read_report(done.stdout), done.stderr

    def output_of_passed(self, name):
        verdict, output = self._results.get(name, ("not run", ""))
        if verdict == "skipped":
            pytest.skip(output)
        if verdict != "passed":
            pytest.fail(f"{verdict}\n{output}{self._errors}", pytrace=False)
        return self._errors + output
