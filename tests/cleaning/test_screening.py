import polars as pl
import pytest

from hts_pipeline.cleaning.demand import REASONS
from tests.cleaning.simulated import alter, at, clean, flags, scale, simulate

TRUTH = simulate(40)
DAY_30 = 30 * 24


def test_sound_reports_pass_untouched():
    cleaned = clean(TRUTH, TRUTH)
    assert len(cleaned) == len(TRUTH)
    assert not cleaned["is_imputed"].any()
    assert (cleaned["demand_mw"] == cleaned["reported_mw"]).all()


def test_each_fault_gets_its_reason_and_a_close_fill():
    raw = TRUTH.filter(~at(400))
    for hour, value in {410: None, 420: float("nan"), 430: 0, 440: -5, 450: 2147480000}.items():
        raw = alter(raw, at(hour), value)
    raw = scale(scale(raw, at(460), 2), at(470), 40)
    raw = alter(raw, at(500, 6), 12345)
    raw = alter(raw, at(605, 24), pl.col("reported_mw").shift(24))
    raw = scale(raw, at(810, 48), 0.2)
    raw = raw.with_columns(
        operator_forecast_mw=pl.when(at(700, 2)).then("reported_mw"), from_api=at(701, 5)
    )
    cleaned = clean(raw, TRUTH)
    assert flags(cleaned) == {
        **dict.fromkeys([400, 410, 420], "missing"),
        **dict.fromkeys([430, 440], "non_positive"),
        **dict.fromkeys([450, 470], "absurd"),
        460: "spike",
        **dict.fromkeys(range(500, 506), "flat"),
        **dict.fromkeys(range(605, 629), "copied"),
        701: "operator_forecast",
        **dict.fromkeys(range(810, 816), "spike"),
        **dict.fromkeys(range(816, 858), "false_level"),
    }
    assert set(flags(cleaned).values()) == set(REASONS)
    assert cleaned["error"].max() < 0.04
    assert cleaned.filter(at(450))["reported_mw"].item() == 2147480000
    assert all(value == round(value, 1) for value in cleaned["demand_mw"])


@pytest.mark.parametrize("factor", [0.1, 0.5, 1.5, 3])
def test_spikes_of_any_length_and_time_of_day(factor):
    raw, spoiled = TRUTH, []
    cases = [(0, 1), (9, 2), (9, 5), (22, 1), (23, 1), (21, 3), (23, 3), (5, 1), (8, 1)]
    for number, (hour, length) in enumerate(cases):
        start = (12 + 3 * min(number, 7)) * 24 + hour
        raw = scale(raw, at(start, length), factor)
        spoiled += range(start, start + length)
    assert flags(clean(raw, TRUTH)) == dict.fromkeys(spoiled, "spike")


def test_a_spike_that_swings_the_other_way_spares_the_rest_of_the_day():
    raw = scale(scale(TRUTH, at(DAY_30 + 3), 1.6), at(DAY_30 + 4), 0.3)
    assert list(flags(clean(raw, TRUTH))) == [DAY_30 + 3, DAY_30 + 4]


def test_a_spike_that_ends_a_gap_and_the_day():
    raw = scale(alter(TRUTH, at(DAY_30 + 13, 10), None), at(DAY_30 + 23), 3)
    assert flags(clean(raw, TRUTH))[DAY_30 + 23] == "spike"


@pytest.mark.parametrize("factor", [0.6, 1.7])
@pytest.mark.parametrize("hour", [0, 23])
def test_a_moderate_change_of_level_is_accepted_the_next_day(factor, hour):
    changed = scale(TRUTH, at(DAY_30 + hour, 1000), factor)
    later_gap = at(DAY_30 + 72, 24)
    cleaned = clean(alter(changed, later_gap, None), changed)
    assert max(flags(cleaned.filter(~later_gap))) < DAY_30 + 24
    assert cleaned.filter(later_gap)["error"].mean() < 0.05


def test_a_collapse_over_hours_is_believed():
    raw = TRUTH
    for hour in 19, 20, 21:
        raw = scale(raw, at(DAY_30 + hour, 1000), 0.65)
    assert flags(clean(raw, TRUTH)) == {}


def test_absurd_values_are_kept_out_for_weeks():
    truth = simulate(100)
    spoiled = at(60 * 24, 30 * 24, "SC")
    cleaned = clean(scale(truth, spoiled, 120), truth)
    assert set(cleaned.filter(spoiled)["reason"]) == {"absurd"}
    assert cleaned["error"].max() < 0.1


def test_an_absurd_value_alone_in_a_long_gap():
    truth = simulate(120)
    raw = scale(alter(truth, at(720, 3000) & ~at(2400), None), at(2400), 12)
    cleaned = clean(raw, truth)
    assert flags(cleaned)[2400] == "absurd"
    assert cleaned["error"].max() < 0.15


@pytest.mark.parametrize(("hours", "factor"), [(3, 120), (30, 1000)])
def test_an_authority_joins_after_its_absurd_first_hours(hours, factor):
    cleaned = clean(scale(TRUTH, at(0, hours, "SC"), factor), TRUTH)
    assert cleaned.filter(series_id="SC")["hour"].min() == hours
    assert flags(cleaned) == {}


def test_a_small_authority_may_repeat_itself_briefly():
    truth = simulate(40, {"HST": 60})
    stuck = pl.col("reported_mw").filter(at(DAY_30 + 4, series="HST")).first()
    assert flags(clean(alter(truth, at(DAY_30 + 4, 5, "HST"), stuck), truth)) == {}


def test_a_flat_run_is_flagged_only_once_it_shows():
    truth = simulate(40, {"HST": 60})
    stuck = pl.col("reported_mw").filter(at(DAY_30 - 3, series="HST")).first() + 0.5
    cleaned = clean(alter(truth, at(DAY_30 - 3, 8, "HST"), stuck), truth)
    assert flags(cleaned) == dict.fromkeys(range(DAY_30, DAY_30 + 5), "flat")


@pytest.mark.parametrize("jitter", [[0, 20, -20], [40, -40, 0]])
def test_a_large_authority_stuck_within_a_thousandth(jitter):
    truth = simulate(40, {"ERCO": 40000})
    stuck = 40000 + pl.col("hour").mod(3).replace_strict(dict(enumerate(jitter)))
    cleaned = clean(alter(truth, at(DAY_30 + 10, 9, "ERCO"), stuck), truth)
    assert flags(cleaned) == dict.fromkeys(range(DAY_30 + 10, DAY_30 + 19), "flat")
