"""Converts `--start` and `--end` to steps, and stamps back to text, in a series' time zone."""

from typing import Literal

import polars as pl

from hts_pipeline.days import DAY
from hts_pipeline.errors import InputError
from hts_pipeline.files import TIME, conform
from hts_pipeline.files.ranges import last_days
from hts_pipeline.pipeline.dataset import Dataset

Span = tuple[int | None, int | None]


def span_of(dataset: Dataset, start: str | None, end: str | None, time_zone: str | None) -> Span:
    """The steps from a start to an end.

    A date, a month or a quarter is covered whole. Where stamps mark the ends of hours, 14:00 to
    18:00 is the four hours between them. Elsewhere a time names the period that it falls in.

    Args:
        dataset: It gives the time grid.
        start, end: As the person wrote them, if at all.
        time_zone: The series' clock, for a time without an offset.

    Returns:
        The first step and the last, or None for one that was not given.
    """
    first, last = (
        None if text is None else _step(dataset, text, option, time_zone, option == "--end")
        for text, option in ((start, "--start"), (end, "--end"))
    )
    if first is None or last is None or first <= last:
        return first, last
    if start == end and dataset.is_demand:
        return last, last  # The hour that ends then.
    raise InputError(f"No period of the data lies between --start {start} and --end {end}.")


def _step(dataset: Dataset, text: str, option: str, time_zone: str | None, is_end: bool) -> int:
    frequency, given = dataset.partitions.frequency, pl.Series(option, [text])
    try:
        moment = conform(given.to_frame(), {option: TIME}).to_series()
    except InputError:
        moment = None
    if moment is None or not moment.dtype.is_temporal() or not 1900 < moment.dt.year()[0] < 2200:
        raise InputError(f"{option} must be like 2023-07-11 or '2023-07-11 14:00', not {text!r}.")
    is_day, zone = moment.dtype == pl.Date, time_zone or frequency.time_zone
    if is_day:
        moment = (last_days(given, moment) + DAY if is_end else moment).cast(pl.Datetime("us"))
    if not getattr(moment.dtype, "time_zone", None):
        # A time that the clocks repeat is taken to include the most.
        moment = localize(moment, zone, "latest" if is_end and not is_day else "earliest")
    elif not zone:
        raise InputError(f"This data's times have no zone, so leave the offset out of {option}.")

    def step(moment: pl.Series) -> int:
        return int(pl.select(frequency.steps(pl.lit(moment))).item())

    at, before = step(moment), step(moment.dt.offset_by("-1us"))
    if dataset.is_demand:
        return before + 1 if is_end else at + 1
    day = (moment.dt.convert_time_zone(zone) if zone else moment).dt.date()[0]
    if is_end:
        last, day = (before, day - DAY) if is_day else (at, day)
        # A quarter that is stamped at its end has begun before its stamp's month.
        return last + int(frequency.days > 1 and frequency.spans([last + 1])[0][0] <= day)
    # A day on which the data has no period, such as a Sunday, opens the next one.
    return at + int(frequency.spans([at])[1][0] < day)


def localize(times: pl.Series, zone: str | None, which: Literal["earliest", "latest"]) -> pl.Series:
    """Put naive `times` in a `zone`. `which` settles a repeated hour; a skipped one moves on."""
    exact, later = (
        own.dt.replace_time_zone(zone, ambiguous=which, non_existent="null")
        for own in (times, times.dt.offset_by("1h"))
    )
    return exact.fill_null(later)


def format_times(dataset: Dataset, stamps: pl.Series, time_zone: str | None = None) -> pl.Series:
    """A dataset's `stamps` as text for people, on the clock of `time_zone` or else its own."""
    frequency = dataset.partitions.frequency
    if zone := time_zone or frequency.time_zone:
        stamps = stamps.dt.convert_time_zone(zone)
    clock = " %H:%M" + " %Z" * bool(zone) if frequency.days < 1 else ""
    return stamps.dt.strftime(f"%Y-%m-%d{clock}")
