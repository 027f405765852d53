from datetime import UTC, date, datetime

import polars as pl
import pytest

from hts_pipeline.days import DAY, DayRange
from hts_pipeline.errors import HtsError
from hts_pipeline.stages.keys import with_day
from hts_pipeline.warehouse.query import query
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.tables import DEMAND_CLEAN

FIRST = date(2023, 1, 30)


def rows(days, mw=1.0):
    start = datetime(days.first.year, days.first.month, days.first.day, 1, tzinfo=UTC)
    hours = pl.datetime_range(start, start + len(days) * DAY, "1h", closed="left", eager=True)
    return with_day(hours.to_frame("hour_ending")).with_columns(
        series_id=pl.lit("A"),
        reported_mw=mw,
        demand_mw=mw,
        is_imputed=False,
        reason=pl.lit(None, pl.String),
        input_key=pl.lit(7, pl.Int64),
    )


@pytest.fixture
def store(tmp_path):
    store, days = Store(tmp_path), DayRange(FIRST, FIRST + 3 * DAY)
    store.replace_days(DEMAND_CLEAN, rows(days), list(days))
    return store


def total(store):
    return query(store, "select sum(demand_mw) / 24 from demand_clean").item()


def test_replacing_days_leaves_their_neighbours(store):
    days = DayRange(FIRST + DAY, FIRST + 2 * DAY)
    store.replace_days(DEMAND_CLEAN, rows(days, 10.0), list(days))
    assert total(store) == 22
    store.replace_days(DEMAND_CLEAN, rows(days).clear(), [FIRST, FIRST + 2 * DAY])
    assert total(store) == 11


def test_a_reader_keeps_its_snapshot_through_writes_and_tidying(store):
    reader = store.scan(DEMAND_CLEAN)
    for day in DayRange(FIRST, FIRST + 14 * DAY):
        store.replace_days(DEMAND_CLEAN, rows(DayRange(day, day), 2.0), [day])
    store.tidy(DEMAND_CLEAN)
    assert reader.collect()["demand_mw"].sum() == 4 * 24
    assert total(store) == 30
    assert len(store.files(DEMAND_CLEAN, DayRange(FIRST + 2 * DAY, FIRST + 14 * DAY))) == 1


@pytest.mark.parametrize(
    "spoil",
    [
        lambda good: pl.concat([good, good.head(1)]),
        lambda good: good.with_columns(demand_mw=-1.0, reported_mw=-1.0),
        lambda good: good.with_columns(demand_mw=float("inf"), reported_mw=float("inf")),
        lambda good: good.with_columns(demand_mw=float("nan"), reported_mw=float("nan")),
        lambda good: good.with_columns(series_id=pl.lit(None, pl.String)),
        lambda good: good.with_columns(is_imputed=True),
        lambda good: good.with_columns(pl.col("hour_ending").dt.replace_time_zone(None)),
    ],
)
def test_invalid_rows_are_not_committed(store, spoil):
    with pytest.raises(HtsError, match="demand_clean were refused"):
        store.replace_days(DEMAND_CLEAN, spoil(rows(DayRange(FIRST, FIRST), 5.0)), [FIRST])
    assert total(store) == 4


def test_a_newer_format_is_refused(store, tmp_path):
    (tmp_path / "format_version").write_text("2\n")
    with pytest.raises(HtsError, match="format 2"):
        Store(tmp_path)
