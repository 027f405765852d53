"""Which days a tick asks for."""

from datetime import UTC, datetime

import polars as pl
import pytest
import time_machine

from hts_pipeline.datasets import open_dataset
from hts_pipeline.datasets.eia.tables import TABLES
from hts_pipeline.errors import InputError, NotPublishedError
from hts_pipeline.home import Home
from hts_pipeline.pipeline.catch_up import next_range, ranges_due
from hts_pipeline.warehouse.store import Store
from tests.pipeline.support import altered, as_source, build, days, during, few, sql

NAIVE = {"models": ["seasonal_naive"], "methods": ["bottom_up"]}
DEMAND = few(days("2023-01-02", "2023-04-30"), ("BANC", "CISO"))


def until(day, demand=DEMAND):
    return demand.filter(during(days("2023-01-02", day)))


def due(folder, demand):
    home = Home.at(folder)
    return ranges_due(open_dataset(home, source=as_source(demand, folder / "source")))


def tick(folder, demand):
    ranges = due(folder, demand)
    for span in ranges:
        build(folder, str(folder / "source"), span, live=True, **NAIVE)
    return ranges


def test_a_first_tick_continues_a_recent_backfill(home):
    where = Home.at(home)
    assert ranges_due(open_dataset(where)) == [days("2023-03-16", "2023-03-31")]


def test_days_are_owed_from_a_first_tick_that_failed(tmp_path):
    home = Home.at(tmp_path)
    with time_machine.travel(datetime(2023, 2, 2, 17, tzinfo=UTC)), pytest.raises(InputError):
        ranges_due(open_dataset(home, source=str(tmp_path / "unmounted")))
    assert due(tmp_path, until("2023-02-04")) == [days("2023-02-01", "2023-02-04")]


@pytest.mark.slow
def test_an_outage_longer_than_the_revision_window_misses_nothing(tmp_path):
    assert tick(tmp_path, until("2023-02-01")) == [days("2023-02-01")]
    assert due(tmp_path, until("2023-02-01")) == [days("2023-02-01")]

    revised = altered(DEMAND, during(days("2023-01-25"), "CISO"), pl.col("reported_mw") + 100)
    missed = days("2023-02-02", "2023-04-30")
    assert tick(tmp_path, revised) == [missed]
    stored = sql(tmp_path, "select series_id, hour_ending, reported_mw from demand_clean")
    expected = until("2023-04-30", revised).select(stored.columns)
    assert stored.sort(pl.all()).equals(expected.sort(pl.all()))
    assert due(tmp_path, revised) == [days("2023-04-30")]

    # As if the catch-up had been killed between publishing and scoring.
    Store(tmp_path / "tables").replace_days(
        TABLES.metrics, TABLES.metrics.schema.to_frame(), list(missed)
    )
    assert due(tmp_path, revised) == [missed]


@pytest.mark.slow
def test_a_hole_is_stepped_over_until_the_source_fills_it(tmp_path):
    hole = days("2023-02-04", "2023-02-23")
    holed = DEMAND.filter(~during(hole))
    tick(tmp_path, until("2023-02-01"))
    # After the hole, 14 days of history must gather again.
    assert tick(tmp_path, holed) == [
        days("2023-02-02", "2023-02-03"),
        days("2023-03-09", "2023-04-30"),
    ]
    assert due(tmp_path, holed) == [days("2023-04-30")]
    with pytest.raises(NotPublishedError, match=str(hole)):
        build(tmp_path, str(tmp_path / "source"), days("2023-02-01", "2023-04-30"), live=True)

    assert tick(tmp_path, DEMAND) == [days("2023-02-04", "2023-03-08"), days("2023-04-30")]
    # Now a forecast aims at March 9, so it can be scored.
    assert tick(tmp_path, DEMAND) == [days("2023-03-09"), days("2023-04-30")]
    scored = sql(tmp_path, "select distinct day from forecast_metrics")["day"]
    assert set(scored) == set(days("2023-02-01", "2023-04-30"))


def test_a_day_with_nothing_to_score_is_not_asked_for_again(tmp_path):
    blank = altered(until("2023-02-05"), during(days("2023-02-03")), None)
    tick(tmp_path, until("2023-02-01"))
    assert tick(tmp_path, blank) == [days("2023-02-02", "2023-02-05")]
    assert due(tmp_path, blank) == [days("2023-02-05")]


def test_the_newest_range_goes_first_and_a_failure_holds_up_no_other():
    ranges = old, later, last = (
        days("2023-01-01"),
        days("2023-01-05"),
        days("2023-01-08", "2023-01-09"),
    )
    assert next_range(ranges, [], []) == last
    assert next_range(ranges, [], [last]) == days("2023-01-09")
    assert next_range(ranges, [last], [old]) == later
    assert next_range(ranges, [last, later], [old]) is None
