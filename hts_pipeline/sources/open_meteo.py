"""Temperature forecasts from Open-Meteo's previous-runs API, weighted over load centres.

`temperature_2m_previous_dayN` is what was forecast N days before an hour. Here N is its age.
"""

import hashlib
import os
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date
from itertools import groupby, product
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import polars as pl
from filelock import FileLock

from hts_pipeline.arrays import Floats
from hts_pipeline.atomic import atomic_write
from hts_pipeline.days import DAY, DayRange, end_of, ranges_of, start_of
from hts_pipeline.errors import SourceError
from hts_pipeline.grid.load_centres import load_centres
from hts_pipeline.sources.weather_files import TEMPERATURE
from hts_pipeline.sources.web import Reply, Service, TransientError, progress_bar, today

OPEN_METEO_URL = "https://previous-runs-api.open-meteo.com/v1/forecast"
FIRST_WEATHER_DAY = date(2021, 3, 24)
MINUTELY_WAIT_SECONDS = 61.0

# GFS alone, whose runs go back to 2021. `gfs_seamless` would lay HRRR over the first day.
_MODEL = "gfs_global"
_RUN_DELAY_HOURS = 6
_OLDEST_AGE = 7
_DAYS_AHEAD = 15

Place = tuple[float, float]
Readings = dict[str, Floats]


def read_open_meteo(
    series_ids: Collection[str], wanted: pl.DataFrame, cache: Path, url: str | None
) -> pl.DataFrame | None:
    """For each `hour_ending` in `wanted`, the newest run that was out at its `issue`."""
    ahead = (pl.col("hour_ending") - pl.col("issue")).dt.total_minutes() / 60
    age = ((ahead + _RUN_DELAY_HOURS) / 24).ceil().clip(1).cast(pl.Int64)
    wanted = wanted.with_columns(age=age).filter(
        pl.col("age") <= _OLDEST_AGE,
        pl.col("hour_ending").dt.date().is_between(FIRST_WEATHER_DAY, today() + _DAYS_AHEAD * DAY),
    )
    centres = load_centres().filter(pl.col("series_id").is_in(list(series_ids)))
    if wanted.is_empty() or centres.is_empty():
        return None
    places = sorted(set(centres.select("latitude", "longitude").rows()))
    ages = sorted(set(wanted["age"]))
    client = _Client(url, cache)

    chunks = _chunks(wanted["hour_ending"].dt.date().unique().to_list())
    with progress_bar(shown=len(chunks) > 2) as progress:
        parts = [
            _by_authority(client.read(chunk, places, ages), chunk, centres, ages)
            for chunk in progress.track(chunks, description="Weather data by Open-Meteo.com")
        ]
    return (
        pl.concat(parts)
        .join(wanted, on=["hour_ending", "age"], maintain_order="left")
        .with_columns(covariate=pl.lit(TEMPERATURE), is_foresight=False)
    )


def _chunks(dates: Sequence[date]) -> list[DayRange]:
    """Whole quarters where they are over, so that they can be kept; otherwise just these dates."""
    chunks = []
    for quarter, some in groupby(sorted(dates), _quarter_of):
        chunks += [quarter] if _is_final(quarter) else ranges_of(some)
    return chunks


def _quarter_of(day: date) -> DayRange:
    first = day.replace(month=(day.month - 1) // 3 * 3 + 1, day=1)
    return DayRange(max(first, FIRST_WEATHER_DAY), (first + 92 * DAY).replace(day=1) - DAY)


def _is_final(chunk: DayRange) -> bool:
    return _quarter_of(chunk.last).last < today() - DAY


def _by_authority(
    readings: Readings, chunk: DayRange, centres: pl.DataFrame, ages: Sequence[int]
) -> pl.DataFrame:
    """An hour that lacks one of an authority's places is left out: the rest would be biased."""
    keys, means = [], []
    for (code,), own in centres.group_by("series_id", maintain_order=True):
        places = own.select("latitude", "longitude").rows()
        for age in ages:
            values = [readings[_name(place, age)] for place in places]
            keys.append({"series_id": code, "age": age})
            means.append(np.average(values, axis=0, weights=own["load_mw"].to_numpy()))
    hours = _hours(chunk).to_frame("hour_ending")
    return (
        pl.DataFrame(keys)
        .join(hours, how="cross", maintain_order="left_right")
        .with_columns(value=np.concatenate(means).round(2))
        .drop_nans("value")
    )


class _Client:
    def __init__(self, url: str | None, cache: Path) -> None:
        key = os.environ.get("OPEN_METEO_API_KEY", "").strip()
        usual = OPEN_METEO_URL.replace("//", "//customer-") if key else OPEN_METEO_URL
        self._service = Service(url or usual, "apikey", key)
        asked = f"{url or ''}{_MODEL}".encode()
        self._cache = cache / f"open-meteo-{hashlib.sha256(asked).hexdigest()[:12]}"

    def read(self, chunk: DayRange, places: Sequence[Place], ages: Sequence[int]) -> Readings:
        """These readings, fetching only those that the cache lacks."""
        if not _is_final(chunk):
            return self._fetch(chunk, places, ages)
        self._cache.mkdir(parents=True, exist_ok=True)
        path = self._cache / f"{chunk.first}.npz"
        with FileLock(path.with_suffix(".lock")):
            held = _load(path)
            lacking = [pair for pair in product(places, ages) if _name(*pair) not in held]
            if lacking:
                places, ages = (sorted(set(column)) for column in zip(*lacking, strict=True))
                held |= self._fetch(chunk, places, ages)
                _save(held, path)
        return held

    def _fetch(self, chunk: DayRange, places: Sequence[Place], ages: Sequence[int]) -> Readings:
        params = {
            "latitude": ",".join(str(latitude) for latitude, _ in places),
            "longitude": ",".join(str(longitude) for _, longitude in places),
            "hourly": ",".join(map(_variable, ages)),
            "models": _MODEL,
            "start_date": chunk.first.isoformat(),
            "end_date": chunk.last.isoformat(),
        }
        service = self._service
        return service.retry(lambda: _parse(service.get(params=params), chunk, places, ages))


def _parse(reply: Reply, chunk: DayRange, places: Sequence[Place], ages: Sequence[int]) -> Readings:
    content = reply.json()
    if reply.status != 200:
        reason = str(content.get("reason", "")) if isinstance(content, dict) else ""
        if reason.startswith("Minutely"):
            raise TransientError(reason, MINUTELY_WAIT_SECONDS)
        if reason.startswith(("Hourly", "Daily", "Monthly")):
            raise SourceError(f"{reason} What was fetched is kept, and the next run goes on")
        raise reply.failure(reason)
    if content is None:
        raise TransientError("the reply broke off, or is not JSON")

    times = _hours(chunk).dt.strftime("%Y-%m-%dT%H:%M").to_list()
    readings = {}
    try:
        # Coordinates come back moved to the model's grid, so places are matched by position.
        locations = content if isinstance(content, list) else [content]
        for place, location in zip(places, locations, strict=True):
            hourly = location["hourly"]
            for age in ages:
                values = np.array(hourly[_variable(age)], dtype=float)
                if hourly["time"] != times or values.shape != (len(times),):
                    raise SourceError("the reply has other hours than were asked for")
                readings[_name(place, age)] = values
    except (KeyError, TypeError, ValueError) as error:
        raise SourceError(f"the reply lacks a place or a variable ({error})") from None
    return readings


def _hours(chunk: DayRange) -> pl.Series:
    """Open-Meteo's days run from 00:00 to 23:00."""
    first, stop = start_of(chunk.first), end_of(chunk.last)
    return pl.datetime_range(first, stop, "1h", closed="left", eager=True)


def _variable(age: int) -> str:
    return f"temperature_2m_previous_day{age}"


def _name(place: Place, age: int) -> str:
    return f"{place[0]}_{place[1]}_day{age}"


def _load(path: Path) -> Readings:
    """Nothing, if the file is absent or damaged."""
    with (
        suppress(OSError, ValueError, EOFError, BadZipFile, zlib.error),
        path.open("rb") as stream,
    ):
        return dict(np.load(stream))
    return {}


def _save(readings: Readings, path: Path) -> None:
    """A reading that is empty throughout may be an outage, so it is asked for again next time."""
    kept = {name: values for name, values in readings.items() if not np.isnan(values).all()}
    with atomic_write(path) as draft:
        np.savez_compressed(draft, allow_pickle=False, **kept)
