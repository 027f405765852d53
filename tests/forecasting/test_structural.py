"""`fit_structural` on simulated series whose truth is known, and on Victoria."""

import re
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

from hts_pipeline import Form, InputError, fit_structural
from hts_pipeline.evaluation.distribution_scores import crps_samples

TRUTH = {
    "level_step": 0.04,
    "noise_scale": 0.01,
    "noise_freedom": 4,
    "noise_lag_1": 0.9,
    "noise_lag_2": -0.2,
    "noise_lag_24": 0.3,
}


def hours(count, start=datetime(2023, 1, 2)):
    return pl.datetime_range(start, start + timedelta(hours=count - 1), "1h", eager=True)


def heat_effect(temperature):
    return 0.001 * (temperature - 18) ** 2


def simulate(days, seed=0):
    """Times, temperatures, demand, and the logs of its components."""
    random, hour = np.random.default_rng(seed), np.arange(24 * days)
    temperature = 18 + 4 * np.sin(2 * np.pi * hour / 24)
    temperature += lfilter([1], [1, -0.98], random.normal(size=hour.size))
    steps = random.normal(0, TRUTH["level_step"], days // 3 + 2)
    polynomial = np.convolve([1, -0.9, 0.2], [1, *[0] * 23, -0.3])
    parts = {
        "level": np.log(100) + np.interp(hour + 1, 72 * np.arange(len(steps)), steps.cumsum()),
        "daily": 0.2 * np.cos(2 * np.pi * hour / 24),
        "day_type": -0.1 * (hour // 24 % 7 >= 5),
        "heat": heat_effect(temperature),
        "noise": lfilter([1], polynomial, 0.01 * random.standard_t(4, hour.size)),
    }
    return hours(hour.size), temperature, np.exp(sum(parts.values())), parts


@pytest.fixture(scope="module")
def fitted():
    times, temperature, demand, parts = simulate(150)
    return (
        fit_structural(demand, times, {"heat": temperature}, sweeps=120, draws=300),
        demand,
        parts,
    )


def test_it_recovers_known_parameters(fitted):
    table = fitted[0].parameters()
    assert table["parameter"].to_list() == list(TRUTH)
    for name, lower, median, upper in table.rows():
        # A 94% interval is 3.8 standard deviations wide.
        assert abs(median - TRUTH[name]) < upper - lower < 0.75 * abs(TRUTH[name]), name


def test_it_recovers_the_components_and_they_make_up_the_draws(fitted):
    posterior, demand, parts = fitted
    replicates = posterior.in_sample()
    assert replicates.multiplies
    np.testing.assert_allclose(np.prod([*replicates.components.values()], 0), replicates.draws)
    for name in ("level", "daily", "day_type", "heat"):
        logs, truth = np.log(replicates.components[name]), parts[name] - parts[name].mean()
        lower, median, upper = np.quantile(logs - logs.mean(axis=0), [0.03, 0.5, 0.97], axis=1)
        assert abs(median - truth).mean() < 0.2 * truth.std(), name
        assert np.mean((lower <= truth) & (truth <= upper)) > 0.8, name
    total = replicates.summary().filter(component="total")
    assert 0.92 < ((total["lower"] <= demand) & (total["upper"] >= demand)).mean() < 0.98


def test_it_recovers_the_response(fitted):
    posterior, _, parts = fitted
    curve = posterior.response("heat").filter(pl.col("heat").is_between(8, 28))
    truth = np.exp(parts["level"].mean() - 0.1 * 2 / 7 + heat_effect(curve["heat"].to_numpy()))
    np.testing.assert_allclose(curve["median"], truth, rtol=0.03)
    assert ((curve["lower"] <= truth) & (curve["upper"] >= truth)).mean() > 0.8


def test_the_plain_form_recovers_its_own_parameters():
    random, count = np.random.default_rng(1), 2000
    x = random.normal(size=count)
    y = random.normal(0, 0.3, count).cumsum() + 2 * x**2 + random.standard_t(5, count)
    posterior = fit_structural(y, hours(count), {"x": x}, form="plain", sweeps=150, draws=1)
    for (_, lower, _, upper), truth in zip(
        posterior.parameters(0.99).rows(), (0.3, 1, 5), strict=True
    ):
        assert 0.5 * truth < lower <= truth <= upper < 2 * truth
    curve = posterior.response("x")
    assert np.polyfit(curve["x"], curve["median"], 2)[0] == pytest.approx(2, abs=0.05)
    replicates = posterior.in_sample()
    np.testing.assert_allclose(sum(replicates.components.values()), replicates.draws, atol=1e-9)


@pytest.mark.parametrize("gaps", [False, True])
def test_forecast_intervals_cover_what_they_say(gaps):
    ranks = []
    for seed in range(50):
        times, heat, demand, _ = simulate(33, seed)
        known = demand[:-72].copy()
        if gaps:
            known[200:300] = known[-5:] = known[::50] = np.nan
        posterior = fit_structural(known, times[:-72], {"heat": heat[:-72]}, sweeps=16, draws=200)
        draws = posterior.forecast(times[-72:], {"heat": heat[-72:]}).draws
        ranks.append((draws < demand[-72:, None]).mean(axis=1))
    from_centre = abs(np.array(ranks) - 0.5)
    assert np.mean(from_centre < 0.25) == pytest.approx(0.5, abs=0.1)
    assert np.mean(from_centre < 0.47) == pytest.approx(0.94, abs=0.05)


def test_a_holiday_is_forecast_like_a_sunday_even_if_none_was_seen():
    times, _, demand, parts = simulate(29)
    demand = (demand / np.exp(parts["heat"]))[:-24]
    monday = [
        np.median(fit_structural(demand, times[:-24], holidays=days).forecast(times[-24:]).draws)
        for days in ({times[-1].date()}, set())
    ]
    assert 0.85 < monday[0] / monday[1] < 0.95


def test_days_follow_the_local_clock_through_its_change():
    times = hours(24 * 30, datetime(2023, 2, 24)).dt.replace_time_zone("UTC")
    local = times.dt.convert_time_zone("America/New_York")
    y = 10 + np.sin(2 * np.pi * local.dt.hour().to_numpy() / 24)
    for stamps in (local, local.dt.replace_time_zone(None).to_numpy()):
        draws = fit_structural(y[:-24], stamps[:-24], sweeps=12).forecast(stamps[-24:]).draws
        np.testing.assert_allclose(np.median(draws, axis=1), y[-24:], atol=0.01)


@pytest.mark.parametrize(
    ("times", "period", "options"),
    [
        (np.arange(60), 5, {"season": 5}),
        (pl.date_range(date(2020, 1, 1), date(2020, 3, 1), eager=True), 7, {}),
        (pl.date_range(date(2015, 1, 1), date(2020, 1, 1), "1mo", eager=True), 12, {}),
        (pl.date_range(date(2010, 1, 1), date(2020, 1, 1), "1q", eager=True), 4, {}),
    ],
)
@pytest.mark.parametrize("usual", [0, 10])
def test_other_frequencies_continue_their_cycle(times, period, options, usual):
    y = usual + np.resize(np.random.default_rng(0).normal(size=period), len(times))
    posterior = fit_structural(y[:-period], times[:-period], sweeps=30, **options)
    ahead = posterior.forecast(times[-period:])
    assert ahead.multiplies == bool(usual)
    np.testing.assert_allclose(np.median(ahead.draws, axis=1), y[-period:], atol=0.15)


@pytest.mark.parametrize("value", [0, -3, 7e12])
def test_a_constant_stays_so_whatever_its_covariates_do(value):
    covariates = {"fixed": np.ones(400), "moving": np.random.default_rng(0).normal(size=400)}
    posterior = fit_structural(np.full(400, value), hours(400), covariates, sweeps=8)
    draws = posterior.forecast(hours(401)[-1:], {"fixed": [1e9], "moving": [1e9]}).draws
    np.testing.assert_allclose(draws, value, rtol=1e-6, atol=1e-6)


def test_the_seed_settles_the_draws():
    y = np.random.default_rng(0).normal(size=30)
    a, b, c = (fit_structural(y, range(30), sweeps=4, seed=s).in_sample().draws for s in (1, 1, 2))
    assert (a == b).all() and (a != c).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"times": hours(100).reverse()}, "must rise in equal steps"),
        ({"times": hours(101).filter(np.arange(101) != 12)}, "13:00:00 follows .* 11:00:00"),
        ({"times": ["noon"] * 100}, "must be dates"),
        ({"values": np.ones(99)}, "100 times"),
        ({"values": np.full(100, np.inf)}, "infinite"),
        ({"values": np.resize([1, np.nan], 100)}, "too short"),
        ({"covariates": {"level": np.ones(100)}}, "Rename"),
        ({"covariates": {"x": ["warm"] * 100}}, "must be numbers"),
        ({"holidays": "US"}, "collection of dates"),
        ({"form": "fancy"}, "rich, plain"),
        ({"season": 24}, "numbered"),
        ({"sweeps": 3}, "at least 4"),
        ({"draws": 10**7}, "too many"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        fit_structural(**{"values": np.arange(100.0), "times": hours(100), **changes})


def test_bad_questions_are_named(fitted):
    posterior, later = fitted[0], hours(150 * 24 + 30)[-30:]
    for ask, message in [
        (lambda: posterior.forecast(later), "future values of the covariate 'heat'"),
        (lambda: posterior.forecast(later[:2], {"heat": [1, None]}), "lacks a value"),
        (lambda: posterior.forecast(later[-1:], {"heat": [1]}), "equal steps"),
        (lambda: posterior.forecast([1], {"heat": [1]}), "Int64"),
        (lambda: posterior.response("wind"), "without a covariate"),
        (lambda: posterior.parameters(width=94), "between 0 and 1"),
        (lambda: Form(bends=-1), "bends"),
    ]:
        with pytest.raises(InputError, match=message):
            ask()


def test_victoria_with_perfect_foresight(shared):
    data = pl.read_csv(shared / "victoria/victoria_2014.csv", try_parse_dates=True)
    covered = []
    for weeks in (5, 6, 7, 8):
        (times, demand, heat), (later, actual, coming) = (
            data[: 168 * weeks - 168],
            data[: 168 * weeks][-168:],
        )
        ahead = fit_structural(demand, times, {"heat": heat}).forecast(later, {"heat": coming})
        total = ahead.summary().filter(component="total")
        covered.append(actual.is_between(total["lower"], total["upper"]).mean())
    assert 0.88 <= np.mean(covered) <= 0.98
    assert (actual - total["median"]).abs().mean() <= 0.14
    assert crps_samples(actual, ahead.draws).mean() <= 0.10


def test_the_example_in_the_manual_runs():
    page = (Path(__file__).resolve().parents[2] / "docs/structural.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["ahead"].draws.shape[0] == 168
