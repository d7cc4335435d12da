"""The scenarios that state what PyTorch's own allocator does must hold under it too."""

import pytest

from scenario_reports import Report, complaints
from scenarios.runner import SCENARIOS

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def report():
    return Report("native", KEEL_ALLOCATOR="native")


@pytest.mark.exclusive
@pytest.mark.parametrize("name", [name for name in SCENARIOS if SCENARIOS[name].native])
def test_scenario_under_the_native_allocator(report, name):
    assert not complaints(report.output_of_passed(name))
