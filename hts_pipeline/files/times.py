"""Times as people write them. Each distinct spelling is parsed once."""

import re
from dataclasses import dataclass
from typing import Literal
from zoneinfo import available_timezones

import polars as pl

from hts_pipeline.errors import InputError
from hts_pipeline.files.cells import Cells
from hts_pipeline.files.periods import FORMATS, Refuse, coded_days, without_fiscal_years

_STAMP = (
    r"^(?<day>.+?)(?:(?:T|,? +)(?<hour>\d{1,2})"
    r"(?::(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))?) ?(?<half>[AP]M)?"
    r" ?(?<zone>Z|UTC|GMT|(?<sign>[+-])(?<zone_hour>\d\d)(?::?(?<zone_minute>\d\d))?)?)?$"
)
_YEAR_LAST = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d\d)$"
_MONTH_AND_SHORT_YEAR = r"^([A-Z]{3})[A-Z]*\.?[-/ ]?'?(\d\d)$"
# Each spelling of a day or a period: its pattern, how to rewrite it, and the format of that.
_SPELLINGS = (
    (r"^(\d{4})[-/.年](\d{1,2})[-/.月](\d{1,2})日?$", "$1 $2 $3", "%Y %m %d"),
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)$", "$1 $2 $3", "%Y %m %d"),
    (r"^(\d{4})(?:[-/年]| ?M)(\d{1,2})月?$", "$1 $2 1", "%Y %m %d"),
    (r"^((?:19|20)\d\d)(\d\d)$", "$1 $2 1", "%Y %m %d"),
    (r"^(\d{1,2})[-/](\d{4})$", "$2 $1 1", "%Y %m %d"),
    (r"^(\d{4})[- ]?W(\d{1,2})$", "$1 $2 1", "%G %V %u"),
    (r"^(\d{1,2})\.?[- ]([A-Z]{3})[A-Z]*\.?,?[- ](\d{4})$", "$3 $2 $1", "%Y %b %d"),
    (r"^(\d{1,2})[- ]([A-Z]{3})[- ](\d\d)$", "$3 $2 $1", "%y %b %d"),
    (r"^([A-Z]{3})[A-Z]*\.? (\d{1,2}),? (\d{4})$", "$3 $1 $2", "%Y %b %d"),
    (r"^([A-Z]{3})[A-Z]*\.?[- ](\d{4})$", "$2 $1 1", "%Y %b %d"),
    (r"^(\d{4})[- ]([A-Z]{3})[A-Z]*$", "$1 $2 1", "%Y %b %d"),
    (_MONTH_AND_SHORT_YEAR, "$2 $1 1", "%y %b %d"),
)
_NOT_A_TIME = "is not a date or time. Write it like 2024-01-31 or 2024-01-31 13:00."

Offsets = Literal["utc", "dates", "local"]


@dataclass(frozen=True)
class Clock:
    """How a table's times are read."""

    layout: str | None = None
    """The strftime format to try first."""
    zone: str | None = None
    """The time zone to put instants in."""
    offsets: Offsets = "utc"
    """Without a zone, what becomes of times with offsets from UTC: they are put in `utc`; or
    taken for `dates` if all are local midnights; or that, and else refused, if `local` days matter.
    """

    def __post_init__(self) -> None:
        if self.zone is not None and self.zone not in available_timezones():
            raise InputError(f"Unknown time zone {self.zone!r}. Write it like Europe/Berlin.")


def parse_times(cells: Cells, name: str, clock: Clock) -> pl.Series:
    """Column `name` as Date, Datetime or Int64 periods."""
    times = _as_written(cells, name, clock)
    is_instant = getattr(times.dtype, "time_zone", None)
    return times.dt.convert_time_zone(clock.zone) if clock.zone and is_instant else times


def _as_written(cells: Cells, name: str, clock: Clock) -> pl.Series:
    column = cells.frame[name]
    if column.dtype == pl.Date:
        return column
    if isinstance(column.dtype, pl.Datetime):
        return column.dt.cast_time_unit("us")
    column = column.cast(pl.String)
    spellings = column.drop_nulls().unique(maintain_order=True)
    times = None
    if clock.layout is not None and clock.layout not in FORMATS:
        times = _in_format(spellings, clock.layout)
    # %Y also accepts a two-digit year, as a year of the first century.
    if times is None or times.has_nulls() or (times.dt.year() < 1000).any():
        times = _parse(cells, column, spellings, clock)
    if spellings.is_empty():
        return column.cast(times.dtype)
    return column.replace_strict(spellings, times, default=None, return_dtype=times.dtype)


def _in_format(spellings: pl.Series, layout: str) -> pl.Series:
    try:
        times = spellings.str.to_datetime(layout, time_unit="us", strict=False)
    except pl.exceptions.PolarsError:
        raise InputError(
            f"Cannot use the time format {layout!r}. Write it like %d/%m/%Y."
        ) from None
    return times if re.search("%-?[HIklTRXrcs+]", layout) else times.dt.date()


def _parse(cells: Cells, column: pl.Series, spellings: pl.Series, clock: Clock) -> pl.Series:
    offsets = "utc" if clock.zone else clock.offsets

    def refuse(bad: pl.Series, problem: str) -> None:
        if bad.any():
            cells.refuse(column.name, column == spellings.filter(bad)[0], problem)

    text = spellings.str.normalize("NFKC").str.strip_chars().str.to_uppercase()
    text = text.str.replace(r"^(-?\d+)\.0+$", "$1").str.replace(r"(\dT\d\d)(Z?)$", "$1:00$2")
    if clock.layout not in FORMATS or text.str.contains("FY").any():
        text = without_fiscal_years(text)
    text = text.str.replace(r"^(?:WEEK|WK|K?W) ?(\d\d?)[-/, ]+(\d{4})$", "${2}W${1}")
    weeks = text.str.replace(r"^(\d{4})[-/ ]?(?:WEEK|WK|K?W) ?(\d\d?)$", "${1}P${2}")
    codes, layout = (weeks, "%G%V") if (weeks != text).all() else (text, clock.layout)
    if (coded := coded_days(codes, column.name, layout, refuse)) is not None:
        return coded
    _refuse_days_without_years(text, refuse)
    parts = text.str.extract_groups(_STAMP).struct.unnest()
    days = _named_days(parts["day"])
    periods = text.cast(pl.Int64, strict=False)
    if days.has_nulls() and periods.null_count() < len(periods) / 2:
        refuse(periods.is_null(), "is not a whole number, as the other periods are.")
        return periods

    day_first, month_first = _year_last_days(parts["day"])
    if _reads_better(month_first, day_first):
        day_first = month_first
    elif not _reads_better(day_first, month_first):
        refuse(
            (day_first != month_first) & ~parts["day"].str.contains(".", literal=True),
            "may have the day or the month first. Write it like 2024-01-31, or give "
            "--time-format %d/%m/%Y or %m/%d/%Y.",
        )
    days = days.fill_null(day_first)
    refuse(days.is_null(), _NOT_A_TIME)
    if parts["hour"].is_null().all():
        return days

    since_midnight, offset = parts.select(_clock_time(), _offset())
    local = days.cast(pl.Datetime("us")) + since_midnight
    refuse(local.is_null(), _NOT_A_TIME)
    if parts["zone"].is_null().all():
        return local
    refuse(parts["zone"].is_null(), "has no UTC offset, while other times have one. Add it.")
    instants = local - offset
    # In UTC, a local midnight can fall on another day, or in another month.
    if offsets != "utc" and (instants != local).any() and (local == local.dt.truncate("1d")).all():
        return local.dt.date()
    if offsets == "local":
        refuse(instants != local, "has an offset, and local days need a zone. Give --time-zone.")
    return instants.dt.replace_time_zone("UTC")


def _refuse_days_without_years(text: pl.Series, refuse: Refuse) -> None:
    """Jan-24 is a month, unless the numbers run through a month as days do."""
    months, digits = (text.str.extract(_MONTH_AND_SHORT_YEAR, group) for group in (1, 2))
    if len(text) < 2 or months.has_nulls():
        return
    numbers = digits.cast(pl.Int64)
    stays = (months == months.shift()).sum() > len(text) / 2 and max(numbers) - min(numbers) >= 20
    if numbers.is_between(1, 31).all() and (stays or months.n_unique() == 1):
        refuse(
            months.is_not_null(),
            "may be a day without its year. Add the year, or give --time-format %b-%y.",
        )


def _named_days(text: pl.Series) -> pl.Series:
    """The first day of each period whose spelling can be read in one way only."""
    text = text.str.replace(r"^([1-4])Q", "Q$1")
    text = text.str.replace(r"^(Q[1-4])[-/ ]?'?([7-9]\d)$", "$1 19$2")
    text = text.str.replace(r"^(Q[1-4])[-/ ]?'?(\d\d)$", "$1 20$2")
    for half, month in ((1, 1), (2, 7)):
        pattern = rf"^(?:(\d{{4}})[-/ ]?H{half}|H{half}[-/ ]?(\d{{4}}))$"
        text = text.str.replace(pattern, f"${{1}}${{2}}-{month}")
    for quarter in range(1, 5):
        pattern = rf"^(?:(\d{{4}})[-/ ]?Q{quarter}|Q{quarter}[-/ ]?(\d{{4}}))$"
        text = text.str.replace(pattern, f"${{1}}${{2}}-{3 * quarter - 2}")
    days = pl.repeat(None, len(text), dtype=pl.Date, eager=True)
    for pattern, rewritten, layout in _SPELLINGS:
        if not days.has_nulls():
            break
        matching = text.str.extract(pattern, 0).str.replace(pattern, rewritten)
        days = days.fill_null(matching.str.to_date(layout, strict=False))
    return days


def _year_last_days(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Dates like 01/02/2024, read with the day first and with the month first."""
    matching = text.str.extract(_YEAR_LAST, 0).str.replace(_YEAR_LAST, "$1 $2 $3")

    def read(order: str) -> pl.Series:
        short = matching.str.to_date(f"{order} %y", strict=False)
        return short.fill_null(matching.str.to_date(f"{order} %Y", strict=False))

    return read("%d %m"), read("%m %d")


def _reads_better(days: pl.Series, other: pl.Series) -> bool:
    """Whether `days` has more valid dates than `other`, or runs month by month over a new year."""
    if days.null_count() != other.null_count():
        return days.null_count() < other.null_count()
    days = days.drop_nulls()
    months = set(days.dt.month())
    return (
        bool((days.dt.day() == 1).all())
        and (len(months) == 12 or months == {1, 4, 7, 10})
        and days.dt.year().n_unique() > 1
    )


def _clock_time() -> pl.Expr:
    """Time from the start of the written day; null for an impossible hour."""
    hour, half = _part("hour"), pl.col("half")
    hour = (
        pl.when(half.is_null() & (hour <= 24))
        .then(hour)
        .when(hour <= 12)
        .then(hour % 12 + 12 * (half == "PM"))
    )
    return _duration(3600 * hour + 60 * _part("minute") + _part("second")).alias("time")


def _offset() -> pl.Expr:
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    return _duration(sign * (3600 * _part("zone_hour") + 60 * _part("zone_minute"))).alias("offset")


def _part(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)


def _duration(seconds: pl.Expr) -> pl.Expr:
    return (1e6 * seconds).round().cast(pl.Int64).cast(pl.Duration("us"))
