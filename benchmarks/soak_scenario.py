"""What the soak's EIA and NOAA do on each day, and what the operator should hear of it."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from pathlib import Path

import numpy as np
import polars as pl

from hts_pipeline.days import DAY, HOUR, DayRange, end_of
from hts_pipeline.settings import Settings
from hts_pipeline.sources.complete_days import day_of_row
from hts_pipeline.sources.eia_balance import HalfYear, read_balance

_REVISED = ("PJM", "MISO", "ERCO", "CISO", "SOCO", "BANC")
_FIRST_REPORT_ERROR = 1.03


@dataclass(frozen=True)
class Incident:
    """It starts when the replay's `day` falls due. `alerts` are phrases that must be posted."""

    day: int
    kind: str
    hours: int
    alerts: tuple[str, ...] = ()


LOOK_FAILED, STALE = "Looking for new days failed", "is stale"
NO_WEATHER = "NOAA has no run"
INCIDENTS = (
    Incident(0, "NOAA throttled", 24),
    Incident(1, "late", 3),
    Incident(1, "NOAA late", 24),
    Incident(2, "down", 10, (LOOK_FAILED, STALE)),
    Incident(3, "flaky", 1),
    Incident(3, "NOAA down", 24, (NO_WEATHER,)),
    Incident(4, "throttled", 2, (LOOK_FAILED,)),
    Incident(6, "NOAA throttled", 24),
    Incident(9, "late", 30, (STALE,)),
    Incident(15, "daemon down", 72),
    Incident(22, "down", 4, (LOOK_FAILED,)),
    Incident(22, "webhook down", 2),
    Incident(24, "NOAA late", 48),
    Incident(26, "flaky", 1),
    Incident(29, "late", 12, (STALE,)),
    Incident(32, "NOAA down", 96, (NO_WEATHER,)),
    Incident(37, "down", 52, (LOOK_FAILED, STALE)),
    Incident(42, "NOAA throttled", 24),
    Incident(45, "throttled", 6, (LOOK_FAILED,)),
    Incident(50, "late", 7),
    Incident(52, "NOAA garbled", 48, (NO_WEATHER,)),
    Incident(55, "flaky", 1),
)


def due_time(day: date) -> datetime:
    return datetime.combine(day + DAY, time.fromisoformat(Settings().issue_time), UTC)


class Scenario:
    """Each day, one authority's first report is 3% high or absent, and is corrected later."""

    def __init__(self, archive: Path, days: DayRange, history_days: int) -> None:
        self.days = days
        self.incidents = [incident for incident in INCIDENTS if incident.day < len(days)]
        halves = sorted({HalfYear.of(day) for day in days.with_lookback(history_days)})
        files = (read_balance(archive / f"{half.file_name}.gz", half) for half in halves)
        self.truth = pl.concat(files).filter(pl.col("hour_ending") <= end_of(days.last))
        random = np.random.default_rng(0)
        self.revisions = pl.DataFrame(
            {
                "day": day,
                "series_id": str(random.choice(_REVISED)),
                "factor": None if random.random() < 0.1 else _FIRST_REPORT_ERROR,
                "corrected_with": min(day + int(random.integers(1, 31)) * DAY, days.last),
            }
            for day in days
        )

    def span(self, incident: Incident) -> tuple[datetime, datetime]:
        start = due_time(self.days.first + incident.day * DAY)
        return start, start + incident.hours * HOUR

    def troubles(self, now: datetime) -> set[str]:
        return {i.kind for i in self.incidents if self.span(i)[0] <= now < self.span(i)[1]}

    def newest(self, now: datetime) -> date:
        """The newest day in EIA's files. While it throttles, they are late as well."""
        for incident in self.incidents:
            start, end = self.span(incident)
            if incident.kind in ("late", "throttled") and start <= now < end:
                now = start - HOUR
        return max(day for day in self.days if due_time(day) <= now)

    def published(self, newest: date) -> pl.DataFrame:
        """The rows that EIA has once it has published that day."""
        wrong = self.revisions.filter(pl.col("corrected_with") > newest)
        factor = pl.when(pl.col("corrected_with").is_null()).then(1).otherwise("factor")
        return (
            self.truth.with_columns(day=day_of_row())
            .filter(pl.col("day") <= newest)
            .join(wrong, on=["day", "series_id"], how="left")
            .with_columns((pl.col("reported_mw") * factor).round())
            .select(self.truth.columns)
        )
