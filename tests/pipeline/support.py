"""Small simulated sources, and the stages run on them without Dagster."""

import subprocess
import sys
from datetime import date
from io import StringIO

import polars as pl
from polars.testing import assert_frame_equal

from hts_pipeline.days import DayRange, end_of, start_of
from hts_pipeline.home import Home
from hts_pipeline.settings import load_settings
from hts_pipeline.sources.sample import simulate, write_eia_files
from hts_pipeline.pipeline.pipeline import STAGES, Pipeline
from hts_pipeline.pipeline.run import Run
from hts_pipeline.warehouse.query import query
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.table import PARTITION_DAY
from hts_pipeline.warehouse.tables import TABLES

FEW = ("BANC", "CISO", "ERCO", "BPAT", "PACE", "PJM")
QUICK = {"models": ["ets", "seasonal_naive"], "workers": 1}
HTS = [sys.executable, "-m", "hts_pipeline"]


def days(first, last=None):
    return DayRange(date.fromisoformat(first), date.fromisoformat(last or first))


def few(span, only=FEW, dirt=False):
    return simulate(span, only=only, dirt=dirt)


def as_source(demand, folder):
    folder.mkdir(parents=True, exist_ok=True)
    write_eia_files(demand, folder)
    return str(folder)


def altered(demand, where, value, column="reported_mw"):
    return demand.with_columns(pl.when(where).then(value).otherwise(column).alias(column))


def during(span, series=None):
    hours = pl.col("hour_ending").is_between(start_of(span.first), end_of(span.last), "right")
    return hours & (pl.col("series_id") == series) if series else hours


def build(folder, source, span, live=False, reissue=False, **settings):
    home = Home.at(folder)
    run = Run(home, load_settings(home, source=source, **QUICK | settings), span, live, reissue)
    pipeline = Pipeline(run)
    for stage in STAGES:
        pipeline.build(stage)
    return run


def sql(folder, text):
    return query(Store(Home.at(folder).tables), text)


def snapshot(folder, span=None, without=("issued_at",)):
    """Every table as users see it, or its rows for some days."""
    store = Store(Home.at(folder).tables)
    return {
        table.name: store.scan(table)
        .filter(
            pl.col(PARTITION_DAY).is_between(span.first, span.last)
            if span and PARTITION_DAY in table.schema
            else True
        )
        .select(column.name for column in table.visible if column.name not in without)
        .sort(name for name in table.key if name not in without)
        .collect()
        for table in TABLES
    }


def assert_same(left, right, names=None):
    for name in names or left:
        assert_frame_equal(left[name], right[name], check_exact=True)


def hts(*arguments, **options):
    command = [*HTS, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def printed(result):
    assert result.returncode == 0, result.stderr
    return pl.read_csv(StringIO(result.stdout), try_parse_dates=True)
