import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import duckdb
import polars as pl
import pytest
from deltalake import DeltaTable

from hts_pipeline.datasets.eia.dataset import EiaDataset
from hts_pipeline.datasets.eia.tables import TABLES
from hts_pipeline.days import DAY, DayRange
from hts_pipeline.errors import DamageError, HtsError
from hts_pipeline.home import Home
from hts_pipeline.warehouse import maintenance
from hts_pipeline.warehouse.place import Disk
from hts_pipeline.warehouse.query import query
from hts_pipeline.warehouse.salvage import examine
from hts_pipeline.warehouse.store import Store
from hts_pipeline.warehouse.table import Column

FIRST = date(2023, 1, 30)


def rows(days, mw=1.0):
    start = datetime(days.first.year, days.first.month, days.first.day, 1, tzinfo=UTC)
    hours = pl.datetime_range(start, start + len(days) * DAY, "1h", closed="left", eager=True)
    return EiaDataset.partitions.assign(hours.to_frame("hour_ending"), "hour_ending").with_columns(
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
    store.replace_days(TABLES.clean, rows(days), list(days))
    return store


def total(store):
    return query(store, TABLES.all, "select sum(demand_mw) / 24 from demand_clean").item()


def test_replacing_days_leaves_their_neighbours(store):
    days = DayRange(FIRST + DAY, FIRST + 2 * DAY)
    store.replace_days(TABLES.clean, rows(days, 10.0), list(days))
    assert total(store) == 22
    store.replace_days(TABLES.clean, rows(days).clear(), [FIRST, FIRST + 2 * DAY])
    assert total(store) == 11


def test_a_reader_keeps_its_snapshot_through_writes_and_tidying(store):
    reader = store.scan(TABLES.clean)
    for day in DayRange(FIRST, FIRST + 14 * DAY):
        store.replace_days(TABLES.clean, rows(DayRange(day, day), 2.0), [day])
    store.tidy(TABLES.clean)
    assert reader.collect()["demand_mw"].sum() == 4 * 24
    assert total(store) == 30
    assert len(store.files(TABLES.clean, DayRange(FIRST + 2 * DAY, FIRST + 14 * DAY))) == 1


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
        store.replace_days(TABLES.clean, spoil(rows(DayRange(FIRST, FIRST), 5.0)), [FIRST])
    assert total(store) == 4


def test_a_reader_during_writes_is_never_blocked_and_never_sees_half_a_commit(store, tmp_path):
    """Each commit gives four days, in two months' files, one new value."""
    days = DayRange(FIRST, FIRST + 3 * DAY)
    values = "select count(*), min(demand_mw), max(demand_mw) from demand_clean"

    def write():
        with Home(tmp_path).locked():
            for value in range(2, 14):
                store.replace_days(TABLES.clean, rows(days, float(value)), list(days))
                store.tidy(TABLES.clean)

    seen = set()
    with duckdb.connect() as notebook, ThreadPoolExecutor() as pool:
        notebook.read_parquet(store.files(TABLES.clean)).create_view("demand_clean")
        writing = pool.submit(write)
        while not writing.done():
            seen.add(query(Store(tmp_path), TABLES.all, values).row(0))
        writing.result()
        assert notebook.sql(values).fetchall() == [(96, 1, 1)]
    assert len(seen) > 1
    assert all(count == 96 and least == most for count, least, most in seen)


def test_keys_follow_another_writers_commits(store, tmp_path):
    assert store.keys(TABLES.clean, DayRange(FIRST - DAY, FIRST)) == {FIRST: 7}
    rekeyed = rows(DayRange(FIRST, FIRST)).with_columns(input_key=pl.lit(8, pl.Int64))
    Store(tmp_path).replace_days(TABLES.clean, rekeyed, [FIRST, FIRST + 3 * DAY])
    assert store.keys(TABLES.clean) == {FIRST: 8, FIRST + DAY: 7, FIRST + 2 * DAY: 7}


def age(folder, days):
    for file in folder.rglob("*"):
        stamp = file.stat().st_mtime - days * 86_400
        os.utime(file, (stamp, stamp))


def test_an_old_file_that_was_just_replaced_outlives_its_reader(store, tmp_path):
    age(tmp_path, 100)
    reader = store.scan(TABLES.clean)
    days = DayRange(FIRST, FIRST + 3 * DAY)
    for _ in range(12):
        store.replace_days(TABLES.clean, rows(days, 2.0), list(days))
    for _ in range(2):
        store.tidy(TABLES.clean)
    assert reader.collect()["demand_mw"].sum() == 4 * 24


@pytest.mark.slow
def test_a_year_of_commits_leaves_few_files_and_a_short_log(tmp_path, monkeypatch):
    monkeypatch.setattr(maintenance, "GRACE_HOURS", 0)
    store, table = Store(tmp_path), tmp_path / "demand_clean"
    for week in range(52):
        days = DayRange(FIRST + 7 * week * DAY, FIRST + (7 * week + 6) * DAY)
        store.replace_days(TABLES.clean, rows(days), list(days))
        store.tidy(TABLES.clean)
        age(table / "_delta_log", 7)
    assert total(store) == 364
    assert len(store.files(TABLES.clean, DayRange(FIRST, date(2023, 10, 31)))) == 10
    assert set(map(str, table.glob("partition_month=*/*"))) == set(store.files(TABLES.clean))
    assert len(list(table.glob("_delta_log/*"))) < 50 < DeltaTable(table).version() / 2


def test_what_a_kill_leaves_in_the_middle_of_a_commit_is_ignored_and_swept(store, tmp_path):
    table = tmp_path / "demand_clean"
    drafts = [
        table / "_delta_log" / f"{1:020}.json#1",
        table / "partition_month=202301/a.parquet#1",
    ]
    for draft in drafts:
        draft.write_text('{"add":{"pa')
    assert total(Store(tmp_path)) == 4
    store.replace_days(TABLES.clean, rows(DayRange(FIRST, FIRST), 2.0), [FIRST])
    store.tidy(TABLES.clean)
    assert total(store) == 5
    assert not any(draft.exists() for draft in drafts)


def test_a_damaged_log_is_named_in_one_line(store, tmp_path):
    (entry,) = tmp_path.glob("demand_clean/_delta_log/*.json")
    entry.write_bytes(entry.read_bytes()[:-40])
    with pytest.raises(OSError, match=r"Could not read .*demand_clean") as caught:
        total(Store(tmp_path))
    assert str(caught.value).isprintable()


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("'infinity'::timestamptz", "infinity"),
        ("'-infinity'::date", "-infinity"),
        ("'infinity'::timestamp_s", "infinity"),
        ("['infinity'::timestamp]", "[infinity]"),
        ("timestamp '12000-01-01'", "12000-01-01 00:00:00"),
    ],
)
def test_a_date_beyond_the_calendar_becomes_text(tmp_path, value, text):
    assert query(Store(tmp_path), TABLES.all, f"select {value}, date '{FIRST}'").row(0) == (
        text,
        FIRST,
    )


@pytest.mark.parametrize("keep", [0, 0.5, None])
@pytest.mark.parametrize("name", ["*.checkpoint.parquet", "_last_checkpoint", "*.json"])
@pytest.mark.sampled(every=4)
def test_a_damaged_checkpoint_or_entry_costs_no_row(store, tmp_path, name, keep):
    table = tmp_path / "demand_clean"
    for value in range(10):
        store.replace_days(TABLES.clean, rows(DayRange(FIRST, FIRST), float(value)), [FIRST])
    file = max(table.glob(f"_delta_log/{name}"))
    file.unlink() if keep is None else os.truncate(file, int(keep * file.stat().st_size))
    try:
        assert total(Store(tmp_path)) == 12
    except DamageError:
        examine(Disk(table)).apply(tmp_path / "damaged")
    store = Store(tmp_path)
    store.replace_days(TABLES.clean, rows(DayRange(FIRST + DAY, FIRST + DAY), 2.0), [FIRST + DAY])
    store.tidy(TABLES.clean)
    assert total(store) == 13
    assert examine(Disk(table)) is None


def test_a_table_can_gain_a_column(store):
    wider = TABLES.clean.plus(Column("Note", pl.String(), "New.", nullable=True))
    noted = 'select count(*), count("Note") from demand_clean'
    assert query(store, [wider], noted).row(0) == (96, 0)
    for day in DayRange(FIRST + DAY, FIRST + 12 * DAY):
        store.replace_days(wider, rows(DayRange(day, day)).with_columns(Note=pl.lit("a")), [day])
        store.tidy(wider)
    assert query(store, [wider], noted).row(0) == (13 * 24, 12 * 24)
    assert store.scan(wider).collect()["Note"].null_count() == 24
    assert "Note" in pl.read_delta(str(store.folder / wider.name)).columns
