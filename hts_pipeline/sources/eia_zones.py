"""Hourly demand of zones from EIA-930: the SUBREGION files, then the API for what they lack.

Zones are reported up to 30 days late, so no day is ever whole or refused: a reader gets what is
there, and is told what could not be read.
"""

from collections.abc import Collection
from datetime import date
from pathlib import Path

import polars as pl

from hts_pipeline.days import DAY, HOUR, DayRange, end_of, start_of
from hts_pipeline.errors import HtsError
from hts_pipeline.files import NUMBER, TEXT, TIME, read_table
from hts_pipeline.files.bad_cells import tolerate_bad_cells
from hts_pipeline.grid.authorities import STAMP
from hts_pipeline.grid.zones import FIRST_ZONE_DAY, PARENT, zone_id
from hts_pipeline.sources import eia_api
from hts_pipeline.sources.complete_days import day_of_row
from hts_pipeline.sources.eia_balance import (
    AUTHORITY,
    DEMAND,
    KEY,
    TIME_FORMAT,
    UTC_TIME,
    HalfYear,
    file_hours,
)
from hts_pipeline.sources.eia_files import FileKind, open_files
from hts_pipeline.sources.web import Service, today

SUB_REGION = "Sub-Region"
NO_ZONES = pl.DataFrame(
    schema={
        "series_id": pl.String,
        "hour_ending": STAMP,
        "reported_mw": pl.Float64,
        "from_api": pl.Boolean,
    }
)
_ROUTES = "region-data", "region-sub-ba-data"
_ROW_KEY = ("period", "subba", "parent")
# In seconds. The levels above are published by then, but the command and the report wait.
_FILES_BUDGET_SECONDS, _API_BUDGET_SECONDS = 90, 150
# About three of the API's pages, so that a shift between them repeats little.
_DAYS_A_QUERY = 7


def read_subregions(path: Path, half: HalfYear) -> pl.DataFrame:
    """The values in the file at `path`, for a `half`: one row per zone and reported hour."""
    table = read_table(
        path,
        {AUTHORITY: TEXT, SUB_REGION: TEXT, UTC_TIME: TIME, DEMAND: NUMBER},
        time_format=TIME_FORMAT,
        allow_no_rows=True,
    )
    if table.is_empty():
        return NO_ZONES
    table = table.with_columns(hour_ending=file_hours(table, half, path))
    return _zone_rows(table, AUTHORITY, SUB_REGION, DEMAND, from_api=False)


SUBREGION = FileKind("SUBREGION", read_subregions, _FILES_BUDGET_SECONDS)


class ZoneSource:
    """The zones beside an `EiaSource`, whose arguments it takes."""

    def __init__(
        self, location: str, cache: Path, api_url: str | None, api_key: str | None, origin_hour: int
    ) -> None:
        self._files, self._hour = open_files(location, cache, SUBREGION), origin_hour
        self._api = None
        if api_url and api_key and _ROUTES[0] in api_url:
            self._api = Service(api_url.replace(*_ROUTES), "api_key", api_key, _API_BUDGET_SECONDS)

    def read(
        self, days: Collection[date], recent: DayRange | None = None
    ) -> tuple[pl.DataFrame, list[str]]:
        """The values reported for those `days`, and a line for each thing that failed.

        The API is asked only for those of the `recent` days that the files do not complete.
        """
        wanted = [day for day in days if day >= FIRST_ZONE_DAY]
        # Files are cut at local midnights, so a day's hours can be in the file before or after.
        near = {day + offset * DAY for day in wanted for offset in (-1, 0, bool(self._hour))}
        halves = {HalfYear.of(day) for day in near if FIRST_ZONE_DAY <= day <= today()}
        parts, faults, bad_cells = [NO_ZONES], [], set[str]()
        for half in sorted(halves, reverse=True):
            try:
                with tolerate_bad_cells(date.max, bad_cells):
                    if (rows := self._files.load(half)) is not None:
                        parts.append(rows)
            except (HtsError, OSError) as error:
                faults.append(str(error))
                if len(faults) > 1 and len(parts) == 1:
                    break  # The place itself is down, and each try takes its time.
        if self._api and recent and wanted:
            try:
                parts.append(self._from_api(self._api, pl.concat(parts), recent))
            except HtsError as error:
                faults.append(str(error))
        rows = pl.concat(parts).filter(day_of_row(self._hour).is_in(wanted))
        return rows.unique(KEY, keep="first", maintain_order=True), [*faults, *sorted(bad_cells)]

    def _from_api(self, api: Service, filed: pl.DataFrame, recent: DayRange) -> pl.DataFrame:
        """From the last hour filed by the authority that is furthest behind."""
        start, end = (
            at + self._hour * HOUR for at in (start_of(recent.first), end_of(recent.last))
        )
        ends = filed.group_by(PARENT).agg(pl.max("hour_ending"))["hour_ending"]
        after, parts = min(ends.filter(ends > start), default=start), [NO_ZONES]
        while after < end:
            until = min(after + _DAYS_A_QUERY * DAY, end)
            parts.append(_fetched(api, eia_api.period(after, until)))
            after = until
        return pl.concat(parts)


def _fetched(api: Service, period: dict[str, str]) -> pl.DataFrame:
    rows = api.retry(lambda: eia_api.parse(eia_api.pages(api, _ROW_KEY, period), "parent", "subba"))
    return _zone_rows(rows, "parent", "subba", "value", from_api=True)


def _zone_rows(
    rows: pl.DataFrame, authority: str, code: str, value: str, from_api: bool
) -> pl.DataFrame:
    """Where an hour is repeated, its last value stands."""
    ids = rows.select(authority, code).unique()
    ids = ids.with_columns(series_id=zone_id(pl.col(authority), pl.col(code)))
    return (
        rows.drop_nulls(value)
        .join(ids, on=[authority, code], maintain_order="left")
        .select(*KEY, reported_mw=value, from_api=from_api)
        .unique(KEY, keep="last", maintain_order=True)
    )
