"""EIA's API v2, for the hours that its files don't have yet."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

import polars as pl

from hts_pipeline.days import HOUR, end_of, start_of
from hts_pipeline.errors import SourceError
from hts_pipeline.sources.eia_balance import KEY, authority_rows
from hts_pipeline.sources.web import Reply, Service, TransientError

EIA_API_URL = "https://api.eia.gov/v2/electricity/rto/region-data/data/"

_PAGE_ROWS = 5000
_PERIOD = "%Y-%m-%dT%H"
_ROW_KEY = ("period", "respondent", "type")
_TYPES = {"D": "reported_mw", "DF": "operator_forecast_mw"}


class EiaApi:
    """Demand and operators' forecasts by day. A day is about 3,200 rows, so usually one page."""

    def __init__(self, url: str, key: str) -> None:
        self._service = Service(url, "api_key", key)
        self._days: dict[date, pl.DataFrame] = {}

    def read(self, day: date) -> pl.DataFrame:
        """The rows that the API has for a day, fetched once in this object's life."""
        if day not in self._days:
            asked = {"facets[type][]": list(_TYPES)} | period(start_of(day), end_of(day))
            self._days[day] = self._service.retry(
                lambda: _demand(pages(self._service, _ROW_KEY, asked), day)
            )
        return self._days[day]


def period(after: datetime, until: datetime) -> dict[str, Any]:
    """The parameters that ask for the hours between two moments."""
    return {"start": f"{after + HOUR:{_PERIOD}}", "end": f"{until:{_PERIOD}}"}


def pages(service: Service, key: Sequence[str], asked: dict[str, Any]) -> pl.DataFrame:
    """The `key` and `value` of every row `asked` for, as text.

    If the pages shift while they are read, the error is one that starts them again.
    """
    params = {"frequency": "hourly", "data[0]": "value", **asked, "length": _PAGE_ROWS}
    for rank, column in enumerate(key):
        params |= {f"sort[{rank}][column]": column, f"sort[{rank}][direction]": "asc"}

    fields = (*key, "value")
    total, rows = _page(service.get(params=params | {"offset": 0}), fields)
    while rows.height < total:
        new_total, page = _page(service.get(params=params | {"offset": rows.height}), fields)
        rows = pl.concat([rows, page])
        if new_total != total or page.is_empty():
            raise TransientError("the number of rows changed between pages")
        if rows.select(key).is_duplicated().any():
            raise TransientError("a row was repeated between pages")
    return rows


def _page(reply: Reply, fields: Sequence[str]) -> tuple[int, pl.DataFrame]:
    """The size of the whole result, and this page's rows as text."""
    content = reply.json()
    error = content.get("error") if isinstance(content, dict) else None
    if isinstance(error, dict):
        error = ": ".join(str(error[part]) for part in ("code", "message") if part in error)
    reason = str(error or "")
    if reply.status == 403:
        if reason.startswith("API_KEY"):
            raise SourceError(f"EIA refused the key in EIA_API_KEY ({reason})")
        raise TransientError(str(reply.failure(reason)))  # A throttled key may get this status.
    if reply.status != 200:
        raise reply.failure(reason)
    try:
        total, data = int(content["response"]["total"]), list(content["response"]["data"])
    except (KeyError, TypeError, ValueError):
        raise TransientError(reason or "the reply is not the API's JSON") from None
    try:
        columns = {name: [row[name] for row in data] for name in fields}
    except (KeyError, TypeError) as missing:
        raise SourceError(f"the reply's rows have no field {missing}") from None
    return total, pl.DataFrame(columns, dict.fromkeys(fields, pl.String), strict=False)


def parse(rows: pl.DataFrame, *codes: str) -> pl.DataFrame:
    """The rows with an `hour_ending` and a numeric `value`. None may lack one of the `codes`."""
    parsed = rows.with_columns(
        hour_ending=(pl.col("period") + ":00").str.to_datetime(
            f"{_PERIOD}:%M", time_unit="us", time_zone="UTC", strict=False
        ),
        value=pl.col("value").cast(pl.Float64, strict=False),
    )
    has_value = rows["value"].fill_null("") != ""
    for name, bad in (
        ("period", parsed["hour_ending"].is_null()),
        *((code, rows[code].is_null()) for code in codes),
        ("value", has_value & ~parsed["value"].is_finite().fill_null(False)),
    ):
        if bad.any():
            raise SourceError(f"the reply has a {name} of {rows[name].filter(bad)[0]!r}")
    return parsed


def _demand(rows: pl.DataFrame, day: date) -> pl.DataFrame:
    parsed = parse(rows, "respondent").rename({"respondent": "series_id"})
    of_day = pl.col("hour_ending").is_between(start_of(day), end_of(day), "right")
    return authority_rows(
        parsed.filter(of_day, pl.col("type").is_in(list(_TYPES)))
        .group_by(KEY)
        .agg(
            pl.col("value").filter(pl.col("type") == code).drop_nulls().last().alias(name)
            for code, name in _TYPES.items()
        )
    )
