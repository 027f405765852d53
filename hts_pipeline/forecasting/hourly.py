"""What the models of hourly demand share: they see a panel as whole days of one tree."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, date, timedelta
from typing import NamedTuple, Protocol
from zoneinfo import ZoneInfo

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.days import DAY, HOUR, DayRange, start_of
from hts_pipeline.forecasting.model import Forecaster, Forecasts, Refit, Windows
from hts_pipeline.forecasting.panel import Frequency, Panel

MIN_HISTORY_DAYS = 14
_HOURS_TO_SCALE_BY = 168


class Series(NamedTuple):
    id: str
    parent: str | None
    time_zone: str


@dataclass(frozen=True)
class Days:
    """Whole days of hourly values, with parents before their children.

    Attributes:
        values, trust: (series, days, 24). Models are given positive values throughout.
        covariates: name -> (series, days, 24 + horizon), as known at the end of each day: that
            day's 24 hours, then the leads. NaN where unknown.
        guidance: As in `Panel`.
        offset: From midnight UTC to the start of each day's first hour.
    """

    series: tuple[Series, ...]
    first_day: date
    values: Floats
    trust: Floats
    covariates: Mapping[str, Floats] = field(default_factory=dict)
    guidance: Floats | None = None
    offset: timedelta = timedelta()

    @classmethod
    def of(cls, panel: Panel, horizon: int) -> "Days":
        """The days that end with the panel's last hour, whatever its time of day."""
        panel = panel.window(panel.stop, (panel.stop - panel.start) // 24 * 24, horizon)
        ids, shape = panel.hierarchy.ids, (len(panel.values), -1, 24)
        zones = panel.time_zones or [panel.frequency.time_zone or "UTC"] * len(ids)
        parents = [ids[row] if row >= 0 else None for row in np.asarray(panel.hierarchy.parents)]
        covariates = dict(panel.vintages)
        for name, known in panel.covariates.items():
            unknown = panel.values.shape[1] + horizon - known.shape[1]
            known = np.pad(known, ((0, 0), (0, unknown)), constant_values=np.nan)
            covariates[name] = sliding_window_view(known, 24 + horizon, axis=1)[:, ::24]
        first_day, offset = _first_day(panel.frequency, panel.start, zones[0])
        return cls(
            tuple(map(Series, ids, parents, zones)),
            first_day,
            panel.values.reshape(shape),
            panel.trust.reshape(shape),
            covariates,
            panel.guidance,
            offset=offset,
        )

    @property
    def days(self) -> DayRange:
        return DayRange(self.first_day, self.first_day + (self.values.shape[1] - 1) * DAY)

    @property
    def parents(self) -> Ints:
        """Each series' parent as a row number; -1 for the top."""
        rows = {series.id: row for row, series in enumerate(self.series)}
        return np.array([rows.get(series.parent or "", -1) for series in self.series])

    def window(self, last_day: date, length: int) -> "Days":
        """Up to `length` days that end with `last_day`, without copying."""
        stop = (last_day - self.first_day).days + 1
        days = slice(max(stop - length, 0), stop)
        return Days(
            self.series,
            self.first_day + days.start * DAY,
            self.values[:, days],
            self.trust[:, days],
            {name: values[:, days] for name, values in self.covariates.items()},
            None if self.guidance is None else self.guidance[:, days],
            offset=self.offset,
        )

    def filled(self) -> "Days":
        """Drop absent days at the start, repeat the day before over later ones, and give each
        newcomer its parent's profile, scaled. Filled hours have no trust."""
        whole = ~np.isnan(self.values[0]).any(axis=1)
        days = self.window(self.days.last, len(whole) - int(whole.argmax()))
        absent = np.isnan(days.values)
        if not absent.any():
            return days
        values, parents = days.values.copy(), days.parents
        for day in np.flatnonzero(absent[0].any(axis=1)):
            values[:, day] = np.where(absent[:, day], values[:, day - 1], values[:, day])
        for row in np.flatnonzero(np.isnan(values).any(axis=(1, 2))):
            parent = values[parents[row]]
            share = _first_share(values[row], parent) or 1 / np.sum(parents == parents[row])
            values[row] = np.where(np.isnan(values[row]), share * parent, values[row])
        return replace(days, values=values, trust=np.where(absent, 0.0, days.trust))


class FittedToDays(Protocol):
    def forecast(self, recent: Days, horizon: int) -> Floats:
        """(series, horizon) values for the hours after the last day."""
        ...


class HourlyModel:
    """A `Model` that counts in days. It reads at most `training_days` to fit, and `context_days`
    to forecast."""

    training_days: int
    context_days: int

    def fit_days(self, history: Days, horizon: int) -> FittedToDays:
        raise NotImplementedError

    def refit_day(self, day: date) -> date:
        """The last training day of the fit that serves `day`, once history is long."""
        return last_month_end(day)

    def windows(self, frequency: Frequency) -> Windows:
        return Windows(24 * self.training_days, 24 * self.context_days)

    def refits(self, frequency: Frequency, origin: int) -> Iterator[Refit]:
        """The model's own date, or a fresher one while history is short and each week adds much."""
        day = _day_before(frequency, origin)
        usual, sunday = self.refit_day(day), day - (day.isoweekday() % 7) * DAY
        for fitted_on, days in (usual, 365), (last_month_end(day), 28), (sunday, MIN_HISTORY_DAYS):
            if fitted_on >= usual:
                yield Refit(origin - 24 * (day - fitted_on).days, 24 * days)

    def fit(self, history: Panel, horizon: int) -> Forecaster:
        fitted = self.fit_days(Days.of(history, horizon).filled(), horizon)
        return _HourlyForecaster(fitted, 24 * self.context_days)


@dataclass(frozen=True)
class _HourlyForecaster(Forecaster):
    fitted: FittedToDays
    context: int

    def backtest(self, panel: Panel, origins: Ints, horizon: int) -> Forecasts:
        recents = (Days.of(panel.window(at, self.context, horizon), horizon) for at in origins)
        each = [self.fitted.forecast(recent.filled(), horizon) for recent in recents]
        return Forecasts(np.stack(each, axis=1))


@dataclass(frozen=True)
class PreviousDay(HourlyModel):
    """The baseline: every future day repeats the last known one."""

    training_days: int = MIN_HISTORY_DAYS
    context_days: int = MIN_HISTORY_DAYS

    def fit_days(self, history: Days, horizon: int) -> "PreviousDay":
        return self

    def forecast(self, recent: Days, horizon: int) -> Floats:
        return recent.values[:, -1, np.arange(horizon) % 24]


def last_month_end(day: date) -> date:
    """The newest month's end on or before a day."""
    return (day + DAY).replace(day=1) - DAY


def _day_before(frequency: Frequency, origin: int) -> date:
    """The date that holds most of the 24 hours before an origin."""
    return (frequency.first + (origin - 12) * DAY / 24).date()


def _first_day(frequency: Frequency, start: int, time_zone: str) -> tuple[date, timedelta]:
    """The local date that holds most of the 24 hours from a step, and `Days.offset`.

    The clock is kept as it was at the frequency's start, so that every window agrees on the dates.
    """
    first = frequency.first if frequency.first.tzinfo else frequency.first.replace(tzinfo=UTC)
    day = (first.astimezone(ZoneInfo(time_zone)) + (start + 12) * HOUR).date()
    return day, first.astimezone(UTC) + (start - 1) * HOUR - start_of(day)


def _first_share(child: Floats, parent: Floats) -> float | None:
    first = np.flatnonzero(~np.isnan(child))[:_HOURS_TO_SCALE_BY]
    return float(child.ravel()[first].sum() / parent.ravel()[first].sum()) if first.size else None
