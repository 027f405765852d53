"""Which of NOAA's runs to fetch now, and from where: the newest first, and the rest in batches."""

import hashlib
import time
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from hts_pipeline.days import DAY, ranges_of
from hts_pipeline.errors import SourceError
from hts_pipeline.grid.load_centres import load_centres
from hts_pipeline.sources.noaa_cycles import FIRST_RUN, due_cycles
from hts_pipeline.sources.noaa_downloads import Archive, Bulletins, Span
from hts_pipeline.sources.noaa_formats import RUNS_SCHEMA

# One request's days, 2.5 MB. They reach back past the ensemble's last quarterly fit.
SPAN_DAYS = 183
# What one call may spend on runs that no forecast is waiting for.
ARCHIVE_SECONDS, BULLETIN_SECONDS, MOST_BULLETINS = 240.0, 45.0, 14

# So few days are fetched sooner as bulletins than with a request for each station.
_SHORT_GAP_DAYS = 7
# The archive is not asked for runs that it may have yet to file.
_ARCHIVE_LAG = 3 * DAY


class NoaaRuns:
    """The runs kept in `cache`. With `url`, that address stands in for every service."""

    def __init__(self, cache: Path, url: str | None = None) -> None:
        self.stations = sorted(set(load_centres()["station"]))
        folder = cache / f"noaa-{hashlib.sha256((url or '').encode()).hexdigest()[:12]}"
        self._bulletins = Bulletins(folder / "bulletins", set(self.stations), url)
        self._archive = Archive(folder / "archive", self.stations, url)
        self._archive_faults: list[str] = []
        self._settled: set[datetime] = set()

    @property
    def faults(self) -> list[str]:
        """What went wrong in `fetch`, which raises none of it."""
        return self._bulletins.faults[:1] + self._archive_faults

    def fetch(self, awaited: Iterable[datetime], history: Iterable[datetime] = ()) -> None:
        """The runs for the `awaited` issue times, and one batch of those for the others.

        Bulletins serve the newest days, short gaps, and whatever the archive cannot supply.
        """
        urgent = self._lacking(_due(awaited))
        lacking = self._lacking({*urgent, *_due(history)})
        filed = datetime.now(UTC) - _ARCHIVE_LAG
        self._fetch_bulletins([due for due in urgent if due > filed] + _in_short_gaps(urgent))
        self._fetch_archive(self._lacking(lacking), set(urgent), filed)

        lacking = self._lacking(lacking)
        holes = {due for due in lacking if self._archive.holds(due) is False}
        self._fetch_bulletins(due for due in urgent if due in holes)
        if not self._archive_faults:
            spared = {*holes, *_in_short_gaps(lacking)}
            lacking = [due for due in lacking if due in spared or due > filed]
        self._fetch_bulletins(self._lacking(lacking)[:MOST_BULLETINS], BULLETIN_SECONDS)

    def is_settled(self, issue: datetime) -> bool:
        """Whether all that there will ever be for an issue time has been fetched."""
        return not self._lacking(due_cycles(issue))

    def read(self, first: datetime, last: datetime) -> pl.DataFrame:
        """The runs at hand from `first` to `last`."""
        parts = (*self._archive.read(first, last), *self._bulletins.read(first, last))
        during = pl.col("run").is_between(first, last)
        found = [part.filter(during) for part in parts if part is not None]
        return pl.concat([RUNS_SCHEMA.to_frame(), *found])

    def _lacking(self, cycles: Iterable[datetime]) -> list[datetime]:
        """Newest first."""
        unknown = {due for due in cycles if due >= FIRST_RUN} - self._settled
        for due in unknown:
            held = self._archive.holds(due), self._bulletins.holds(due)
            if True in held or None not in held:
                self._settled.add(due)
        return sorted(unknown - self._settled, reverse=True)

    def _fetch_bulletins(self, cycles: Iterable[datetime], seconds: float = float("inf")) -> None:
        has_time = _countdown(seconds)
        for due in cycles:
            if has_time():
                self._bulletins.fetch(due)

    def _fetch_archive(
        self, lacking: list[datetime], urgent: set[datetime], filed: datetime
    ) -> None:
        """Every span that an urgent cycle is in, and one more."""
        left = [due for due in lacking if self._archive.holds(due) is None]
        # A short gap is left to the bulletins, unless they are known to lack it.
        short = {due for due in _in_short_gaps(lacking) if self._bulletins.holds(due) is None}
        left = [due for due in left if due not in short and due <= filed]
        while left:
            awaited = [due for due in left if due in urgent]
            span = self._span_from((awaited or left)[0], left)
            try:
                self._archive.fetch(span, _countdown(float("inf") if awaited else ARCHIVE_SECONDS))
            except SourceError as error:
                self._archive_faults.append(str(error))
                return
            left = [due for due in left if awaited and not span.serves(due)]

    def _span_from(self, newest: datetime, lacking: Collection[datetime]) -> Span:
        """Back from a cycle over the days that are lacking, unless a span for it was begun."""
        gap = next(days for days in ranges_of(map(datetime.date, lacking)) if newest.date() in days)
        first = max(gap.first, newest.date() - (SPAN_DAYS - 1) * DAY)
        oldest = min(due for due in lacking if due.date() >= first)
        return self._archive.unfinished(newest) or Span.serving(oldest, newest)


def _due(issues: Iterable[datetime]) -> set[datetime]:
    return {due for issue in issues for due in due_cycles(issue)}


def _in_short_gaps(cycles: Collection[datetime]) -> list[datetime]:
    gaps = ranges_of(map(datetime.date, cycles))
    days = {day for gap in gaps if len(gap) <= _SHORT_GAP_DAYS for day in gap}
    return [due for due in cycles if due.date() in days]


def _countdown(seconds: float) -> Callable[[], bool]:
    """A function that says whether any of these `seconds`, counted from now, are left."""
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() < deadline
