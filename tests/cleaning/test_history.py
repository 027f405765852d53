"""`clean_history`: its contract, and that no partition depends on what it may not read."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hts_pipeline.cleaning.history import Rules, clean_history
from hts_pipeline.cleaning.triage import doubtful_days
from hts_pipeline.warehouse import sql

STEP, SERIES = pl.col("step"), pl.col("series")
GRIDS = [
    ((12,), 30.4375, 1),
    ((7,), 1.0, 7),
    ((7,), 1.0, 1),
    ((24, 168), 1 / 24, 24),
    ((), np.nan, 5),
]


def reports(values):
    series, step = np.indices(np.shape(values)).reshape(2, -1)
    columns = {"series": series, "step": step, "reported": np.ravel(values).astype(float)}
    return pl.DataFrame(columns).drop_nans()


def dirty(random, count, season):
    """Steady, signed and sparse series, with faults, empty values, gaps, a launch and an end."""
    y = random.normal(100, 4, (9, count)) * (
        1 + 0.3 * np.sin(np.arange(count) * 2 * np.pi / season)
    )
    y[0] -= 100
    y[1:3] = random.poisson(0.8, (2, count))
    y[2, y[2] == 0] = np.nan
    y *= random.choice([1, 0, 10, np.nan], y.shape, p=[0.94, 0.02, 0.02, 0.02])
    y[3, : count - 9], y[4, count - 30 :] = 0, np.nan
    rows = reports(y)
    is_kept = pl.Series(random.random(rows.height) > 0.02)
    return rows.with_columns(pl.when(is_kept).then("reported"), x0=random.random(rows.height))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("seasons", "step_days", "size"), GRIDS)
@pytest.mark.sampled(every=3)
def test_a_partition_depends_only_on_itself_and_its_lookback(seasons, step_days, size, seed):
    random = np.random.default_rng(seed)
    rules = Rules(seasons, step_days, "auto", steps_per_partition=size)
    count = rules.lookback + 80
    rows = dirty(random, count, (*seasons, 5)[0])
    newcomer = rows.filter(SERIES == 5, count - 1 == STEP).with_columns(SERIES + 20)
    together = clean_history(pl.concat([rows, newcomer]), rules, range(count - 70, count))
    assert together["is_estimate"].any()
    assert together["value"].is_finite().all()
    differs = together["value"].ne_missing(together["reported"])
    assert (together["reason"].is_not_null() == differs).all()
    for part in random.integers((count - 70) // size + 1, (count - 1) // size, 2).tolist():
        steps = range(part * size, (part + 1) * size)
        seen = rows.filter(STEP.is_between(steps[0] - rules.lookback, steps[-1]))
        renumbered = seen.with_columns(series=8 - SERIES).sample(
            fraction=1, shuffle=True, seed=seed
        )
        alone = clean_history(renumbered, rules, steps).with_columns(series=8 - SERIES)
        expected = together.filter(STEP.is_between(steps[0], steps[-1]))
        assert_frame_equal(alone.sort("series", "step"), expected, check_exact=True)
        first = clean_history(rows, rules, steps[:1])
        assert_frame_equal(first, expected.filter(step=steps[0]), check_exact=True)


@pytest.mark.parametrize("factor", [0.2, 5, 100])
def test_step_by_step_a_shift_is_accepted_at_its_third_step(factor):
    y = np.random.default_rng(0).normal(100, 2, (1, 80))
    y[0, 60:] *= factor
    clean = clean_history(reports(y), Rules((12,), 30.4375, "auto", True, 1), range(40, 80))
    assert clean.filter("is_estimate")["step"].to_list() == [60, 61]


@pytest.mark.parametrize(
    ("seasons", "step_days", "year"), [((7,), 1, 364), ((52,), 7, 52), ((12,), 30.4375, 12)]
)
def test_step_by_step_a_yearly_peak_is_kept_from_its_first_time(seasons, step_days, year):
    y = np.random.default_rng(0).normal(100, 2, (3, 2 * year))
    feast, fault = year - 2, 2 * year - 2
    y[0, [feast, feast + year]] *= 3
    y[1, feast] *= 10
    y[2, fault] *= 3
    rules = Rules(seasons, step_days, "auto", True, 1)
    clean = clean_history(reports(y), rules, range(feast - 2, 2 * year))
    assert clean.filter("is_estimate")["series", "step"].rows() == [(1, feast), (2, fault)]


def test_step_by_step_a_series_ends_and_comes_back():
    y = np.full((1, 60), 50.0)
    y[0, :10], y[0, 30:50] = 0, np.nan
    clean = clean_history(reports(y), Rules((), np.nan, "auto", True, 1), range(60))
    assert clean["step"].to_list() == [*range(10, 35), *range(50, 60)]
    assert (clean["value"] == 50).all()


def test_day_by_day_faults_are_found_among_the_days_that_are_spared():
    y = np.random.default_rng(0).normal(100, 3, (20, 500)) * np.resize([1, 1, 1, 1, 1, 2, 3], 500)
    y[:, 470] *= 0.6
    y[3, 440], y[4, 450], y[5, 460] = 9999, 0, np.nan
    assert doubtful_days(reports(y), range(400, 500), 7).height < 0.1 * y[:, 400:].size
    clean = clean_history(reports(y), Rules((7,), 1, "auto", True, 1), range(400, 500))
    found = set(clean.filter("is_estimate")["series", "step"].rows())
    assert found == {(3, 440), (4, 450), (5, 460), *((series, 470) for series in range(20))}
    assert clean.height == y[:, 400:].size


def test_a_gap_is_filled_with_its_season_and_growth():
    truth = np.tile([10, 30, 20, 50], 8) * 1.02 ** np.arange(32)
    y = truth.copy()
    y[[2, 17, 18, 31]] = np.nan
    clean = clean_history(reports([y]), Rules((4,), 91.3, "fill"), range(32))
    np.testing.assert_allclose(clean["value"], truth, rtol=0.01)
    assert clean["is_estimate"].arg_true().to_list() == [2, 17, 18, 31]


def test_without_screening_every_report_is_kept():
    rows = dirty(np.random.default_rng(0), 100, 7).drop_nulls()
    clean = clean_history(rows, Rules((7,), 1, "auto", screen=False), range(100))
    assert clean.drop_nulls("reported")["value"].to_list() == rows["reported"].to_list()


def test_a_day_that_no_series_recorded_is_unknown_among_zeros():
    y = np.random.default_rng(0).poisson(1, (40, 60)).astype(float)
    y[y == 0] = y[:, 30] = np.nan
    clean = clean_history(reports(y), Rules((7,), 1, "auto"), range(60))
    assert set(clean.filter("is_estimate")["step"]) == {30}
    assert clean.filter(step=30)["value"].mean() == pytest.approx(1, abs=0.3)
    assert set(clean.filter(reason="absent")["value"]) == {0}


def test_the_number_of_threads_changes_no_bit(monkeypatch):
    rows = dirty(np.random.default_rng(0), 500, 7)
    rules, connect = Rules((7,), 1, "auto", steps_per_partition=1), sql.connect
    results = []
    for threads in (1, 4):
        monkeypatch.setattr(sql, "connect", lambda n=threads: connect().execute(f"set threads={n}"))
        results.append(clean_history(rows, rules, range(420, 500)))
    assert_frame_equal(*results, check_exact=True)


def test_a_spike_among_the_nights_zeros_is_replaced_and_the_clouds_are_not():
    daylight = np.maximum(np.sin((np.arange(24) - 6) * np.pi / 12), 0).round(3)
    y = np.outer(np.random.default_rng(0).uniform(50, 100, 40), daylight).ravel()
    y[-24] = 9999
    clean = clean_history(reports([y]), Rules((24, 168), 1 / 24, "auto"), range(960))
    assert clean.filter("is_estimate")["step", "value"].rows() == [(936, 0)]


def test_a_short_history_is_screened_too():
    y = [[100, 103, 98, 101, 105, 99, 102, 20]]
    clean = clean_history(reports(y), Rules((), 365.25, "auto"), range(8))
    assert clean["reason"].to_list() == [None] * 7 + ["unfinished"]
