import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hts_pipeline.errors import InputError
from hts_pipeline.grid.authorities import demand_authorities
from hts_pipeline.grid.load_centres import load_centres, typical_load
from hts_pipeline.sources.eia import EiaSource
from hts_pipeline.sources.sample import simulate, write_eia_files
from tests.sources.demand import CODE, FEW, HOUR_ENDING, at, sample, span, within

YEAR = span("2022-01-01", "2022-12-31")
MW = pl.col("reported_mw")


@pytest.fixture(scope="module")
def clean():
    return within(sample(YEAR, only=None), YEAR)


def daily(demand, code, zone="UTC"):
    day = (HOUR_ENDING - pl.duration(hours=1)).dt.convert_time_zone(zone).dt.date()
    return demand.filter(code == CODE).group_by(day=day).agg(MW.mean()).sort("day")


def test_files_read_back_as_exactly_the_days_asked_for(tmp_path):
    days = span("2022-12-20", "2023-01-10")
    demand = simulate(days)
    write_eia_files(demand, tmp_path)
    rows = EiaSource(str(tmp_path), tmp_path).read(span("2022-01-01", "2023-12-31"))
    assert_frame_equal(rows.drop("from_api"), within(demand, days))
    assert rows.height == 53 * 24 * len(days)


def test_written_clocks_match_the_real_files(shared, tmp_path):
    name = "EIA930_BALANCE_2022_Jul_Dec.csv"
    write_eia_files(sample(span("2022-11-05", "2022-11-07"), only=(*FEW, "MISO")), tmp_path)
    ours = pl.read_csv(tmp_path / name, infer_schema=False)
    real = pl.read_csv(shared / "eia930" / f"{name}.gz", infer_schema=False)
    assert ours.columns[:16] == real.columns[:16]
    assert ours.join(real, on=[*ours.columns[:5], "Region"], how="anti").is_empty()


def test_values_depend_only_on_seed_authority_and_hour():
    days = span("2022-05-01", "2022-05-20")
    long = simulate(YEAR, seed=1, only=FEW).filter(CODE == "PJM")
    assert_frame_equal(within(simulate(days, seed=1, only=["PJM"]), days), within(long, days))
    assert not within(simulate(days, seed=2, only=["PJM"]), days).equals(within(long, days))


def test_membership_follows_the_calendar():
    demand = sample(span("2026-03-31", "2026-04-01"), only=("AEC", "WACM", "SWPW"))
    assert set(demand["series_id"]) == {"WACM", "SWPW"}
    assert demand.filter(CODE == "WACM")["hour_ending"].max() == at("2026-04-01T06")
    assert demand.filter(CODE == "SWPW")["hour_ending"].min() == at("2026-04-01T07")
    with pytest.raises(InputError, match="YAD"):
        sample(YEAR, only=["YAD"])


def test_every_kind_of_dirt_appears_and_is_rare(clean):
    dirty = within(simulate(YEAR), YEAR).with_columns(truth=clean["reported_mw"])
    kinds = dirty.select(
        gap=MW.is_null().any(),
        zero=(MW == 0).any(),
        absurd=(MW > 2e9).any(),
        spike=(MW / pl.col("truth")).is_between(1.6, 3).any(),
        flat=(MW.diff() == 0).fill_null(False).cast(int).rolling_sum(7).max() == 7,
        copied=(MW.diff(24) == 0).fill_null(False).cast(int).rolling_sum(24).max() == 24,
    )
    assert all(kinds.row(0)), kinds
    assert dirty.select(MW.ne_missing(pl.col("truth")).mean()).item() < 0.02


def test_sizes_seasons_and_rest_days_are_lifelike(clean):
    sizes = clean.group_by("series_id").agg(MW.median()).join(typical_load(), on="series_id")
    assert (sizes["reported_mw"] / sizes["load_mw"]).is_between(0.85, 1.2).all()
    month = pl.col("day").dt.month()
    for code, busiest in (("ERCO", (7, 8)), ("SCL", (12, 1, 2))):
        months = daily(clean, code).group_by(month).agg(MW.mean())
        assert months.sort("reported_mw")["day"][-1] in busiest
    weekdays = daily(clean, "PJM", "America/New_York").group_by(pl.col("day").dt.weekday())
    assert set(weekdays.agg(MW.mean()).sort("reported_mw")["day"][:2]) == {6, 7}


def test_weather_moves_east(clean):
    west, east = (daily(clean, code)["reported_mw"].log().diff(7)[7:] for code in ("SWPP", "PJM"))
    assert np.corrcoef(west[:-1], east[1:])[0, 1] > np.corrcoef(west[1:], east[:-1])[0, 1] + 0.1


def test_every_authority_has_load_centres_in_the_lower_48():
    centres = load_centres()
    assert set(centres["series_id"]) == set(demand_authorities()["series_id"])
    assert centres["latitude"].is_between(25, 49).all()
    assert centres["longitude"].is_between(-125, -67).all()
    assert centres.n_unique("place") == centres.n_unique(["place", "latitude", "longitude"])


def test_typical_loads_are_near_the_real_ones(shared):
    real = EiaSource(str(shared / "eia930"), shared).read(span("2021-07-02", "2022-06-30"))
    sizes = real.group_by("series_id").agg(MW.median()).join(typical_load(), on="series_id")
    shares = sizes.select(pl.col("reported_mw", "load_mw") / pl.col("reported_mw", "load_mw").sum())
    assert (shares["reported_mw"] - shares["load_mw"]).abs().max() < 0.01


def test_operators_err_about_as_much_as_real_ones_and_differ_in_skill(clean):
    error = (pl.col("operator_forecast_mw") / MW - 1).abs().mean()
    errors = clean.group_by("series_id").agg(error=error)["error"]
    assert 0.03 < errors.median() < 0.05
    assert errors.quantile(0.9) > 2 * errors.quantile(0.1)
