"""The scenarios that state what PyTorch's own allocator does must hold under it too."""

import pytest

from scenario_reports import Report, complaints, scenario_cases

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def report():
    return Report("native", jobs=4, KEEL_ALLOCATOR="native")


@pytest.mark.xdist_group("native")
@pytest.mark.parametrize("name", scenario_cases("native"))
def test_scenario_under_the_native_allocator(report, name):
    assert not complaints(report.output_of_passed(name))
