"""What every model promises, and what the driver does when one breaks its promise."""

from dataclasses import dataclass, replace
from importlib.util import find_spec

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hts_pipeline.days import DAY
from hts_pipeline.forecasting.ets import Ets
from hts_pipeline.forecasting.hourly import PreviousDay
from hts_pipeline.forecasting.model import first_step_read
from hts_pipeline.forecasting.panel import Frequency, Panel
from hts_pipeline.forecasting.registry import MEAN, MODELS, load_model
from hts_pipeline.forecasting.rolling import refit_origin, rolling_forecasts
from hts_pipeline.hierarchy import from_keys
from tests.forecasting.support_panels import FIRST, as_panel, from_days, tree_panel

FITTED = [name for name in MODELS if name != MEAN]
OF_ANY_DATA = [name for name in FITTED if not MODELS[name].is_hourly]


def installed(name):
    if (extra := MODELS[name].extra) and not find_spec(extra):
        pytest.skip(f"the {extra} extra is not installed")
    return load_model(name)


@pytest.fixture(params=[name for name in FITTED if MODELS[name].is_hourly])
def model(request):
    return installed(request.param)


def from_day(model, panel, day, horizon=48, others=(), **options):
    issued = from_days(model, panel, [day, *others], horizon, **options)
    return next(one for one in issued if one.day == day)


@pytest.mark.parametrize("horizon", [1, 168])
def test_the_least_history_gives_a_sound_forecast(model, horizon):
    panel = tree_panel(14)
    issued = from_day(model, panel, panel.days.last, horizon)
    assert issued.values.shape == (6, horizon)
    assert issued.fallbacks == [None] * 6
    np.testing.assert_array_equal(issued.values[2], issued.values[5])


def test_neither_later_data_nor_other_origins_change_a_forecast(model):
    panel, day = tree_panel(50), FIRST + 40 * DAY
    alone = from_day(model, panel.window(day, 41), day)
    panel.values[:, 41:] *= 2
    in_range = from_day(model, panel, day, others=[day - DAY, day + DAY])
    np.testing.assert_array_equal(alone.values, in_range.values)


def crossed_panel(every, steps):
    """Two crossed keys, a late starter, a price that moves sales, and holidays."""
    random = np.random.default_rng(0)
    keys = pl.DataFrame({"store": list("aabb"), "item": list("xyxy")})
    hierarchy = from_keys(keys, "store*item")
    times = pl.date_range(FIRST, FIRST + 9000 * DAY, every, eager=True)[:2]
    price = random.uniform(1, 2, (4, steps + 6))
    values = random.gamma(50, 1, (4, steps)) / price[:, :steps]
    values[3, :20] = np.nan
    panel = Panel.from_leaves(hierarchy, Frequency.of(times), values, np.zeros(values.shape, bool))
    return replace(panel, covariates={"price": hierarchy.aggregate(price)}, holidays="US")


@pytest.mark.parametrize("every", ["1d", "1w"])
@pytest.mark.parametrize("name", OF_ANY_DATA)
def test_on_any_grid_a_forecast_is_a_function_of_the_steps_before_it(name, every):
    model, panel = installed(name), crossed_panel(every, 70)
    (alone,) = rolling_forecasts(model, panel.window(66, 66, 6), [66], 6)
    panel.values[:, 66:] *= 2
    issued = {one.origin: one for one in rolling_forecasts(model, panel, [65, 66, 68], 6)}
    np.testing.assert_array_equal(alone.values, issued[66].values)
    assert alone.values.shape == (9, 6) and not alone.fallbacks.any()
    assert not np.allclose(issued[66].values, issued[68].values)


@given(st.integers(14, 900), st.integers(14, 900), st.sampled_from(FITTED))
def test_a_fit_is_never_later_than_its_origin_or_older_than_its_lookback(day, held, name):
    model, origin = load_model(name), 24 * (day + held)
    panel = as_panel(tree_panel(1)).select(np.array([0, 5]))
    values = np.ones((2, 24 * held))
    panel = replace(panel, values=values, trust=values, start=24 * day)
    fitted_at, training = (
        refit_origin(model, panel, origin),
        model.windows(panel.frequency).training,
    )
    assert first_step_read(model, panel.frequency, origin) <= max(fitted_at - training, 0)
    assert panel.start + 24 * 14 <= fitted_at <= origin


def test_seasonal_naive_repeats_the_last_day():
    panel = tree_panel(20)
    values = from_day(PreviousDay(), panel, panel.days.last, 30).values
    np.testing.assert_array_equal(values, np.tile(panel.values[:, -1], 2)[:, :30])


def test_ets_follows_its_recursion():
    """One series, one hour at a time, as the module's formula has it."""
    panel = tree_panel(28)
    fitted = Ets().fit_days(panel, 48)
    alpha, gamma, omega, phi = fitted.weights[:, 3] = (0.04, 0.3, 0.05, 0.9)
    logs = np.log(panel.values[3])
    weeks = logs.reshape(4, 7, 24)
    weekly = (weeks - weeks.mean(axis=1, keepdims=True)).sum(axis=0).ravel() / 6
    level = logs[:7].mean()
    daily = logs[:7].mean(axis=0) - level
    for hour, value in enumerate(logs.ravel()):
        error = value - level - daily[hour % 24] - weekly[hour % 168]
        level += alpha * error
        daily[hour % 24] += gamma * (1 - alpha) * error
        weekly[hour % 168] += omega * (1 - alpha) * error
    leads = np.arange(48)
    expected = level + daily[leads % 24] + weekly[leads] + phi ** (leads + 1) * (1 - alpha) * error
    np.testing.assert_allclose(fitted.forecast(panel, 48)[3], np.exp(expected))


@dataclass(frozen=True)
class Broken(PreviousDay):
    times: float | None = None

    def forecast(self, recent, horizon):
        values = super().forecast(recent, horizon) * 1.01
        values[-1] *= self.times
        return values


@pytest.mark.parametrize(
    ("times", "reason"),
    [(np.nan, "non_finite"), (np.inf, "non_finite"), (20, "absurd"), (-1, "absurd")],
)
def test_a_wild_forecast_falls_back_and_says_why(times, reason):
    panel = tree_panel(20)
    issued = from_day(Broken(times=times), panel, panel.days.last, 24)
    assert issued.fallbacks == [None, None, reason, None, None, reason]
    np.testing.assert_array_equal(issued.values[5], panel.values[5, -1])
    np.testing.assert_allclose(issued.values[0], panel.values[0, -1] * 1.01)


def test_a_model_that_raises_falls_back():
    panel = tree_panel(20)
    issued = from_day(Broken(), panel, panel.days.last, 24)
    assert set(issued.fallbacks) == {"failed"}
    np.testing.assert_array_equal(issued.values, panel.values[:, -1])


def test_a_newcomer_starts_from_its_parents_profile():
    panel = tree_panel(20, noise=0)
    values = panel.values.copy()
    values[3, :-1] = values[3, -1, :20] = np.nan
    whole = replace(panel, values=values).filled()
    np.testing.assert_allclose(whole.values, panel.values)
    assert whole.trust[3].sum() == 4


def test_cached_fits_are_keyed_by_their_data_and_survive_corruption(tmp_path):
    panel, other = tree_panel(40), tree_panel(40, seed=1)
    day = panel.days.last
    for data in (panel, other, panel):
        cached = from_day(Ets(), data, day, cache=tmp_path)
        np.testing.assert_array_equal(cached.values, from_day(Ets(), data, day).values)
    from_day(Ets(), panel, day - DAY, cache=tmp_path)  # The same fit, cut from a shorter panel.
    files = list(tmp_path.glob("*.gz"))
    assert len(files) == 2
    for file in files:
        file.write_bytes(b"broken")
    np.testing.assert_array_equal(from_day(Ets(), panel, day, cache=tmp_path).values, cached.values)
