"""The assets, job and checks: what Dagster shows is what the tables hold."""

import subprocess
import sys
from datetime import UTC, datetime

import dagster as dg
import polars as pl
import pytest
import time_machine

from hts_pipeline import METHODS, build_definitions, settings
from hts_pipeline.errors import InputError, NotPublishedError
from hts_pipeline.home import Home
from hts_pipeline.orchestration.history.instance import open_instance
from hts_pipeline.orchestration.launch import launch
from hts_pipeline.orchestration.location import Location, range_tags
from hts_pipeline.pipeline.steps import publish
from hts_pipeline.settings import remember
from hts_pipeline.summaries.status import status_lines
from tests.pipeline import own
from tests.pipeline.conftest import SCORED
from tests.pipeline.daemon import Daemon
from tests.pipeline.support import QUICK, assert_same, dataset_at, days, snapshot, sql

SPAN = days("2023-03-10", "2023-03-12")
CONFIG = Location().run_config


@pytest.fixture
def empty(tmp_path, source):
    """A home with settings and no tables, as the UI would find it."""
    home = Home.at(tmp_path)
    remember(home, source=source, **QUICK)
    return home


@pytest.fixture
def home(home):
    remember(Home.at(home), **QUICK)
    return Home.at(home)


def execute(home, span=None, only=None, config=None, **options):
    job = build_definitions(home).resolve_job_def("forecast_demand")
    with open_instance(home) as instance:
        return job.execute_in_process(
            CONFIG(**config or {}),
            instance,
            tags=range_tags(span) if span else None,
            asset_selection=only and list(map(dg.AssetKey, only)),
            **options,
        )


def shown(home, asset):
    """Each partition's newest metadata."""
    with open_instance(home) as instance:
        records = instance.fetch_materializations(dg.AssetKey(asset), 999, ascending=True).records
    return {
        one.partition_key: {key: x.value for key, x in one.asset_materialization.metadata.items()}
        for one in records
    }


def assert_plots_equal_the_table(home):
    plotted = {day: one["national_mae_mw"] for day, one in shown(home, "forecast_metrics").items()}
    national = """select day::text, mae from forecast_metrics
        where is_published and series_id = 'US48' and lead_day = 1"""
    assert plotted.items() <= dict(sql(home.folder, national).rows()).items()
    return list(plotted)


def test_assets_are_documented_and_backfill_as_one_run(empty):
    defs = build_definitions(empty)
    dg.Definitions.validate_loadable(defs)
    for assets in defs.assets:
        for spec in assets.specs:
            assert spec.description
            assert all(c.description for c in spec.metadata["dagster/column_schema"].columns)
            assert spec.partitions_def == dg.DailyPartitionsDefinition("2015-07-15", timezone="UTC")
            assert assets.backfill_policy == dg.BackfillPolicy.single_run()


def test_a_range_is_one_run_with_checks_progress_rows_and_daily_numbers(empty, built):
    launch(empty, SPAN)
    assert_same(snapshot(empty.folder, SPAN), snapshot(built, SPAN))
    assert len(assert_plots_equal_the_table(empty)) == len(SPAN)
    with open_instance(empty) as instance:
        (run,) = instance.get_runs()
        logs = instance.all_logs(run.run_id)
    checks = {one.asset_check_evaluation.check_name for one in logs if one.asset_check_evaluation}
    assert checks >= {"completeness", "share_imputed", "coherence"}
    assert {"Forecasting.", "Publishing."} <= {one.user_message for one in logs}
    for name, rows in snapshot(empty.folder, days("2023-03-11")).items():
        is_asset = not name.startswith(("superseded", "adjustments", "outside"))
        if is_asset and not name.endswith("_nodes"):
            metadata = shown(empty, name)["2023-03-11"]
            assert (metadata["dagster/partition_row_count"], metadata["range"]) == (
                rows.height,
                str(SPAN),
            )
    assert shown(empty, "base_forecasts")["2023-03-11"]["earlier_days_written"].endswith("03-09")


@pytest.mark.slow
def test_a_run_of_one_asset_is_finished_and_no_other_day_changes_its_forecast(home):
    day = days("2023-03-12")
    before = snapshot(home.folder, day, without=())
    execute(home, day, ["base_forecasts"], {"models": ["seasonal_naive"]})
    assert set(snapshot(home.folder, day)["base_forecasts"]["model"]) == {"seasonal_naive"}

    def tables():
        return dict(status_lines(dataset_at(home.folder)))["tables"]

    assert "interrupted" not in tables()
    for name in ("reconciled_forecasts", "published_forecasts", "forecast_metrics"):
        assert f"{name} is behind base_forecasts: 2023-03-12" in tables()
    execute(home, days("2023-03-16"))
    assert_same(before, snapshot(home.folder, day, without=()), ["published_forecasts"])
    execute(home, day)
    assert tables() == "in step"


def test_what_one_asset_fills_in_upstream_shows_as_written(empty, built):
    day = days("2023-03-12")
    execute(empty, day, ["published_forecasts"])
    written = {name for name, rows in snapshot(empty.folder, day).items() if rows.height}
    assert_same(snapshot(empty.folder, day), snapshot(built, day), written)
    assert len(written) == 9 and all(list(shown(empty, name)) == [str(day)] for name in written)
    assert not shown(empty, "forecast_metrics")
    assert "13 March 2023" in empty.report.read_text()


def test_assets_between_two_selected_ones_follow_the_new_forecasts(home):
    execute(home, SPAN, ["base_forecasts", "forecast_metrics"], {"models": ["seasonal_naive"]})
    assert set(snapshot(home.folder, SPAN)["published_forecasts"]["model"]) == {"seasonal_naive"}
    assert len(shown(home, "published_forecasts")) == len(SPAN)


def test_checks_alone_run_on_the_newest_day(home):
    defs = build_definitions(home)
    checks = dg.define_asset_job("checks", dg.AssetSelection.all_asset_checks())
    job = dg.Definitions.merge(defs, dg.Definitions(jobs=[checks])).resolve_job_def("checks")
    result = job.execute_in_process()
    found = result.get_asset_check_evaluations()
    assert len(found) == 13 and all(one.passed for one in found)
    assert {one.metadata["days"].value for one in found} == {str(SCORED.last)}
    assert not result.get_asset_materialization_events()


@pytest.mark.slow
def test_later_days_that_are_scored_again_show_their_new_numbers(home):
    launch(home, SCORED)
    before = shown(home, "forecast_metrics")["2023-03-12"]["national_mae_mw"]
    launch(home, days("2023-03-10", "2023-03-11"), models=["seasonal_naive"])
    assert len(assert_plots_equal_the_table(home)) == len(SCORED)
    assert shown(home, "forecast_metrics")["2023-03-12"]["national_mae_mw"] != before


@pytest.mark.slow
def test_a_backfill_leaves_a_stale_forecast_stale(home):
    def is_fresh(result):
        return {
            one.passed
            for one in result.get_asset_check_evaluations()
            if one.check_name == "freshness"
        }

    with time_machine.travel(datetime(2023, 3, 17, 17, tzinfo=UTC)):
        assert is_fresh(execute(home, days("2023-03-16"), config={"live": True})) == {True}
    assert is_fresh(execute(home, days("2023-03-06"))) == {False}


def test_what_cannot_be_served_is_refused_before_a_partition_is_touched(home):
    with pytest.raises(NotPublishedError, match="2023-04-01 to 2023-04-02"):
        launch(home, days("2023-03-14", "2023-04-02"))
    with pytest.raises(InputError, match="unknown model 'etz'"):
        launch(home, SPAN, models=["etz"])
    with pytest.raises(dg.DagsterInvalidConfigError, match="etz"):
        execute(home, SPAN, config={"models": ["etz"]})
    with open_instance(home) as instance:
        assert not instance.get_runs()


def test_a_failure_gives_its_cause_first_and_what_was_written_still_shows(home, monkeypatch):
    def full(run, requested):
        raise OSError("No space left on device")

    monkeypatch.setattr(publish, "publish", full)
    result = execute(home, days("2023-03-16"), ["published_forecasts"], raise_on_error=False)
    (failure,) = result.get_step_failure_events()
    assert failure.event_specific_data.user_failure_data.description == "No space left on device"
    assert list(shown(home, "base_forecasts")) == ["2023-03-16"]


def test_config_overrides_the_settings_for_one_run_and_its_help_lists_the_names(empty):
    execute(empty, days("2023-02-01"), config={"methods": ["ols"], "horizon": 24})
    longest = (
        "select distinct method, max(hour_ending - origin) from reconciled_forecasts group by all"
    )
    assert sql(empty.folder, longest).rows() == [("ols", "1 day")]
    assert "ols" not in empty.settings_file.read_text()
    fields = build_definitions(empty).resources["home"].config_schema.as_field().config_type.fields
    assert "seasonal_naive" in fields["models"].description
    assert set(settings.METHODS) == set(METHODS) - {"mint_custom"}
    assert all(name in fields["methods"].description for name in settings.METHODS)


@dg.asset(partitions_def=dg.MonthlyPartitionsDefinition("2023-01-01"))
def invoices(context):
    return context.partition_key


@dg.job
def doomed():
    dg.op(name="fail")(lambda: 1 / 0)()


def merged(folder):
    theirs = dg.Definitions(
        assets=[invoices],
        jobs=[dg.define_asset_job("billing", [invoices]), doomed],
        resources={"home": "their own resource of that name"},
        executor=dg.multiprocess_executor.configured({"max_concurrent": 2}),
    )
    ours = (build_definitions(f"{folder}/{name}", name) for name in ("grid", "sales"))
    return dg.Definitions.merge(theirs, *ours)


def their_job(folder):
    """A job of their own over our assets, which takes their executor."""
    job = dg.define_asset_job("theirs", dg.AssetSelection.key_prefixes("sales"))
    return dg.Definitions.merge(merged(folder), dg.Definitions(jobs=[job])).resolve_job_def(
        "theirs"
    )


@pytest.mark.slow
def test_two_datasets_run_beside_a_foreign_asset_and_executor(tmp_path, source):
    remember(Home.at(tmp_path / "grid"), source=source, **QUICK)
    own.init(tmp_path / "sales", own.monthly(), levels="region/shop*product")
    defs = merged(tmp_path)
    dg.Definitions.validate_loadable(defs)
    assert defs.resolve_job_def("billing").executor_def.name == "multiprocess"
    (tmp_path / "instance").mkdir()
    with dg.DagsterInstance.local_temp(str(tmp_path / "instance")) as instance:
        daemon, keys = Daemon(instance, defs), {}
        for job, key in (
            ("billing", "2023-02-01"),
            ("grid_forecast_demand", "2023-02-01"),
            ("sales_forecast", "2023-03-01"),
        ):
            result = defs.resolve_job_def(job).execute_in_process(
                instance=instance, partition_key=key
            )
            keys[job] = {
                event.asset_key.path[0] for event in result.get_asset_materialization_events()
            }
        assert keys == {
            "billing": {"invoices"},
            "grid_forecast_demand": {"grid"},
            "sales_forecast": {"sales"},
        }
        assert sql(tmp_path / "grid", "from published_daily").height

        # Under their executor each step has a process of its own.
        job = dg.build_reconstructable_job(__name__, "their_job", (str(tmp_path),))
        selection = [
            dg.AssetKey(["sales", name]) for name in ("published_forecasts", "forecast_metrics")
        ]
        tags = {"dagster/partition": "2023-04-01"}
        with dg.execute_job(job, instance, tags=tags, asset_selection=selection) as result:
            assert result.success
        assert len(sql(tmp_path / "sales", "select distinct period from forecast_metrics")) == 2
        assert dict(status_lines(dataset_at(tmp_path / "sales")))["tables"] == "in step"

        doomed.execute_in_process(instance=instance, raise_on_error=False)
        daemon.settle()
    assert not list(tmp_path.glob("*/notes/alerts.json")), "their failure is not ours to report"
    assert not (tmp_path / "instance" / "living").exists()


def test_loading_the_definitions_changes_nothing_in_the_process(tmp_path):
    own.init(tmp_path / "sales", own.daily().filter(pl.col("shop") == "a"))
    script = f"""
import gc, logging, os, signal, warnings
import dagster, numpy, polars
from sqlalchemy import Engine

def state():
    events = Engine.dispatch.engine_connect, Engine.dispatch.begin
    hooks = [len(event._clslevel.get(Engine, ())) for event in events]
    logs = logging.root.handlers[:], logging.root.level, warnings.filters[:]
    return gc.get_threshold(), dict(os.environ), logs, hooks, signal.getsignal(2)

before = state()
import hts_pipeline.definitions
from hts_pipeline import build_definitions
defs = build_definitions({str(tmp_path / "sales")!r}, "sales")
assert state() == before
assert defs.executor is hts_pipeline.definitions.defs.executor is None and not defs.loggers
"""
    subprocess.run([sys.executable, "-c", script], check=True)
