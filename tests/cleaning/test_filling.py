from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest

from hts_pipeline.cleaning.demand import clean_demand
from hts_pipeline.cleaning.fit import Fit
from hts_pipeline.days import DayRange
from hts_pipeline.grid.authorities import demand_authorities
from tests.cleaning.simulated import FIRST, alter, at, clean, day, scale, simulate

TRUTH = simulate(60)


@pytest.mark.parametrize(("hours", "limit"), [(1, 0.015), (24, 0.015), (24 * 14, 0.02)])
def test_a_gap_follows_the_weather_that_others_show(hours, limit):
    gap = at(1000, hours)
    cleaned = clean(alter(TRUTH, gap, None), TRUTH)
    assert cleaned["is_imputed"].sum() == hours
    assert cleaned.filter(gap)["error"].mean() < limit


def test_a_year_long_gap():
    truth = simulate(440)
    gap = at(60 * 24, 366 * 24)
    filled = clean(truth.filter(~gap), truth).filter(gap)
    assert len(filled) == 366 * 24
    assert filled["error"].mean() < 0.025


@pytest.mark.parametrize(("hours", "limit"), [(2, 0.02), (48, 0.15)])
def test_every_authority_missing_at_once(hours, limit):
    gap = at(1000, hours, None)
    filled = clean(alter(TRUTH, gap, None), TRUTH).filter(gap)
    assert len(filled) == 3 * hours
    assert filled["error"].mean() < limit


def test_a_gap_in_the_first_days_of_a_source_keeps_the_daily_shape():
    gap = at(4 * 24, 24)
    filled = clean(alter(TRUTH, gap, None), TRUTH.filter(at(0, 6 * 24, None))).filter(gap)
    assert filled.select(pl.corr("demand_mw", "true_mw")).item() > 0.85


def test_a_newcomer_with_three_hours_follows_its_region_at_its_own_level():
    raw = TRUTH.filter((pl.col("series_id") != "SC") | at(800, 3, "SC"))
    newcomer = clean(raw, TRUTH).filter(series_id="SC")
    assert newcomer["hour"].to_list() == list(range(800, 60 * 24))
    assert newcomer["error"].mean() < 0.1


def test_the_operators_forecast_is_not_used_to_fill():
    raw = alter(TRUTH, at(1000, 30), None)
    assert clean(raw, TRUTH).equals(clean(raw.with_columns(operator_forecast_mw=1.0), TRUTH))


def test_a_faulty_donor_does_not_spoil_a_fill():
    raw = scale(alter(TRUTH, at(1000, 24), None), at(1010, 2, "CPLE"), 3)
    assert clean(raw, TRUTH)["error"].max() < 0.03


def test_days_without_rows_and_unknown_codes_are_left_out():
    unknown = TRUTH.filter(series_id="SC").with_columns(series_id=pl.lit("NEW"))
    absent = at(30 * 24, 48, None)
    raw = pl.concat([TRUTH, unknown]).filter(~absent)
    cleaned = clean_demand(raw, demand_authorities(), DayRange(day(-5), day(70)))
    assert len(cleaned) == len(TRUTH.filter(~absent))
    nothing = clean_demand(raw, demand_authorities(), DayRange(day(30), day(31)))
    assert nothing.is_empty()
    assert nothing.schema == cleaned.schema


def test_a_source_without_one_sound_value_gives_no_rows():
    raw = alter(TRUTH, at(0, 24, None), None)
    assert clean_demand(raw, demand_authorities(), DayRange(FIRST, FIRST)).is_empty()


def test_the_swap_of_april_2026_neither_overlaps_nor_fills_the_retired():
    sizes = {"PSCO": 5000, "WACM": 3000, "SWPW": 3100, "BHBA": 400}
    truth = simulate(45, sizes, date(2026, 3, 1))
    swap = 31 * 24 + 6
    raw = truth.filter(
        ~at(swap + 1, 1000, "WACM"), ~at(0, swap - 1, "SWPW"), ~at(0, swap + 2, "BHBA")
    )
    cleaned = clean(raw, truth)
    stamps = {name: cleaned.filter(series_id=name)["hour_ending"] for name in sizes}
    assert stamps["WACM"].max() == datetime(2026, 4, 1, 6, tzinfo=UTC)
    assert stamps["SWPW"].min() == datetime(2026, 4, 1, 7, tzinfo=UTC)
    assert stamps["BHBA"].min() == datetime(2026, 4, 1, 9, tzinfo=UTC)
    assert not cleaned["is_imputed"].any()


def test_among_hundreds_of_donors_the_one_that_moves_alike_is_found():
    rng = np.random.default_rng(0)
    logs = {f"A{number}": rng.normal(5, 0.1, 1000) for number in range(300)}
    logs["A0"] = logs["A250"] + rng.normal(1, 0.01, 1000)
    regression, donors = Fit(logs, np.arange(1000), dict.fromkeys(logs, "NW")).regression("A0")
    assert dict(zip(donors, regression.weights, strict=True))["A250"] == pytest.approx(1, abs=0.1)
