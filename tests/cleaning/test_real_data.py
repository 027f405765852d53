from datetime import date

import polars as pl
import pytest

from hts_pipeline.cleaning.demand import LOOKBACK_DAYS, clean_demand
from hts_pipeline.days import HOUR, DayRange
from hts_pipeline.grid.authorities import demand_authorities
from hts_pipeline.sources.eia import EiaSource
from hts_pipeline.sources.eia_balance import KEY
from tests.cleaning.simulated import wander_and_stick

YEARS = DayRange(date(2017, 7, 1), date(2023, 9, 30))
SERIES = [
    "DUK",
    "ERCO",
    "FPC",
    "FPL",
    "JEA",
    "PJM",
    "PSEI",
    "SEC",
    "SPA",
    "SWPP",
    "TAL",
    "TEC",
    "TVA",
    "WACM",
]
DAY_OF_ROW = (pl.col("hour_ending") - HOUR).dt.date()


@pytest.fixture(scope="module")
def raw(shared, tmp_path_factory):
    source = EiaSource(str(shared / "eia930"), tmp_path_factory.mktemp("cache"))
    return source.read(list(YEARS)).filter(pl.col("series_id").is_in(SERIES))


@pytest.fixture(scope="module")
def cleaned(raw):
    return clean_demand(raw, demand_authorities(), YEARS)


def rows(cleaned, series, first, last):
    days = DAY_OF_ROW.is_between(date.fromisoformat(first), date.fromisoformat(last))
    return cleaned.filter(days, pl.col("series_id").is_in(series.split()))


@pytest.mark.parametrize(
    ("series", "first", "last"),
    [
        pytest.param("ERCO SWPP", "2021-02-10", "2021-02-20", id="Texas freeze"),
        pytest.param("PJM TVA DUK", "2022-12-22", "2022-12-27", id="December 2022"),
        pytest.param("FPC JEA TAL TEC", "2017-09-09", "2017-09-13", id="Irma"),
        pytest.param("TAL", "2018-10-09", "2018-10-14", id="Michael"),
        pytest.param("FPC FPL TEC", "2022-09-27", "2022-10-01", id="Ian"),
        pytest.param("FPC TAL", "2023-08-29", "2023-09-01", id="Idalia"),
    ],
)
@pytest.mark.sampled(every=2)
def test_real_extremes_survive(cleaned, series, first, last):
    assert rows(cleaned, series, first, last)["is_imputed"].mean() == 0


@pytest.mark.parametrize(
    ("series", "first", "last"),
    [("SPA", "2023-08-03", "2023-08-31"), ("WACM", "2023-01-01", "2023-03-31")],
)
def test_real_changes_of_level_are_accepted(cleaned, series, first, last):
    changed = rows(cleaned, series, first, last)
    assert changed["is_imputed"].mean() < 0.15
    assert changed["demand_mw"].median() == pytest.approx(changed["reported_mw"].median(), rel=0.05)


def test_a_real_collapse_of_two_weeks_is_filled_at_the_level_around_it(cleaned):
    false = rows(cleaned, "PSEI", "2021-08-03", "2021-08-15")
    around = rows(cleaned, "PSEI", "2021-07-20", "2021-08-31").filter(~pl.col("is_imputed"))
    assert false["is_imputed"].all()
    assert false["demand_mw"].mean() == pytest.approx(around["demand_mw"].mean(), rel=0.1)
    assert not rows(cleaned, "PSEI", "2021-08-17", "2021-08-31")["is_imputed"].any()


def test_a_collapse_that_wanders_and_sticks_in_real_demand(raw):
    days = DayRange(date(2023, 5, 1), date(2023, 6, 10))
    true = rows(raw, "PSEI", "2023-05-03", "2023-05-23").slice(9, 20 * 24)
    false = true.with_columns(reported_mw=wander_and_stick(true["reported_mw"].to_numpy()))
    cleaned = clean_demand(raw.update(false, on=KEY), demand_authorities(), days)
    filled = cleaned.filter("is_imputed", series_id="PSEI")
    assert filled["hour_ending"].equals(true["hour_ending"])
    assert (filled["demand_mw"] / true["reported_mw"] - 1).abs().mean() < 0.1


def test_every_hour_is_there_and_none_is_absurd(cleaned):
    assert len(cleaned) == len(SERIES) * len(YEARS) * 24
    assert cleaned["reported_mw"].max() == 2147480000
    ratio = pl.col("demand_mw") / pl.col("demand_mw").median().over("series_id")
    assert cleaned.select(ratio.max()).item() < 8


def test_a_missing_year_resembles_the_year_before(cleaned):
    before, filled = (
        rows(cleaned, "PSEI", f"{year}-01-01", f"{year}-12-31") for year in (2019, 2020)
    )
    assert filled["is_imputed"].mean() > 0.98
    for quantile in 0.01, 0.5, 0.99:
        expected = before["demand_mw"].quantile(quantile)
        assert filled["demand_mw"].quantile(quantile) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(
    "day", [date(2019, 8, 4), date(2020, 12, 30), date(2021, 8, 14), date(2023, 8, 2)]
)
def test_a_real_day_alone_equals_that_day_in_six_years(raw, cleaned, day):
    days = DayRange(day, day)
    needed = raw.filter(DAY_OF_ROW.is_between(days.with_lookback(LOOKBACK_DAYS).first, day))
    assert clean_demand(needed, demand_authorities(), days).equals(
        cleaned.filter(day == DAY_OF_ROW)
    )
