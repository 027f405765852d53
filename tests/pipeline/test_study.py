"""`hts study` as a user runs it, and the pipeline with its guard off."""

import shutil

import numpy as np
import polars as pl
import pytest

from hts_pipeline.evaluation.significance import diebold_mariano, holm, rank
from hts_pipeline.forecasting.ets import FittedEts
from hts_pipeline.home import Home
from hts_pipeline.orchestration.study import PRESET, prepare
from hts_pipeline.settings import load_settings, remember
from hts_pipeline.summaries.study import comparison, failures
from tests.pipeline.support import as_source, build, dataset_at, days, few, hts, printed, sql

SCORED = days("2023-02-05", "2023-02-24")


@pytest.fixture(scope="module")
def small_source(tmp_path_factory):
    demand = few(days("2023-01-15", "2023-02-25"), only=("BANC", "CISO", "ERCO"))
    return as_source(demand, tmp_path_factory.mktemp("small_source"))


@pytest.fixture(scope="module")
def studied(small_source, tmp_path_factory):
    parent = Home.at(tmp_path_factory.mktemp("studied"))
    options = {"arima": {"training_days": 14}}
    remember(parent, source=small_source, workers=1, model_options=options, models=["ets"])
    span = ("--start", SCORED.first, "--end", SCORED.last)
    return parent, printed(hts("study", "--year", 2023, *span, "--home", parent.folder))


@pytest.mark.slow
def test_the_study_runs_its_preset_in_a_home_of_its_own(studied, small_source):
    parent, table = studied
    assert not parent.tables.exists()
    settings = load_settings(parent.study)
    assert (settings.source, settings.guard, settings.horizon) == (small_source, False, 24)
    assert settings.model_options == {"arima": {"training_days": 14}}
    assert set(table["model"]) == {"arima", "ets", "seasonal_naive"}
    assert set(table["method"]) == {"base", *PRESET["methods"]}
    assert table.height == 3 * 3 * 11


@pytest.mark.slow
def test_its_scores_are_those_of_the_stored_forecasts(studied):
    parent, table = studied
    expected = sql(
        parent.study.folder,
        f"""select level, model, method, avg(mae) as mae, avg(rmse) as rmse from (
            select level, model, method, avg(abs(forecast_mw - demand_mw)) as mae,
                sqrt(avg((forecast_mw - demand_mw) ** 2)) as rmse
            from reconciled_forecasts join hierarchy_demand using (series_id, hour_ending)
            where origin::date between '{SCORED.first}' and '{SCORED.last}' and imputed_share < 0.1
            group by series_id, level, model, method
        ) group by all""",
    )
    both = table.join(expected, on=["level", "model", "method"])
    assert both.height == 90
    np.testing.assert_allclose(both["mae", "rmse"], both["mae_right", "rmse_right"])


def test_its_tests_run_on_each_days_mean_over_the_level(studied):
    parent, table = studied
    daily = sql(
        parent.study.folder,
        """select day, model || '/' || method as name, weighted_avg(mase, hours) as loss
        from forecast_metrics where level = 'region' group by all order by day""",
    ).pivot("name", index="day")
    ours = table.filter(level="region", model="ets")
    losses = daily.select("ets/" + name for name in ours["method"]).to_numpy().T
    np.testing.assert_allclose(ours["rank"], rank(losses).mean_ranks)
    is_base = (ours["method"] == "base").to_numpy()
    p_base = holm(diebold_mariano(losses[~is_base], losses[is_base]))
    np.testing.assert_allclose(ours["p_base"].drop_nulls(), p_base)
    p_naive = holm(diebold_mariano(losses, daily["seasonal_naive/base"].to_numpy()))
    np.testing.assert_allclose(ours["p_naive"], p_naive)


def test_reconciling_a_coherent_forecast_is_no_significant_change(studied):
    same = studied[1].filter(model="seasonal_naive", method="mint_shrink")
    assert same["p_base"].to_list() == same["p_naive"].to_list() == [1, 1, 1]


def test_one_day_gives_scores_without_tests_and_none_gives_no_rows(studied):
    store = dataset_at(studied[0].study.folder)
    one = comparison(store, days("2023-02-10"))
    assert one["mase"].count() == 99 and one["p_base"].count() == one["among_best"].count() == 0
    assert comparison(store, days("2021-01-01")).is_empty()


def test_each_run_takes_the_parents_options_but_keeps_its_own_source(studied, tmp_path):
    parent = Home.at(shutil.copytree(studied[0].folder, tmp_path / "home"))
    source = load_settings(parent).source
    remember(parent, source=str(tmp_path), model_options={})
    parent.downloads.mkdir(parents=True)
    (parent.downloads / "half_year.csv.gz").write_bytes(b"held")
    settings = load_settings(prepare(parent))
    assert (settings.source, settings.model_options) == (source, {})
    assert (parent.study.downloads / "half_year.csv.gz").read_bytes() == b"held"


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--start", "2022-12-01"], "is not in 2023"), (["--methods", "mint"], "unknown method")],
)
def test_a_mistake_is_named_before_anything_is_written(options, cause, small_source, tmp_path):
    result = hts("study", "--year", 2023, "--source", small_source, "--home", tmp_path, *options)
    assert result.returncode == 1 and cause in result.stderr
    assert not any(tmp_path.iterdir())


def test_without_the_guard_blow_ups_show_and_stop_nothing(small_source, tmp_path, monkeypatch):
    sound = FittedEts.forecast

    def blowing_up(self, recent, horizon):
        values = sound(self, recent, horizon)
        factor = {6: 1e300, 8: -1e300, 10: np.inf, 12: np.nan}.get(recent.days.last.day, 1)
        values[[one.id for one in recent.series].index("BANC")] *= factor
        return values

    monkeypatch.setattr(FittedEts, "forecast", blowing_up)
    settings = {"models": ["ets"], "methods": PRESET["methods"], "horizon": 24, "guard": False}
    store = build(tmp_path, small_source, SCORED, **settings).dataset
    assert failures(store, SCORED).rows() == [("ets", "non_finite", 2)]
    national = comparison(store, SCORED).filter(level="national")
    worst = dict(national["method", "worst_mase"].iter_rows())
    assert worst["bottom_up"] > 100 and worst["top_down_avg_prop"] == pytest.approx(worst["base"])
    assert national.select(pl.col("mase").is_finite().all()).item()
