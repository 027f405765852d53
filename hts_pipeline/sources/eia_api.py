"""EIA's API v2, for the hours that its files don't have yet."""

from datetime import date
from typing import Any

import polars as pl

from hts_pipeline.days import HOUR, end_of, start_of
from hts_pipeline.errors import SourceError
from hts_pipeline.sources.balance import KEY, authority_rows
from hts_pipeline.sources.web import Reply, Service, TransientError

EIA_API_URL = "https://api.eia.gov/v2/electricity/rto/region-data/data/"

_PAGE_ROWS = 5000
_PERIOD = "%Y-%m-%dT%H"
_ROW_KEY = ("period", "respondent", "type")
_FIELDS = (*_ROW_KEY, "value")
_TYPES = {"D": "reported_mw", "DF": "operator_forecast_mw"}


class EiaApi:
    """Demand and operators' forecasts by day. A day is about 3,200 rows, so usually one page."""

    def __init__(self, url: str, key: str) -> None:
        self._service = Service(url, "api_key", key)
        self._days: dict[date, pl.DataFrame] = {}

    def read(self, day: date) -> pl.DataFrame:
        """The rows that the API has for a day, fetched once in this object's life."""
        if day not in self._days:
            self._days[day] = self._service.persist(lambda: _demand(self._pages(day), day))
        return self._days[day]

    def _pages(self, day: date) -> pl.DataFrame:
        """Every page, or an error that starts the day again if they shifted while being read."""
        params: dict[str, Any] = {
            "frequency": "hourly",
            "data[0]": "value",
            "facets[type][]": list(_TYPES),
            "start": f"{start_of(day) + HOUR:{_PERIOD}}",
            "end": f"{end_of(day):{_PERIOD}}",
            "length": _PAGE_ROWS,
        }
        for rank, column in enumerate(_ROW_KEY):
            params |= {f"sort[{rank}][column]": column, f"sort[{rank}][direction]": "asc"}

        total, rows = _page(self._service.get(params=params | {"offset": 0}))
        while rows.height < total:
            reply = self._service.get(params=params | {"offset": rows.height})
            new_total, page = _page(reply)
            rows = pl.concat([rows, page])
            if new_total != total or page.is_empty():
                raise TransientError("the number of rows changed between pages")
            if rows.select(_ROW_KEY).is_duplicated().any():
                raise TransientError("a row was repeated between pages")
        return rows


def _page(reply: Reply) -> tuple[int, pl.DataFrame]:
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
        columns = {name: [row[name] for row in data] for name in _FIELDS}
    except (KeyError, TypeError) as missing:
        raise SourceError(f"the reply's rows have no field {missing}") from None
    return total, pl.DataFrame(columns, dict.fromkeys(_FIELDS, pl.String), strict=False)


def _demand(rows: pl.DataFrame, day: date) -> pl.DataFrame:
    parsed = rows.select(
        "type",
        series_id="respondent",
        hour_ending=(pl.col("period") + ":00").str.to_datetime(
            f"{_PERIOD}:%M", time_unit="us", time_zone="UTC", strict=False
        ),
        value=pl.col("value").cast(pl.Float64, strict=False),
    )
    has_value = rows["value"].fill_null("") != ""
    for name, bad in (
        ("period", parsed["hour_ending"].is_null()),
        ("respondent", parsed["series_id"].is_null()),
        ("value", has_value & ~parsed["value"].is_finite().fill_null(False)),
    ):
        if bad.any():
            raise SourceError(f"the reply has a {name} of {rows[name].filter(bad)[0]!r}")
    of_day = pl.col("hour_ending").is_between(start_of(day), end_of(day), "right")
    return authority_rows(
        parsed.filter(of_day, pl.col("type").is_in(list(_TYPES)))
        .group_by(KEY)
        .agg(
            pl.col("value").filter(pl.col("type") == code).drop_nulls().last().alias(name)
            for code, name in _TYPES.items()
        )
    )
