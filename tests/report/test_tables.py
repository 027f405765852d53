"""How numbers are written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hts_pipeline.report.tables import ABSENT, amount, change
from tests.report.support import number

SCALES = {"million": 1e6, "billion": 1e9, "trillion": 1e12}


@given(st.floats(-1e100, 1e100, allow_subnormal=False))
def test_an_amount_reads_back_to_three_digits(value):
    text = amount(value)
    assert number(text) * SCALES.get(text.split()[-1], 1) == pytest.approx(value, rel=0.0051, abs=0)


def test_a_change_needs_something_to_start_from():
    changes = [change(90, before) for before in (100, 90.001, 60, 0, -5, float("nan"))]
    assert changes == ["−10.0%", "0.0%", "+50.0%", ABSENT, ABSENT, ABSENT]
