"""A dataset's own words, and how its times are written."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from math import ceil

import polars as pl
from numpy.typing import ArrayLike

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.forecasting.frequency import Frequency
from hts_pipeline.report.content import Times
from hts_pipeline.report.tables import counted

# Beyond this many, a chart over time pools its points.
_MOST_POINTS, _MOST_WEEKS = 92, 530

PROVISIONAL = (
    "Provisional",
    "The newest data looked wrong, so this forecast will be replaced if the source corrects it.",
)


@dataclass(frozen=True)
class Wording:
    unit: str
    step: str = "period"
    quantity: str = "what was observed"
    bottom: str = "Series"
    """What a series at the bottom is."""
    titles: Sequence[str] = ()
    """Each series' full name, if its id is a code."""
    foresight: tuple[str, str] = (
        "Perfect-foresight covariates",
        "Scores and intervals take the covariates as known in advance. If they are themselves "
        "forecasts, as weather is, the accuracy shown is an upper bound.",
    )
    """The label of what was made with hindsight, and its meaning."""
    lag: int | None = None
    """The steps back to what a forecast is compared with, if not the seasons that cover it."""


def axis_times(frequency: Frequency, steps: ArrayLike, clock: str = "") -> Times:
    times = frequency.stamps(steps)
    if times.dtype.is_integer():
        return times.to_list()
    if times.dtype == pl.Date or (frequency.days >= 1 and (times.dt.time() == time()).all()):
        return times.dt.strftime("%Y-%m-%d").to_list()
    local = times.dt.convert_time_zone(clock) if clock else times
    texts = local.dt.strftime("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(":00")
    return (texts + local.dt.strftime(" %Z") if frequency.time_zone else texts).to_list()


def earlier_steps(frequency: Frequency, steps: Ints, lag: int, clock: str) -> Floats:
    """For each of `steps`, the one `lag` before it by the wall `clock`, which may have changed in
    between. It is NaN for a time that the clock skipped."""
    days, rest = divmod(lag, frequency.per_day)
    if not clock or rest or frequency.per_day == 1 or frequency.open_slots:
        return (steps - lag).astype(float)
    local = frequency.stamps(steps).dt.convert_time_zone(clock).dt.replace_time_zone(None)
    before = local.dt.offset_by(f"-{days}d").dt.replace_time_zone(
        clock, ambiguous="earliest", non_existent="null"
    )
    return pl.select(frequency.steps(pl.lit(before)).cast(float)).to_series().to_numpy()


def named_by(frequency: Frequency) -> str:
    """What names the frequency's periods: "day", "month", "quarter" or "year"."""
    if frequency.unit != "month":
        return "day"
    # A fiscal quarter or year goes by its month, since its number is a matter of convention.
    first_month = frequency.first.month - (frequency.step if frequency.month_end else 1)
    is_calendar = first_month % frequency.step == 0
    return {3: "quarter", 12: "year"}.get(frequency.step, "month") if is_calendar else "month"


def axis_days(frequency: Frequency, steps: Sequence[int]) -> Times:
    """The days or longer periods that start at these steps."""
    times = axis_times(frequency, [step + frequency.per_day // 2 for step in steps])
    return [str(noon)[:10] for noon in times] if frequency.per_day > 1 else times


def step_text(frequency: Frequency, step: int) -> str:
    return time_text(frequency, frequency.stamps([step])[0])


def time_text(frequency: Frequency, moment: date | int) -> str:
    if isinstance(moment, int):
        return f"period {moment}"
    if frequency.unit == "month":
        parts = {"month": f"{moment:%B} ", "quarter": f"Q{(moment.month + 2) // 3} ", "year": ""}
        return f"{parts[named_by(frequency)]}{moment.year}"
    if isinstance(moment, datetime) and frequency.days < 1:
        clock = moment.time().isoformat().removesuffix(":00")
        return f"{moment.day} {moment:%B %Y}, {clock} {moment:%Z}".strip()
    return f"{moment.day} {moment:%B %Y}"


def span_text(frequency: Frequency, first: date, last: date) -> str:
    return " to ".join(time_text(frequency, day) for day in sorted({first, last}))


def length_text(frequency: Frequency, steps: int, step: str) -> str:
    days, rest = divmod(steps, frequency.per_day)
    return counted(steps, step) if rest or frequency.per_day == 1 else counted(days, "day")


def pooling(frequency: Frequency, steps: int, step: str) -> tuple[int, str]:
    """How many days or longer periods make one point of a chart over time, and its name."""
    count, noun = ceil(steps / frequency.per_day), "day" if frequency.per_day > 1 else step
    if count <= _MOST_POINTS:
        return 1, noun
    is_daily = frequency.days == 1 or frequency.per_day > 1
    if is_daily and not frequency.open_slots and count <= 7 * _MOST_WEEKS:
        return 7, "week"
    pooled = ceil(count / _MOST_POINTS)
    return pooled, f"{pooled:,} {noun}s"
