"""Weather and users' covariates, through the pipeline."""

import shutil
from datetime import UTC, datetime

import polars as pl
import pytest
import time_machine
from werkzeug import Response

from hts_pipeline.datasets import open_dataset
from hts_pipeline.errors import InputError
from hts_pipeline.home import Home
from hts_pipeline.pipeline.arrays import read_panel
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.steps import history
from hts_pipeline.sources import eia, eia_files, noaa_runs, web
from tests.pipeline.support import as_source, assert_same, build, days, during, few, snapshot, sql
from tests.sources.stub_eia import WEB_PAGE, StubEia
from tests.sources.stub_noaa import StubNoaa, following, hours_of, quicken
from tests.sources.stub_open_meteo import StubOpenMeteo

SPAN, DAY = days("2023-01-14", "2023-02-05"), days("2023-01-30")
ONLY = ("BANC", "CISO", "ERCO")
ENSEMBLE = {"models": ["ensemble"], "methods": ["bottom_up"], "horizon": 24}
ORIGIN = "where origin = '2023-01-31'"
LABELS = f"select distinct series_id, weather from base_forecasts {ORIGIN}"


@pytest.fixture
def demand():
    return few(SPAN, ONLY)


@pytest.fixture
def source(demand, tmp_path):
    return as_source(demand, tmp_path / "source")


def file_of(rows, folder):
    degrees = pl.col("series_id").replace_strict({"BANC": 10.0, "CISO": 20.0, "ERCO": 30.0})
    rows.select("series_id", "hour_ending", temperature_c=degrees, price=1.0).write_csv(
        folder / "weather.csv"
    )
    return str(folder / "weather.csv")


def test_foresight_is_labelled_in_every_table_and_a_missing_series_says_so(
    demand, source, tmp_path
):
    weather = file_of(demand.filter(pl.col("series_id") != "BANC"), tmp_path)
    build(tmp_path, source, DAY, weather=weather, **ENSEMBLE)
    labels = dict(sql(tmp_path, LABELS).rows())
    assert labels.pop("BANC") == "missing"
    assert set(labels.values()) == {"perfect_foresight"}
    for table in ("reconciled_forecasts", "published_forecasts"):
        assert sql(tmp_path, f"select distinct weather from {table}").item() == "perfect_foresight"
    scores = "select distinct weather from forecast_metrics where is_published"
    assert sql(tmp_path, scores).item() == "perfect_foresight"


def test_totals_are_load_weighted_and_levels_choose_their_covariates(demand, source, tmp_path):
    levels = {"national": {"covariates": []}, "region": {"covariates": ["temperature_c"]}}
    run = build(tmp_path, source, DAY, weather=file_of(demand, tmp_path), levels=levels, **ENSEMBLE)
    panel = read_panel(run, DAY)
    covariates = run.dataset.with_covariates(run, panel)[0].vintages
    first = {
        name: dict(
            zip(panel.hierarchy.ids, pl.Series(values[:, 0, 30]).fill_nan(None), strict=True)
        )
        for name, values in covariates.items()
    }
    load = dict(demand.filter(during(DAY)).group_by("series_id").agg(pl.sum("reported_mw")).rows())
    expected = (10 * load["BANC"] + 20 * load["CISO"]) / (load["BANC"] + load["CISO"])
    assert first["temperature_c"]["CAL"] == pytest.approx(expected)
    assert (first["price"]["CISO"], first["price"]["CAL"]) == (1, None)
    assert first["temperature_c"]["US48"] is None
    assert dict(sql(tmp_path, LABELS).rows())["US48"] is None


@pytest.mark.parametrize(
    ("name", "levels", "cause"),
    [
        ("absent.csv", {}, "absent.csv"),
        ("weather.csv", {"region": {"covariates": ["wind"]}}, "wind"),
    ],
)
def test_a_bad_weather_setting_is_refused_before_any_write(
    demand, source, tmp_path, name, levels, cause
):
    file_of(demand, tmp_path)
    with pytest.raises(InputError, match=cause):
        build(tmp_path, source, DAY, weather=str(tmp_path / name), levels=levels)
    assert not Home.at(tmp_path).tables.exists()


def test_a_files_runs_count_up_to_the_issue_time_and_no_later(demand, source, tmp_path):
    def issued_with(name, *runs):
        """Each day has a run at 00:50, and these too, as minutes after the origin and degrees."""
        swing = 15 * pl.col("reported_mw") / pl.mean("reported_mw").over("series_id")
        hours = demand.select("series_id", "hour_ending", swing=swing)
        midnight = pl.col("hour_ending").dt.offset_by("-1h").dt.truncate("1d")
        pl.concat(
            hours.with_columns(
                issued_at=midnight + pl.duration(minutes=minutes),
                temperature_c=pl.col("swing") + degrees,
            ).filter(during(days("2023-01-31")) | (minutes == 50))
            for minutes, degrees in ((50, 0), *runs)
        ).drop("swing").write_parquet(file := tmp_path / f"{name}.parquet")
        build(tmp_path / name, source, DAY, weather=str(file), **ENSEMBLE)
        return sql(tmp_path / name, f"select forecast_mw from base_forecasts {ORIGIN} order by all")

    plain = issued_with("plain")
    assert issued_with("late", (16 * 60 + 16, 20)).equals(plain)
    assert not issued_with("in time", (16 * 60 + 15, 20)).equals(plain)


def test_open_meteo_forecasts_are_stored_by_origin(source, tmp_path, httpserver):
    url = StubOpenMeteo(httpserver).url
    build(tmp_path, source, DAY, weather="open-meteo", weather_url=url, **ENSEMBLE)
    assert set(sql(tmp_path, LABELS)["weather"]) == {"forecast"}
    hours = "select count(*) from weather where origin = '2023-01-31' and series_id = 'ERCO'"
    assert sql(tmp_path, f"{hours} and covariate = 'temperature_c'").item() == 48


def test_the_forecast_goes_out_when_open_meteo_is_down(
    source, tmp_path, httpserver, monkeypatch, caplog
):
    monkeypatch.setattr(web, "FIRST_WAIT_SECONDS", 0)
    httpserver.expect_request("/").respond_with_response(Response("overloaded", 503))
    build(
        tmp_path, source, DAY, weather="open-meteo", weather_url=httpserver.url_for("/"), **ENSEMBLE
    )
    assert sql(tmp_path, "select distinct weather from published_forecasts").item() == "missing"
    assert "without new weather" in caplog.text


def test_foresight_never_leaks_into_a_later_run_unlabelled(demand, source, tmp_path, caplog):
    used, weather = tmp_path / "used", file_of(demand, tmp_path)
    build(used, source, DAY, weather=weather, **ENSEMBLE)
    build(used, source, DAY, **ENSEMBLE)
    build(tmp_path / "fresh", source, DAY, **ENSEMBLE)
    tables = ("base_forecasts", "published_forecasts", "forecast_metrics")
    assert_same(snapshot(used), snapshot(tmp_path / "fresh"), tables)

    # Days that were asked for are kept, so what is learnt from them carries their label.
    build(used, source, DAY, weather=weather, **ENSEMBLE)
    build(used, source, days("2023-02-03"), **ENSEMBLE)
    assert (
        sql(used, "select distinct weather from published_forecasts").item() == "perfect_foresight"
    )
    assert "other settings" in caplog.text


@pytest.fixture
def noaa(httpserver, monkeypatch):
    quicken(monkeypatch, ONLY)
    return StubNoaa(httpserver)


@pytest.fixture
def go_live(source, noaa, tmp_path):
    """Issues the forecast from a day's end, at its issue time."""

    def run(day):
        home, settings = tmp_path / "home", {"weather": "noaa", "weather_url": noaa.url}
        with time_machine.travel(open_dataset(Home.at(home)).issue_moment(days(day).last)):
            return build(home, source, days(day), live=True, **settings | ENSEMBLE)

    return run


def test_only_eia_itself_brings_noaa_by_default(
    demand, source, noaa, httpserver, tmp_path, monkeypatch
):
    (stub := StubEia(httpserver)).publish_files(demand)
    monkeypatch.setattr(eia, "EIA_FILES_URL", stub.files_url)
    settings = ENSEMBLE | {"weather_url": noaa.url}
    for name, where, more in (
        ("folder", source, {}),
        ("mirror", stub.files_url, {}),
        ("refused", "eia", {"weather": "none"}),
        ("unused", "eia", {"models": ["ets"]}),
    ):
        dataset = open_dataset(Home.at(tmp_path / name), source=where, **settings | more)
        history.ingest(run := Run(dataset, DAY), set(DAY))
        dataset.store_covariates(run, set(DAY))
    assert not noaa.bulletin_log + noaa.archive_log

    build(tmp_path / "default", "eia", DAY, **settings)
    assert set(sql(tmp_path / "default", LABELS)["weather"]) == {"forecast"}
    stored = sql(tmp_path / "default", "select distinct source, covariate from weather")
    assert (set(stored["source"]), stored.height) == ({"noaa"}, 4)

    # The first release left such a home without settings.
    (home := Home.at(tmp_path / "default")).settings_file.unlink()
    home.spare_settings.unlink()
    monkeypatch.setattr(eia_files, "EIA_FILES_URL", stub.files_url)
    assert open_dataset(home).source.address == stub.files_url


@pytest.mark.slow
def test_noaas_runs_after_the_issue_time_change_nothing_live_or_in_a_backfill(
    demand, source, noaa, go_live, tmp_path
):
    noaa.forecast = forecast = following(demand)

    def warmer_from(first):
        return lambda station, run, valid: {
            name: values + 9 * (run >= hours_of(first))
            for name, values in forecast(station, run, valid).items()
        }

    def issued(home):
        return sql(tmp_path / home, f"select forecast_mw from base_forecasts {ORIGIN} order by all")

    go_live("2023-01-30")
    for hour, is_same in ((14, True), (13, False)):
        noaa.forecast = warmer_from(datetime(2023, 1, 31, hour, tzinfo=UTC))
        later = days("2023-01-30", "2023-02-01")
        build(tmp_path / str(hour), source, later, weather="noaa", weather_url=noaa.url, **ENSEMBLE)
        assert issued(str(hour)).equals(issued("home")) == is_same


@pytest.mark.slow
def test_noaas_history_fills_in_behind_the_record_and_then_costs_no_refit(
    noaa, go_live, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(noaa_runs, "SPAN_DAYS", 6)
    home = Home.at(tmp_path / "home")
    go_live("2023-01-30")
    assert "Later runs will fetch NOAA's weather for 2023-01-1" in caplog.text
    first = snapshot(home.folder, DAY)
    run = go_live("2023-01-31")
    assert run.store.keys(run.tables.covariates).keys() == run.store.keys(run.tables.raw).keys()
    assert_same(snapshot(home.folder, DAY), first, ["weather", "published_forecasts"])

    go_live("2023-02-01")
    fits, asked = set(home.fits.iterdir()), len(noaa.archive_log)
    shutil.rmtree(home.downloads)
    go_live("2023-02-02")
    assert (set(home.fits.iterdir()), len(noaa.archive_log)) == (fits, asked)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"outage": 503}, "HTTP 503"), ({"rewrite": lambda _: WEB_PAGE}, "known layout")],
)
def test_the_forecast_goes_out_without_noaa_and_says_why(noaa, go_live, tmp_path, change, cause):
    vars(noaa).update(change, has_archived=lambda _: False)
    assert cause in go_live("2023-01-30").dataset.covariate_trouble
    labels = sql(tmp_path / "home", f"select distinct weather from published_forecasts {ORIGIN}")
    assert labels.item() == "missing"
