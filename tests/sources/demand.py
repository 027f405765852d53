"""Small demand frames, and ways to edit them."""

import traceback
from datetime import UTC, date, datetime, timedelta

import polars as pl

from hts_pipeline.days import HOUR, DayRange, end_of, start_of
from hts_pipeline.sources.sample import simulate

FEW = ("CISO", "ERCO", "HST", "PJM")
CODE, HOUR_ENDING = pl.col("series_id"), pl.col("hour_ending")


def span(first, last=None):
    return DayRange(date.fromisoformat(first), date.fromisoformat(last or first))


def at(stamp):
    return datetime.fromisoformat(stamp).replace(tzinfo=UTC)


def days_ago(count):
    return datetime.now(UTC).date() - timedelta(days=count)


def sample(days, only=FEW):
    return simulate(days, only=only, dirt=False)


def within(demand, days):
    return demand.filter(start_of(days.first) < HOUR_ENDING, end_of(days.last) >= HOUR_ENDING)


def with_value(demand, where, value):
    reported = pl.when(where).then(value).otherwise("reported_mw")
    return demand.with_columns(reported_mw=reported.cast(pl.Float64))


def days_of(rows):
    return sorted({(hour - HOUR).date() for hour in rows["hour_ending"].unique()})


def traces(error, caplog, capsys, folder):
    """All the text that a failure left behind, apart from the stub server's own log."""
    texts = [*traceback.format_exception(error), *capsys.readouterr()]
    while error is not None:
        texts.append(repr(error))
        error = error.__cause__ or error.__context__
    texts += [record.getMessage() for record in caplog.records if record.name != "werkzeug"]
    texts += [f"{path} {path.read_bytes()}" for path in folder.rglob("*") if path.is_file()]
    return "\n".join(texts)
