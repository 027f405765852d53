"""Weather and users' covariates, through the pipeline."""

import polars as pl
import pytest
from werkzeug import Response

from hts_pipeline.errors import InputError
from hts_pipeline.home import Home
from hts_pipeline.pipeline.arrays import read_panel
from hts_pipeline.sources import web
from tests.pipeline.support import as_source, assert_same, build, days, during, few, snapshot, sql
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
        hours = demand.select("series_id", "hour_ending", swing=pl.col("reported_mw") % 7)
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
