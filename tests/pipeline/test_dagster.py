"""The assets, job, checks and schedule."""

import dagster as dg
import pytest
from hts_pipeline.orchestration.graph.jobs import JOB_NAME, run_config
from hts_pipeline.orchestration.graph.partitions import DAILY

from hts_pipeline.definitions import defs
from hts_pipeline.home import Home
from hts_pipeline.orchestration.history.instance import open_instance
from hts_pipeline.orchestration.launch import launch
from hts_pipeline.settings import remember
from tests.pipeline.support import QUICK, assert_same, days, snapshot, sql

SPAN = days("2023-03-10", "2023-03-12")


@pytest.fixture
def empty(tmp_path, source, monkeypatch):
    """A home with settings and no tables, as the UI would find it."""
    home = Home.at(tmp_path)
    remember(home, source=source, **QUICK)
    monkeypatch.setenv("HTS_HOME", str(tmp_path))
    return home


def execute(**options):
    return defs.resolve_job_def(JOB_NAME).execute_in_process(**options)


def test_assets_are_documented_and_backfill_as_one_run():
    dg.Definitions.validate_loadable(defs)
    for assets in defs.assets:
        for spec in assets.specs:
            assert spec.description
            assert all(c.description for c in spec.metadata["dagster/column_schema"].columns)
            assert spec.partitions_def is DAILY
            assert assets.backfill_policy == dg.BackfillPolicy.single_run()


def test_a_range_is_one_run_with_checks_and_daily_numbers(empty, built):
    launch(empty, SPAN)
    assert_same(snapshot(empty.folder, SPAN), snapshot(built, SPAN))
    with open_instance(empty) as instance:
        (run,) = instance.get_runs()
        records = instance.fetch_materializations(dg.AssetKey("forecast_metrics"), limit=10).records
        logged = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    plotted = {
        record.partition_key: record.asset_materialization.metadata["national_mae_mw"].value
        for record in records
    }
    national = """select day::text, mae from forecast_metrics
        where is_published and series_id = 'US48' and lead_day = 1"""
    assert plotted == dict(sql(empty.folder, national).rows())
    assert len(plotted) == len(SPAN)
    checks = {entry.dagster_event.event_specific_data.check_name for entry in logged}
    assert checks >= {"completeness", "share_imputed", "coherence"}


def test_one_asset_alone_fills_in_what_it_needs(empty, built):
    result = execute(partition_key="2023-03-12", asset_selection=[dg.AssetKey("published_daily")])
    assert len(result.get_asset_materialization_events()) == 1
    day = days("2023-03-12")
    assert_same(snapshot(empty.folder, day), snapshot(built, day), ["published_daily"])


def test_launchpad_config_overrides_the_settings_for_one_run(empty):
    execute(partition_key="2023-02-01", run_config=run_config(methods=["ols"], horizon=24))
    stored = sql(
        empty.folder,
        "select distinct method, max(hour_ending - origin) from reconciled_forecasts group by all",
    )
    assert stored.rows() == [("ols", "1 day")]
    assert "ols" not in empty.settings_file.read_text()
