"""A day is a function of its date and of the raw rows in its lookback, to the last bit."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hts_pipeline.cleaning.demand import LOOKBACK_DAYS, clean_demand
from hts_pipeline.days import DayRange, end_of, start_of
from hts_pipeline.grid.authorities import demand_authorities
from tests.cleaning.simulated import SIZES, at, day, simulate

AUTHORITIES = demand_authorities()


def dirty(raw, seed):
    """Gaps, spikes, flat runs and absurd values over a tenth of the hours; false levels."""
    rng = np.random.default_rng(seed)
    values = raw["reported_mw"].to_numpy().copy()
    for start in rng.integers(0, len(values), len(values) // 100):
        run = slice(start, start + rng.choice([1, 1, 2, 5, 12, 40]))
        factor = rng.choice([np.nan, 0, 0.3, 0.8, 1, 1.3, 2, 120])
        values[run] = values[start] if factor == 1 else values[run] * factor
    for start in rng.integers(0, len(values), len(values) // 1000):
        values[start : start + rng.integers(48, 900)] *= rng.choice([0.1, 0.4, 0.6, 3])
    return raw.with_columns(reported_mw=pl.Series(values).fill_nan(None))


def within(frame, days):
    return frame.filter(
        pl.col("hour_ending").is_between(start_of(days.first), end_of(days.last), "right")
    )


@pytest.mark.slow
def test_a_day_alone_equals_that_day_in_a_range_of_years():
    raw = dirty(simulate(900, {**SIZES, "HST": 60}), 1).filter(
        ~at(400 * 24, 366 * 24), ~at(0, 600 * 24 + 7, "SC"), ~at(700 * 24, 72, None)
    )
    together = clean_demand(raw, AUTHORITIES, DayRange(day(0), day(899)))
    for number in 0, 399, 400, 600, 601, 703, 765, 766, 799, 800, 899:
        days = DayRange(day(number), day(number))
        needed = within(raw, days.with_lookback(LOOKBACK_DAYS)).sample(
            fraction=1, shuffle=True, seed=0
        )
        assert clean_demand(needed, AUTHORITIES, days).equals(within(together, days)), number


@settings(max_examples=10)
@given(seed=st.integers(0, 1000), last=st.integers(0, 38))
def test_later_data_changes_nothing_earlier(seed, last):
    raw = dirty(simulate(40), seed)
    later = at((last + 1) * 24, 1000, None)
    altered = pl.concat([raw.filter(~later), dirty(simulate(40, seed=1), seed + 1).filter(later)])
    whole, early = DayRange(day(0), day(39)), DayRange(day(0), day(last))
    before, after = (clean_demand(rows, AUTHORITIES, whole) for rows in (raw, altered))
    assert within(before, early).equals(within(after, early))
    assert before["demand_mw"].is_between(0, 500_000, "right").sum() == len(before)
    assert before.select(pl.struct("series_id", "hour_ending").is_unique().all()).item()
