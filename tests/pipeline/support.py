"""Small simulated sources, and the steps run on them without Dagster."""

import subprocess
import sys
from datetime import date
from io import StringIO

import polars as pl
from polars.testing import assert_frame_equal

from hts_pipeline.datasets import dataset_shape, open_dataset
from hts_pipeline.days import DayRange, end_of, start_of
from hts_pipeline.home import Home
from hts_pipeline.pipeline.ownership import write_lease
from hts_pipeline.pipeline.recovery import Recovery
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.steps import adjust, base, history, publish, reconcile, score
from hts_pipeline.sources.sample import simulate, write_eia_files
from hts_pipeline.warehouse.query import query
from hts_pipeline.warehouse.table import PARTITION_DAY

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
    return build_days(folder, span, live, reissue, source=source, **QUICK | settings)


def build_days(folder, span, live=False, reissue=False, **settings):
    run = Run(open_dataset(Home.at(folder), **settings), span, live, reissue)
    with run.dataset.home.locked(), write_lease(run.dataset):
        recovery, requested = Recovery(run), set(run.partitions.days(span))
        for step in (
            *(history.ingest, run.dataset.store_covariates),
            *([run.dataset.store_guidance] if run.tables.guidance else []),
            *(history.clean, history.list_nodes),
            *(history.add_up, base.forecast, reconcile.reconcile, publish.publish),
            *(adjust.adjust, score.score),
        ):
            step(run, requested)
        recovery.end(is_whole=True)
    return run


def dataset_at(folder):
    return dataset_shape(Home.at(folder))


def sql(folder, text):
    dataset = dataset_at(folder)
    return query(dataset.store, dataset.tables.all, text)


def snapshot(folder, span=None, without=("issued_at",)):
    """Every table as users see it, or its rows for some days."""
    dataset = dataset_at(folder)
    return {
        table.name: dataset.store.scan(table)
        .filter(
            pl.col(PARTITION_DAY).is_between(span.first, span.last)
            if span and PARTITION_DAY in table.schema
            else True
        )
        .select(column.name for column in table.visible if column.name not in without)
        .sort(name for name in table.key if name not in without)
        .collect()
        for table in dataset.tables.all
        if not table.name.startswith("revised_")  # These tell how a home came to be.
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
