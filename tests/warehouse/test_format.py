"""Format 1 stays as its homes have it, and a newer one is refused."""

import polars as pl
import pytest
from deltalake import write_deltalake
from typer.main import get_command
from typer.testing import CliRunner

from hts_pipeline.cli.main import app
from hts_pipeline.datasets import open_dataset
from hts_pipeline.datasets.eia.tables import TABLES
from hts_pipeline.errors import HtsError
from hts_pipeline.home import Home
from hts_pipeline.settings import remember
from hts_pipeline.summaries.report import write_report
from hts_pipeline.warehouse.format_version import stamp_format
from hts_pipeline.warehouse.place import Disk
from hts_pipeline.warehouse.store import Store
from tests.deployment.support import free_port
from tests.pipeline.support import as_source, assert_same, build, days, few, snapshot

# Read from a home of the first release. A change to any of these needs a new format.
FORMAT_1 = {
    "demand_raw": """series_id:string hour_ending:timestamp reported_mw:double
        operator_forecast_mw:double from_api:boolean partition_day:date input_key:long
        partition_month:integer""",
    "weather": """origin:timestamp series_id:string hour_ending:timestamp covariate:string
        value:double is_foresight:boolean source:string partition_day:date input_key:long
        partition_month:integer""",
    "demand_clean": """series_id:string hour_ending:timestamp reported_mw:double
        demand_mw:double is_imputed:boolean reason:string partition_day:date input_key:long
        partition_month:integer""",
    "hierarchy_nodes": """series_id:string level:string parent_id:string name:string
        valid_from:timestamp valid_to:timestamp time_zone:string""",
    "hierarchy_demand": """series_id:string level:string hour_ending:timestamp demand_mw:double
        imputed_share:double partition_day:date input_key:long partition_month:integer""",
    "base_forecasts": """origin:timestamp series_id:string hour_ending:timestamp model:string
        forecast_mw:double fallback:string weather:string issued_at:timestamp settings_key:long
        partition_day:date input_key:long partition_month:integer""",
    "reconciled_forecasts": """origin:timestamp series_id:string hour_ending:timestamp
        model:string method:string forecast_mw:double fallback:string weather:string
        issued_at:timestamp settings_key:long partition_day:date input_key:long
        partition_month:integer""",
    "published_forecasts": """origin:timestamp series_id:string hour_ending:timestamp
        model:string method:string forecast_mw:double q03_mw:double q10_mw:double q25_mw:double
        q50_mw:double q75_mw:double q90_mw:double q97_mw:double selection_reason:string
        interval_basis:string weather:string issued_at:timestamp settings_key:long
        is_live:boolean partition_day:date input_key:long partition_month:integer""",
    "published_daily": """origin:timestamp series_id:string local_day:date peak_mw:double
        peak_hour:timestamp peak_hour_probability:double energy_mwh:double peak_q03_mw:double
        peak_q10_mw:double peak_q25_mw:double peak_q50_mw:double peak_q75_mw:double
        peak_q90_mw:double peak_q97_mw:double energy_q03_mwh:double energy_q10_mwh:double
        energy_q25_mwh:double energy_q50_mwh:double energy_q75_mwh:double energy_q90_mwh:double
        energy_q97_mwh:double weather:string issued_at:timestamp settings_key:long
        partition_day:date input_key:long partition_month:integer""",
    "forecast_metrics": """day:date series_id:string level:string model:string method:string
        lead_day:integer hours:integer mae:double rmse:double mase:double naive_mae:double
        weather:string is_published:boolean crps:double coverage_50:double coverage_80:double
        coverage_94:double peak_error_mw:double local_day_mae:double local_day_naive_mae:double
        operator_hours:integer operator_mae:double mae_on_operator_hours:double
        partition_day:date input_key:long partition_month:integer""",
}
DEFAULT_SETTINGS_KEYS = {
    "ensemble": -8164656884245628893,
    "ets": 8741674297726733562,
    "seasonal_naive": -5001526934311884274,
    None: -3977986342059324506,
}
TYPES = {
    "string": pl.String,
    "double": pl.Float64,
    "integer": pl.Int32,
    "long": pl.Int64,
    "boolean": pl.Boolean,
    "date": pl.Date,
    "timestamp": pl.Datetime("us", "UTC"),
}


def test_a_home_written_in_format_1_opens_and_runs_on(tmp_path):
    source = as_source(few(days("2023-01-14", "2023-02-03"), ("BANC", "CISO")), tmp_path / "source")
    new, old = tmp_path / "new", tmp_path / "old"
    store = build(new, source, days("2023-02-01")).store
    month = pl.col("partition_day").dt.strftime("%Y%m")
    for table in (table for table in TABLES.all if table.name in FORMAT_1):
        types = dict(column.split(":") for column in FORMAT_1[table.name].split())
        schema = {name: TYPES[kind] for name, kind in types.items() if name != "partition_month"}
        added = [column for column in table.columns if column.name not in schema]
        assert {name: table.schema[name] for name in schema} == schema
        assert all(column.nullable for column in added)
        rows, by_month = store.scan(table).select(*schema).collect(), "partition_month" in types
        if table is TABLES.metrics:  # Its keys follow its columns.
            rows = rows.with_columns(pl.col("input_key") // 2)
        write_deltalake(
            old / "tables" / table.name,
            rows.with_columns(partition_month=month.cast(pl.Int32)) if by_month else rows,
            partition_by="partition_month" if by_month else None,
        )
    (old / "tables" / "format_version").write_text("1\n")

    added = [name for name in TABLES.metrics.schema if name.startswith("tomorrow_")]
    assert_same(snapshot(old, without=added), snapshot(new, without=added), FORMAT_1)
    page = write_report(Home.at(old)).read_text("utf-8")
    assert "Tomorrow has no scores" in page and "beaten" not in page
    for home in (old, new):
        build(home, source, days("2023-02-02"), live=True)
    assert_same(snapshot(old), snapshot(new))


def test_stored_forecasts_still_match_the_settings_of_their_release():
    dataset = open_dataset(Home.at(), horizon=72, weather="none")
    keys = {model: dataset.settings_key(model) for model in DEFAULT_SETTINGS_KEYS}
    assert keys == DEFAULT_SETTINGS_KEYS


ARGUMENTS = {
    "init": ["--data", "sales.csv", "--horizon", "1"],
    "backfill": ["--start", "2023-02-01", "--end", "2023-02-02"],
    "show": ["ERCO"],
    "explain": ["ERCO"],
    "what-if": ["ERCO", "--shift", "temperature_c=1"],
    "paths": ["ERCO"],
    "chance": ["ERCO", "--above", "1"],
    "sql": ["select 1"],
    "study": ["--year", "2023"],
    "ui": ["--port", str(free_port()), "--report-port", str(free_port())],
}
WITH_A_HOME = [
    name
    for name, command in get_command(app).commands.items()
    if any(parameter.name == "home" for parameter in command.params)
]


@pytest.mark.parametrize("command", WITH_A_HOME)
def test_a_newer_format_is_refused_by_every_command(command, tmp_path):
    home = Home.at(tmp_path)
    remember(home, source=str(tmp_path), simulated=True, a_newer_setting=1)
    home.tables.mkdir()
    (home.tables / "format_version").write_text("2\n")
    result = CliRunner().invoke(
        app, [command, *ARGUMENTS.get(command, []), "--home", str(tmp_path)]
    )
    assert isinstance(result.exception, HtsError)
    assert "have format 2" in str(result.exception)
    assert [file.name for file in home.tables.iterdir()] == ["format_version"]


def test_an_empty_version_is_mended_and_a_garbled_one_is_named(tmp_path):
    file = tmp_path / "format_version"
    file.touch()
    stamp_format(Disk(tmp_path))
    assert file.read_text() == "1\n"
    file.write_bytes(b"\xff\x00")
    with pytest.raises(HtsError, match="format_version is damaged"):
        Store(tmp_path)
