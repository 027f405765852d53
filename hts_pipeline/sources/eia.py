"""Hourly demand from EIA-930: the six-month files, then the API for what they lack so far."""

import os
from collections.abc import Collection, Iterable
from datetime import UTC, date, datetime
from functools import cached_property, lru_cache
from itertools import groupby
from pathlib import Path

import polars as pl

from hts_pipeline.days import DAY, HOUR, DayRange, start_of
from hts_pipeline.errors import InputError, NotPublishedError
from hts_pipeline.grid.regions import FIRST_DAY
from hts_pipeline.sources.complete_days import day_of_row, published_days
from hts_pipeline.sources.eia_api import EIA_API_URL, EiaApi
from hts_pipeline.sources.eia_balance import DEMAND_SCHEMA, KEY, HalfYear
from hts_pipeline.sources.eia_files import EIA_FILES_URL, open_files
from hts_pipeline.sources.eia_zones import ZoneSource
from hts_pipeline.sources.web import progress_bar, today

_NO_ROWS = DEMAND_SCHEMA.to_frame().with_columns(from_api=False)
_LATEST_EXPECTED = 7 * DAY


class EiaSource:
    """A `Source` over EIA's files.

    Args:
        location: A folder of EIA's files, plain or gzipped, or a base URL.
        cache: Where downloads are kept.
        api_url, api_key: With both, the API supplies the days after the files end.
        origin_hour: The UTC hour at which each day begins and ends.
    """

    def __init__(
        self,
        location: str,
        cache: Path,
        api_url: str | None = None,
        api_key: str | None = None,
        origin_hour: int = 0,
    ) -> None:
        self._hour, self._day_of_row = origin_hour, day_of_row(origin_hour)
        self._files = open_files(location, cache)
        self.zones = ZoneSource(location, cache, api_url, api_key, origin_hour)
        self._api = EiaApi(api_url, api_key) if api_url and api_key else None
        # A half-year and its two neighbours.
        self._load = lru_cache(maxsize=3)(self._files.load)

    @property
    def address(self) -> str:
        """The location for messages, without any password in it."""
        return self._files.address

    def __repr__(self) -> str:
        return f"EiaSource({self.address!r})"

    def read(self, days: Collection[date]) -> pl.DataFrame:
        # The record begins at local midnights, so its first UTC day is never whole. A home would
        # fetch that day's file again in every run.
        first = FIRST_DAY if self._hour else FIRST_DAY + DAY
        wanted = sorted({day for day in days if first <= day < self._open_day})
        parts = [self._from_files(half, set(some)) for half, some in groupby(wanted, HalfYear.of)]
        newest_found = max(self._days_in(parts), default=date.min)
        if newest_found == date.min:
            _ = self._newest_half  # Tells a wrong location from one that lacks these days.
        if self._api and (later := [day for day in wanted if day > newest_found]):
            later = [day for day in later if day > self._files_end]
            with progress_bar(shown=len(later) > 3) as progress:
                shown = progress.track(later, description="Fetching days from EIA's API")
                parts += [self._from_api(self._api, day) for day in shown]
        return pl.concat([_NO_ROWS, *parts]).sort(KEY)

    def operator_forecasts(self, after: datetime, until: datetime) -> pl.DataFrame:
        """The operators' forecasts for the hours between, which need not have any demand yet."""
        halves = sorted({HalfYear.of(day) for day in DayRange((after - DAY).date(), until.date())})
        parts = [self._rows(half) for half in halves]
        # The files end at local midnights, so a few hours short of `until` they lack no day.
        ends = (rows.select(pl.max("hour_ending")).item() for rows in parts if rows.height)
        filed = max(ends, default=after)
        if self._api and filed < until - 4 * HOUR:
            days = DayRange(max(after, filed).date(), (until - HOUR).date())
            parts[:0] = [self._api.read(day).with_columns(from_api=True) for day in days]
        return (
            pl.concat(rows.select(*KEY, "operator_forecast_mw") for rows in parts)
            .filter(pl.col("hour_ending").is_between(after, until, "right"))
            .drop_nulls()
            .unique(KEY, keep="last")
        )

    def newest_day(self) -> date:
        newest = self._newest_in_files
        if self._api:
            day = self._files_end + DAY
            # An outage can leave recent days empty; an empty day long ago is the API's end.
            while day < self._open_day:
                if not self._from_api(self._api, day).is_empty():
                    newest = day
                elif self._api.read(day).is_empty() and today() - day > _LATEST_EXPECTED:
                    break
                day += DAY
        if newest is None:
            raise NotPublishedError(
                f"There is no data yet: {self._files.address} has no whole day."
            )
        return newest

    def _from_files(self, half: HalfYear, days: set[date]) -> pl.DataFrame:
        """The published ones of these days of one half-year.

        A day is judged on its own file, and only failing that with a neighbour, so the verdict
        is the same whatever else is asked for.
        """
        if self._load(half) is None:
            return _NO_ROWS
        parts = []
        if half.first_day in days:
            parts.append(self._published(self._rows(half.previous, half), {half.first_day}))
            days = days - {half.first_day}
        if self._hour and half.days.last in days:  # Its last hours may be in the next file.
            parts.append(self._published(self._rows(half, half.next), {half.days.last}))
            days = days - {half.days.last}
        rows = self._rows(half)
        parts.append(self._published(rows, days))
        # Where most of the load is blank to the file's end, the next file shows that it went on.
        if doubtful := (days - self._days_in(parts)) & self._days_in([rows]):
            parts.append(self._published(self._rows(half, half.next), doubtful))
        return pl.concat(parts)

    def _from_api(self, api: EiaApi, day: date) -> pl.DataFrame:
        """A day after the files' newest, if the API completes it."""
        reported = pl.col("reported_mw").is_not_null()
        filed = self._last_filed_rows
        filed_until = filed.filter(reported).group_by("series_id").agg(until=pl.max("hour_ending"))
        fetched = (
            pl.concat(map(api.read, (day, day + DAY) if self._hour else (day,)))
            .join(filed_until, on="series_id", how="left")
            .filter((pl.col("hour_ending") > pl.col("until")).fill_null(True))
            .drop("until")
            .with_columns(from_api=True)
        )
        merged = (
            pl.concat([filed, fetched], how="diagonal")
            .group_by(KEY)
            .agg(pl.col(pl.Float64).drop_nulls().first(), pl.col("from_api").any())
        )
        return self._published(merged, {day})

    def _rows(self, *halves: HalfYear) -> pl.DataFrame:
        """The rows of those of these files that exist. Where they overlap, the later one wins."""
        possible = (half for half in halves if FIRST_DAY <= half.first_day <= today())
        files = [rows for half in possible if (rows := self._load(half)) is not None]
        rows = pl.concat([DEMAND_SCHEMA.to_frame(), *files]).with_columns(from_api=False)
        if len(files) < 2:
            return rows
        seam = pl.col("hour_ending").is_between(
            start_of(halves[-1].first_day - DAY), start_of(halves[-1].first_day + 2 * DAY)
        )
        joined = rows.filter(seam).group_by(KEY).agg(pl.all().drop_nulls().last())
        return pl.concat([rows.filter(~seam), joined])

    @cached_property
    def _newest_half(self) -> HalfYear:
        half = HalfYear.of(today())
        while self._load(half) is None:
            half = half.previous
            if half.first_day < FIRST_DAY:
                raise InputError(
                    f"The source {self._files.address} has none of EIA's BALANCE files, which "
                    f"have names like {HalfYear.of(today()).previous.file_name}, or that with .gz."
                )
        return half

    @cached_property
    def _newest_in_files(self) -> date | None:
        half = self._newest_half
        while half.first_day >= FIRST_DAY:
            past = {day for day in half.days if day < self._open_day}
            # The first day comes last, since it takes another file.
            for days in (past - {half.first_day}, past & {half.first_day}):
                if found := self._days_in([self._from_files(half, days)]):
                    return max(found)
            half = half.previous
        return None

    @cached_property
    def _files_end(self) -> date:
        """The day after which the API takes over."""
        return self._newest_in_files or self._newest_half.first_day - DAY

    @cached_property
    def _last_filed_rows(self) -> pl.DataFrame:
        """What the files hold from their newest day on, which also shows whom to expect."""
        half = HalfYear.of(self._files_end)
        return self._rows(half, half.next).filter(self._day_of_row >= self._files_end)

    @property
    def _open_day(self) -> date:
        """The day that has not ended yet."""
        return (datetime.now(UTC) - self._hour * HOUR).date()

    def _published(self, rows: pl.DataFrame, days: set[date]) -> pl.DataFrame:
        return rows.filter(self._day_of_row.is_in(list(days & published_days(rows, self._hour))))

    def _days_in(self, parts: Iterable[pl.DataFrame]) -> set[date]:
        return {day for rows in parts for day in rows.select(self._day_of_row.unique()).to_series()}


def open_eia(cache: Path, api_url: str, origin_hour: int = 0) -> EiaSource:
    return open_mirror(EIA_FILES_URL, cache, api_url or EIA_API_URL, origin_hour)


def open_mirror(location: str, cache: Path, api_url: str, origin_hour: int = 0) -> EiaSource:
    """A folder or a mirror is never topped up from EIA's own API, unless `api_url` names it."""
    return EiaSource(location, cache, api_url, os.environ.get("EIA_API_KEY"), origin_hour)
