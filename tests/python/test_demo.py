import re

import pytest

from support import ROOT, run_python


def run_demo(**variables):
    output = run_python(ROOT / "examples" / "demo.py", **variables).stdout
    rows = [re.split(r"\s{2,}", line) for line in output.splitlines()]
    table = {row[0]: row[1:] for row in rows if len(row) == 3}
    first, last = ([float(loss) for loss in table[row]] for row in ("first loss", "last loss"))
    assert first[1] == pytest.approx(first[0], rel=1e-3)
    assert last[1] == pytest.approx(last[0], abs=1e-3 * first[0])
    assert last[1] < 0.8 * first[1]
    return output, table


def test_without_a_gpu_it_trains_and_says_what_it_left_out():
    output, table = run_demo(CUDA_VISIBLE_DEVICES="")
    assert float(table["reserved over peak"][1]) >= 1
    assert "Not run, for want of a GPU" in output


@pytest.mark.gpu
def test_on_a_gpu_it_compares_memory_and_counts_plan_hits():
    _, table = run_demo()
    stock, keel = map(float, table["reserved over peak"])
    assert 1 <= keel < min(stock, 1.15)
    hits, calls = map(int, table["plan cache hits"][1].split(" of "))
    assert hits > 0.9 * calls
