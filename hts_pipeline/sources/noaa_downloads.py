"""NOAA's runs on disk, and the two services that they come from.

A bulletin is one run of 9,000 stations, in 30 MB. The archive serves many runs of one station.
"""

import gzip
import time
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import polars as pl

from hts_pipeline.atomic import atomic_write
from hts_pipeline.days import DAY, HOUR
from hts_pipeline.errors import SourceError
from hts_pipeline.sources.noaa_cycles import cycles_to
from hts_pipeline.sources.noaa_formats import RUNS_SCHEMA, FormatError, read_archive, read_bulletin
from hts_pipeline.sources.web import Service, progress_bar

BUCKET_URL = "https://noaa-nbm-grib2-pds.s3.amazonaws.com"
NOMADS_URL = "https://nomads.ncep.noaa.gov/pub/data/nccf/com/blend/prod"
ARCHIVE_URL = "https://mesonet.agron.iastate.edu"
ARCHIVE_PATH = "/cgi-bin/request/mos.py"
FIRST_BULLETIN = datetime(2020, 5, 18, tzinfo=UTC)
# The archive is a university's free server, which refuses more than a request a second.
ARCHIVE_PAUSE_SECONDS = 1.5
BULLETIN_BUDGET_SECONDS, ARCHIVE_BUDGET_SECONDS = 60.0, 120.0

# NOMADS keeps a bulletin for this long. One that is absent by then is not asked for again.
_RECENT = 2 * DAY
_MOST_UNREADABLE = 3
_NAME = "%Y%m%d%H"


class Bulletins:
    """A file for each cycle, with these stations alone. An empty one says that NOAA has none."""

    def __init__(self, folder: Path, stations: Collection[str], url: str | None) -> None:
        self._folder, self._stations = folder, stations
        self._services = [
            Service(address, time_budget=BULLETIN_BUDGET_SECONDS)
            for address in ([url] if url else [BUCKET_URL, NOMADS_URL])
        ]
        self._asked: set[datetime] = set()
        self._failures: Counter[Service] = Counter()
        self.faults: list[str] = []

    def holds(self, due: datetime) -> bool | None:
        """Whether it has the best run that there is for a cycle. None if that is not yet known."""
        for cycle in cycles_to(due) if due >= FIRST_BULLETIN else ():
            if (rows := _load(self._file(cycle))) is None:
                return None
            if rows.height:
                return True
        return False

    def read(self, first: datetime, last: datetime) -> Iterator[pl.DataFrame | None]:
        for file in sorted(self._folder.glob("*.parquet.gz")):
            if self._file(first) <= file <= self._file(last):
                yield _load(file)

    def fetch(self, due: datetime) -> None:
        """That cycle, or else the newest of the 24 hours before it."""
        for cycle in cycles_to(due) if due >= FIRST_BULLETIN else ():
            rows = _load(self._file(cycle))
            if rows is None and cycle not in self._asked and cycle + HOUR <= datetime.now(UTC):
                self._asked.add(cycle)
                if (rows := self._download(cycle)) is not None:
                    _save(rows, self._file(cycle))
            if rows is not None and rows.height:
                return

    def _download(self, cycle: datetime) -> pl.DataFrame | None:
        """A service that fails is left alone from then on, so that it delays a forecast once."""
        name = f"blend.{cycle:%Y%m%d/%H}/text/blend_nbstx.t{cycle:%H}z"
        is_recent = datetime.now(UTC) - cycle < _RECENT
        for service in self._services if is_recent else self._services[:1]:
            if self._failures[service] >= _MOST_UNREADABLE:
                continue
            try:
                if (body := service.retry(partial(_body, service, name), name)) is not None:
                    return read_bulletin(body, self._stations, cycle)
            except SourceError as error:
                is_down = not isinstance(error, FormatError)
                self._failures[service] += _MOST_UNREADABLE if is_down else 1
                self.faults.append(
                    str(error) if is_down else f"Could not read {service.address}/{name}: {error}."
                )
                if is_down:
                    continue
            if not is_recent:
                return RUNS_SCHEMA.to_frame()
        return None

    def _file(self, cycle: datetime) -> Path:
        return self._folder / f"{cycle:{_NAME}}.parquet.gz"


class Span(NamedTuple):
    """The runs from `first` to `last`, both included."""

    first: datetime
    last: datetime

    @classmethod
    def serving(cls, oldest: datetime, newest: datetime) -> "Span":
        """Enough for those cycles and the ones between, with the runs that may stand in."""
        return cls(oldest - DAY + HOUR, newest)

    def serves(self, due: datetime) -> bool:
        return self.first <= due - DAY + HOUR and due <= self.last


class Archive:
    """A folder for each span, with a file for each station. A span counts once it has them all."""

    def __init__(self, folder: Path, stations: Collection[str], url: str | None) -> None:
        self._folder, self._stations = folder, stations
        address = (url or ARCHIVE_URL).rstrip("/") + ARCHIVE_PATH
        self._service = Service(address, time_budget=ARCHIVE_BUDGET_SECONDS)
        self._next_request = 0.0
        self._is_whole: dict[Span, bool] = {}
        self._runs: dict[Span, set[datetime]] = {}
        for path in sorted(folder.glob("*_*")):
            with suppress(ValueError, TypeError):
                ends = (datetime.strptime(f"{end}Z", f"{_NAME}%z") for end in path.name.split("_"))
                span = Span(*ends)
                self._is_whole[span] = not self._lacking(span)

    def holds(self, due: datetime) -> bool | None:
        """Whether it has a run for a cycle. None if that is not yet known."""
        for span in self._is_whole:
            if span.serves(due) and self._is_whole[span]:
                if span not in self._runs:
                    self._runs[span] = self._common_runs(span)
                if self._is_whole[span]:
                    return not self._runs[span].isdisjoint(cycles_to(due))
        return None

    def unfinished(self, due: datetime) -> Span | None:
        """A span for that cycle which an earlier run began."""
        begun = (span for span, is_whole in self._is_whole.items() if not is_whole)
        return next((span for span in begun if span.serves(due)), None)

    def read(self, first: datetime, last: datetime) -> Iterator[pl.DataFrame | None]:
        for span, is_whole in self._is_whole.items():
            if is_whole and span.first <= last and first <= span.last:
                yield self._read(span)

    def fetch(self, span: Span, has_time: Callable[[], bool]) -> bool:
        """One station at a time, each kept as it arrives. Whether the span is now whole."""
        self._is_whole[span] = False
        self._runs.pop(span, None)
        described = f"Fetching NOAA's runs of {span.first:%Y-%m-%d} to {span.last:%Y-%m-%d}"
        with progress_bar() as progress:
            for station in progress.track(self._lacking(span), description=described):
                if not has_time():
                    return False
                rows = self._service.retry(
                    partial(self._request, span, station), f"{station}'s runs"
                )
                _save(rows, self._file(span, station))
        self._is_whole[span] = True
        return True

    def _request(self, span: Span, station: str) -> pl.DataFrame:
        time.sleep(max(self._next_request - time.monotonic(), 0))
        self._next_request = time.monotonic() + ARCHIVE_PAUSE_SECONDS
        first, last = (f"{end:%Y-%m-%dT%H:%MZ}" for end in span)
        query = {"station": station, "model": "NBS", "sts": first, "ets": last, "format": "csv"}
        reply = self._service.get(params=query)
        if reply.status != 200:
            raise reply.failure()
        return read_archive(reply.body, station).filter(pl.col("run").is_between(*span))

    def _read(self, span: Span) -> pl.DataFrame | None:
        parts = [_load(self._file(span, station)) for station in self._stations]
        self._is_whole[span] = all(part is not None for part in parts)
        return (
            pl.concat(part for part in parts if part is not None) if self._is_whole[span] else None
        )

    def _common_runs(self, span: Span) -> set[datetime]:
        """Those that most stations have."""
        if (rows := self._read(span)) is None:
            return set()
        counts = rows.group_by("run").agg(pl.col("station").n_unique())
        return set(counts.filter(2 * pl.col("station") > pl.max("station"))["run"])

    def _lacking(self, span: Span) -> list[str]:
        return [station for station in self._stations if not self._file(span, station).exists()]

    def _file(self, span: Span, station: str) -> Path:
        return self._folder / f"{span.first:{_NAME}}_{span.last:{_NAME}}" / f"{station}.parquet.gz"


def _body(service: Service, name: str) -> bytes | None:
    reply = service.get(name)
    if reply.status not in (200, 404):
        raise reply.failure()
    return reply.body if reply.status == 200 else None


def _load(file: Path) -> pl.DataFrame | None:
    """None if it is absent. A damaged file is deleted, and so fetched again."""
    if not file.exists():
        return None
    try:
        return pl.read_parquet(gzip.decompress(file.read_bytes()))
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError):
        file.unlink()
        return None


def _save(rows: pl.DataFrame, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(file) as draft, gzip.open(draft, "wb") as stream:
        rows.write_parquet(content := BytesIO())
        stream.write(content.getvalue())
