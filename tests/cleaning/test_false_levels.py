"""Abrupt changes of level: held back unless something bears them out."""

import polars as pl
import pytest

from tests.cleaning.simulated import alter, at, clean, flags, scale, simulate, wander_and_stick

BLANK = pl.lit(None, pl.Float64)
TRUTH = simulate(110).with_columns(operator_forecast_mw=BLANK, true="reported_mw")
START = 62 * 24 + 9
TRUE, REPORTED = pl.col("true"), pl.col("reported_mw")


def hours(start, length):
    return set(range(start, start + length))


def test_a_collapse_that_wanders_and_sticks_is_filled_throughout():
    true = TRUTH.filter(at(START, 20 * 24, "SC"))
    false = true.with_columns(reported_mw=wander_and_stick(true["reported_mw"].to_numpy()))
    cleaned = clean(TRUTH.update(false, on=["series_id", "hour"]), TRUTH)
    assert flags(cleaned).keys() == hours(START, 20 * 24)
    assert cleaned["error"].max() < 0.1


@pytest.mark.parametrize("factor", [0.05, 0.4, 2.5, 5])
def test_a_false_level_ends_where_demand_returns(factor):
    cleaned = clean(scale(TRUTH, at(START, 25 * 24), factor), TRUTH)
    assert flags(cleaned).keys() == hours(START, 25 * 24)
    assert cleaned["error"].max() < 0.1


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda raw: alter(raw, at(START, 50), None), id="after a gap"),
        pytest.param(lambda raw: alter(raw, at(START, 50), 3000), id="stuck at first"),
        pytest.param(lambda raw: scale(raw, at(START), 1.7), id="in the middle of an hour"),
        pytest.param(lambda raw: scale(raw, at(START + 50, 2), 4), id="with a spike"),
    ],
)
def test_a_false_level_however_it_begins(spoil):
    cleaned = clean(spoil(scale(TRUTH, at(START, 200), 0.4)), TRUTH)
    assert flags(cleaned).keys() == hours(START, 200)


def test_a_second_fault_when_the_first_has_filled_the_last_weeks():
    raw = scale(TRUTH, at(START, 20 * 24) | at(START + 23 * 24, 20 * 24), 0.3)
    flagged = flags(clean(raw, TRUTH)).keys()
    assert flagged >= hours(START, 20 * 24) | hours(START + 23 * 24, 20 * 24)
    assert max(flagged) < START + 44 * 24


def test_a_lasting_change_is_accepted_after_four_weeks():
    changed = scale(TRUTH, at(START, 10_000), 0.3)
    later_gap = at(START + 31 * 24, 24)
    cleaned = clean(alter(changed, later_gap, None), changed)
    assert flags(cleaned.filter(~later_gap)).keys() == hours(START, 28 * 24 - 9)
    assert cleaned.filter(later_gap)["error"].mean() < 0.05


@pytest.mark.parametrize(
    ("factor", "forecast", "supply", "is_believed"),
    [
        (0.3, REPORTED, BLANK, True),
        (0.3, BLANK, REPORTED, True),
        (3, REPORTED, REPORTED, True),
        (0.3, TRUE, REPORTED, False),
        (3, REPORTED, TRUE, False),
        (0.65, BLANK, BLANK, True),
        (0.65, TRUE, BLANK, False),
        (1.5, BLANK, TRUE, False),
    ],
)
def test_the_forecast_and_the_supply_are_witnesses(factor, forecast, supply, is_believed):
    # Some operators forecast a larger area than they report.
    raw = scale(TRUTH, at(START, 10_000), factor).with_columns(
        operator_forecast_mw=2 * forecast, net_generation_mw=supply - 900, interchange_mw=-900.0
    )
    later = clean(raw, TRUTH.filter(at(START + 24, 120, None))).filter(at(START + 24, 120))
    assert set(later["reason"]) == {None if is_believed else "false_level"}


@pytest.mark.parametrize("factor", [0.65, 2])
@pytest.mark.parametrize("stagger", [0, 3])
def test_every_authority_at_once_is_not_believed(factor, stagger):
    fault = at(START, 48, "DUK") | at(START, 48, "CPLE") | at(START + stagger, 48, "SC")
    raw = scale(TRUTH, fault, factor).with_columns(operator_forecast_mw=REPORTED + 1)
    cleaned = clean(raw, TRUTH)
    assert cleaned.filter("is_imputed").equals(cleaned.filter(fault))


def test_a_blackout_is_believed_while_a_storm_takes_the_neighbours_load():
    raw = scale(TRUTH, at(START + 3, 72, "SC"), 0.1)
    for hour in range(5):
        raw = scale(raw, at(START + hour, 72, "DUK") | at(START + hour, 72, "CPLE"), 0.86)
    assert not clean(raw, TRUTH).filter(at(START + 24, 24, None))["is_imputed"].any()


@pytest.mark.parametrize("factor", [0, 10])
def test_a_last_day_of_zeros_or_ten_times_too_much(factor):
    last = at(109 * 24, 24, None)
    cleaned = clean(scale(TRUTH, last, factor), TRUTH)
    assert cleaned.filter("is_imputed").equals(cleaned.filter(last))
