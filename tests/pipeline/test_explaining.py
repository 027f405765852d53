"""`hts explain` and `hts what-if`, against effects that were planted in the data."""

import shutil
from datetime import date
from io import StringIO
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hts_pipeline as hts
from hts_pipeline.cli.explain import as_sums
from hts_pipeline.errors import InputError
from hts_pipeline.explaining import drivers
from hts_pipeline.explaining.shapley import shapley_values
from tests.pipeline import own
from tests.pipeline.support import altered, as_source, build, build_days, dataset_at, days, few, sql

# A Saturday, which is forecast from the two days before it.
SATURDAY, FRIDAY, THURSDAY, MONDAY = (date(2023, 4, day) for day in (15, 14, 13, 17))
WEEKDAYS, PER_DOLLAR, PER_ADVERT, AT_FAIR = np.array([-30, -20, -10, 0, 10, 60, -10]), -20, 8, 50
SHOP = "region=N/shop=a"


def sales(until, saturdays_price):
    """Each shop's level, weekday, price, adverts and fairs add up, with hardly any noise."""
    times = pl.date_range(date(2023, 1, 2), date(2023, 4, 18), eager=True)
    rows, random = own.SHOPS.join(times.to_frame("date"), how="cross"), np.random.default_rng(0)
    rows = rows.sort("shop", "date").with_columns(
        price=random.uniform(8, 12, rows.height),
        adverts=random.uniform(0, 5, rows.height),
        event=random.choice(["none", "fair"], rows.height, p=[0.8, 0.2]),
    )
    is_saturday = pl.col("date") == SATURDAY
    rows = rows.with_columns(
        price=pl.when(is_saturday).then(saturdays_price).otherwise("price"),
        event=pl.when(is_saturday).then(pl.lit("fair")).otherwise("event"),
    )
    units = (
        500
        + pl.Series(WEEKDAYS[rows["date"].dt.weekday() - 1] + random.normal(0, 0.1, rows.height))
        + PER_DOLLAR * pl.col("price")
        + PER_ADVERT * pl.col("adverts")
        + AT_FAIR * (pl.col("event") == "fair")
    )
    return rows.with_columns(units=pl.when(pl.col("date") <= until).then(units))


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    """Between two forecasts, Saturday's planned price falls from 11 to 8.50, and a new kind of
    event is planned for Monday."""
    home, covariates = tmp_path_factory.mktemp("shops") / "home", "price,adverts:sum,event"
    models = ("--models", "ets", "--methods", "wls_var", "--covariates", covariates)
    own.init(home, sales(THURSDAY, 11.0), 3, *models, quick=False)
    build_days(home, days(str(THURSDAY)), live=True)
    rows = altered(sales(FRIDAY, 8.5), pl.col("date") == MONDAY, pl.lit("auction"), "event")
    rows.write_parquet(home.with_suffix(".parquet"))
    build_days(home, days(str(FRIDAY)), live=True)
    return home


def parts(rows, against):
    return dict(rows.filter(against=against).select("driver", "amount").rows())


def assert_whole(rows):
    for end in ("", "_at_peak")[: 1 + ("amount_at_peak" in rows)]:
        for _, some in rows.group_by("series_id", "against"):
            total = some[f"reference{end}"][0] + some[f"amount{end}"].sum()
            assert total == pytest.approx(some[f"forecast{end}"][0], rel=1e-9)


def contents(home):
    return {file: file.stat().st_mtime_ns for file in home.rglob("*")}


@pytest.mark.parametrize(("series", "names"), [(SHOP, ["a"]), ("total", [*"abcd"])])
def test_each_driver_gets_the_effect_that_was_planted(shops, series, names):
    daily = (
        sales(FRIDAY, 8.5)
        .filter(pl.col("shop").is_in(names), pl.col("date") <= SATURDAY)
        .group_by("date")
        .agg(pl.sum("units", "price", "adverts"), fairs=(pl.col("event") == "fair").sum() * 1.0)
        .sort("date")
        .drop("date")
    )
    typical = daily[-29:-1].mean()
    above = (daily[-1] - typical).row(0, named=True)
    rows = hts.explain(series, shops)
    planted = {
        "calendar": WEEKDAYS[5] * len(names),
        "recent level": 0,
        "price": PER_DOLLAR * above["price"],
        "adverts": PER_ADVERT * above["adverts"],
        "event": AT_FAIR * above["fairs"],
    }
    assert parts(rows, "typical") == pytest.approx(planted, abs=0.5 * len(names))
    revised = {"recent level": 0, "price": PER_DOLLAR * -2.5 * len(names), "adverts": 0, "event": 0}
    assert parts(rows, "previous") == pytest.approx(revised, abs=0.5 * len(names))

    of_saturday = f"where series_id = '{series}' and time = '{SATURDAY}' order by origin"
    published = sql(shops, f"select forecast from published_forecasts {of_saturday}")
    earlier, later = published["forecast"][-2:]
    assert rows["reference"].unique(maintain_order=True).to_list() == pytest.approx(
        [typical["units"].item(), earlier]
    )
    assert set(rows["forecast"]) == {later}
    assert_whole(rows)


@pytest.mark.slow
def test_a_step_in_the_data_is_the_recent_level(tmp_path):
    rows = sales(FRIDAY, 10.0).with_columns(
        pl.col("units") + 40 * (pl.col("date") > date(2023, 3, 31))
    )
    options = ("--models", "ets", "--methods", "bottom_up", "--covariates", "price,adverts,event")
    home = own.init(tmp_path / "home", rows.filter(region="N"), 1, *options, quick=False)
    build_days(home, days(str(FRIDAY)))
    found = hts.explain(SHOP, home)
    # The typical day holds 14 of its 28 days at the new level. The step misleads the model's fit a
    # little, and the parts are those of its forecast, which is 8 too high.
    assert parts(found, "typical")["recent level"] == pytest.approx(40 * 14 / 28, abs=8)
    assert parts(found, "typical")["calendar"] == pytest.approx(WEEKDAYS[5], abs=8)
    assert set(found["against"]) == {"typical"}


@pytest.mark.slow
def test_a_day_without_the_usual_offers_is_their_doing_and_not_the_calendars(tmp_path):
    times = pl.date_range(date(2023, 1, 2), SATURDAY, eager=True)
    offers = np.random.default_rng(0).choice([0.0, 1, 2], len(times))
    offers[-1] = 0
    units = 100 * 3**offers * np.random.default_rng(1).normal(1, 0.001, len(times))
    rows = pl.DataFrame({"date": times, "offer": offers, "units": [*units[:-1], None], "shop": "a"})
    options = ("--models", "ets", "--methods", "bottom_up", "--covariates", "offer", "--no-screen")
    home = own.init(tmp_path / "home", rows, 1, *options, levels="shop", quick=False)
    build_days(home, days(str(FRIDAY)))
    planted = {"calendar": 0, "recent level": 0, "offer": 100 - units[-29:-1].mean()}
    assert parts(hts.explain("total", home), "typical") == pytest.approx(planted, abs=1)


@pytest.mark.parametrize(
    ("series", "shifts", "change"),
    [
        (SHOP, {"price": 0.5}, 0.5 * PER_DOLLAR),
        ("total", {"price": 0.5}, 4 * 0.5 * PER_DOLLAR),
        ("total", {"adverts": "2", "price": -0.5}, 2 * PER_ADVERT - 4 * 0.5 * PER_DOLLAR),
        (SHOP, {"price": "10%"}, 0.85 * PER_DOLLAR),
    ],
)
def test_a_shift_has_the_effect_that_was_planted_and_writes_nothing(shops, series, shifts, change):
    before, rows = contents(shops), hts.what_if(series, shifts, shops)
    assert rows["change"][0] == pytest.approx(change, rel=0.01)
    assert rows["what_if"].to_list() == pytest.approx((rows["forecast"] + rows["change"]).to_list())
    assert contents(shops) == before


@pytest.mark.parametrize(
    ("shift", "cause"),
    [
        ("prize=1", "has price, adverts, event"),
        ("event=1", "is a category"),
        ("price=dear", "like 3"),
        ("price=1e999", "like 3"),
        ("price", "COVARIATE=AMOUNT"),
    ],
)
def test_a_bad_shift_is_refused(shops, shift, cause):
    with pytest.raises(InputError, match=cause):
        own.command("what-if", "total", "--shift", shift, "--home", shops)


def test_without_the_cache_the_models_are_fitted_again_to_the_same_answer(shops, tmp_path):
    home = shutil.copytree(shops, tmp_path / "home", ignore=shutil.ignore_patterns("cache"))
    assert drivers(dataset_at(home), FRIDAY, ["total"]).is_empty()
    before = contents(home)
    assert_frame_equal(*(hts.what_if(SHOP, {"price": 1}, one) for one in (home, shops)))
    assert contents(home) == before
    again, kept = hts.explain(SHOP, home), hts.explain(SHOP, shops)
    assert_frame_equal(again.filter(against="typical"), kept.filter(against="typical"))
    # Only the cache knew what the price was going to be.
    assert parts(again, "previous")["revised data"] == pytest.approx(
        parts(kept, "previous")["price"], rel=1e-3
    )
    assert not drivers(dataset_at(home), FRIDAY, ["total"]).is_empty()


def test_demand_is_explained_on_each_series_own_tomorrow_and_the_parts_add_up(built):
    # This forecast is of the day on which the clocks go forward.
    result = own.command("explain", "caiso", "--day", "2023-03-10", "--home", built)
    rows = pl.read_csv(StringIO(result.stdout), try_parse_dates=True)
    hours = "hour_ending > '2023-03-12 08:00:00+00' and hour_ending <= '2023-03-13 07:00:00+00'"
    published = f"from published_forecasts where series_id = 'CISO' and {hours}"
    means = sql(built, f"select avg(forecast_mw) as mw {published} group by origin order by origin")
    assert set(rows["period"]) == {date(2023, 3, 12)}
    ends = rows.filter(against="previous").select("reference", "forecast").row(0)
    assert ends == pytest.approx(tuple(means["mw"][1:3]))
    assert "other" not in rows["driver"]
    assert parts(rows, "typical")["calendar"] < 0
    assert_whole(rows)
    assert as_sums(rows.with_columns(weather=None, provisional=None))["driver"][0] == "Typical"

    levels = drivers(dataset_at(built), date(2023, 3, 15), ["CAL", "BANC", "CISO", "nobody"])
    whole, *two = levels["amount"].to_numpy().reshape(3, -1)
    assert whole == pytest.approx(sum(two))
    with pytest.raises(InputError, match="used no covariates"):
        hts.what_if("CISO", {"temperature_c": 1}, built)
    with pytest.raises(InputError, match="no forecast from 2023-04-01"):
        hts.explain("CISO", built, date(2023, 4, 1))


def test_shares_are_shapley_values_where_drivers_interact_in_pairs():
    names, pairs = "abcd", np.random.default_rng(0).normal(size=(4, 4))

    def without(some):
        present = np.array([name not in some for name in names])
        return present @ pairs @ present

    exact = {
        name: np.mean(
            [
                without(order[:at]) - without(order[: at + 1])
                for order in permutations(names)
                for at in [order.index(name)]
            ]
        )
        for name in names
    }
    assert shapley_values(list(names), without) == pytest.approx(exact)


@pytest.mark.slow
def test_a_heat_wave_that_was_planted_is_the_weathers_doing(tmp_path):
    """Each degree adds 2% to demand, and the day to explain is 6 degrees above the typical."""
    span, random = days("2023-02-01", "2023-08-12"), np.random.default_rng(0)
    hours = few(span, ("BANC", "CISO", "ERCO")).sort("hour_ending")
    numbers = (hours["hour_ending"] - hours["hour_ending"][0]).dt.total_hours().to_numpy()
    by_day = random.normal(0, 3, len(span) + 1)
    by_day[-34:-6] -= by_day[-34:-6].mean()
    by_day[-6:] = 0, 0, 6, 6, 6, 6
    degrees = np.interp(numbers, 24 * np.arange(len(by_day)), by_day)
    demand = 1000 * (1 + 0.2 * np.sin(numbers * np.pi / 12)) * np.exp(0.02 * degrees)
    noise = random.normal(1, 0.002, len(demand))
    rows = hours.with_columns(reported_mw=demand * noise, operator_forecast_mw=None)
    weather = tmp_path / "weather.parquet"
    hours.select("series_id", "hour_ending", temperature_c=25 + degrees).write_parquet(weather)
    options = {"models": ["ensemble"], "methods": ["wls_var"], "weather": str(weather)}
    build(tmp_path, as_source(rows, tmp_path / "source"), days("2023-08-08"), **options)

    found = hts.explain("ERCO", tmp_path)
    planted = {"calendar": 0, "recent level": 0, "weather": 1000 * np.expm1(0.12)}
    assert parts(found, "typical") == pytest.approx(planted, abs=20)
    assert parts(found, "previous")["weather"] == pytest.approx(0, abs=1)
    assert set(found["weather"]) == {"perfect_foresight"}
    cooler = hts.what_if("ERCO", {"temperature_c": -3}, tmp_path)[30:54]
    share = cooler["change_mw"].sum() / cooler["forecast_mw"].sum()
    assert share == pytest.approx(np.expm1(-0.06), abs=0.012)
