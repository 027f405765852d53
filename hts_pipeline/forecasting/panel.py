"""The history that a model sees: hourly series of one tree, laid out by day."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.days import DAY, DayRange


@dataclass(frozen=True)
class Series:
    """What is known of a series besides its values."""

    id: str
    parent: str | None
    time_zone: str


@dataclass(frozen=True)
class Panel:
    """Whole UTC days of hourly values. Slicing by day can never leak a later hour.

    Attributes:
        values: (series, days, 24). Hour 0 ends at 01:00 UTC. NaN where a series did not exist;
            the panels given to models have those filled, and are positive throughout.
        trust: (series, days, 24). The share of each value that was measured rather than filled.
        covariates: name -> (series, days, 24 + horizon), as known at the end of each day: that
            day's 24 hours, then the leads. NaN where unknown.
    """

    series: tuple[Series, ...]
    first_day: date
    values: Floats
    trust: Floats
    covariates: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(series.id for series in self.series)

    @property
    def days(self) -> DayRange:
        return DayRange(self.first_day, self.first_day + (self.values.shape[1] - 1) * DAY)

    @property
    def parents(self) -> Ints:
        """Each series' parent as a row number; -1 where the panel does not hold it."""
        rows = {series.id: row for row, series in enumerate(self.series)}
        return np.array([rows.get(series.parent or "", -1) for series in self.series])

    def window(self, last_day: date, length: int) -> "Panel":
        """Up to `length` days that end with `last_day`, without copying."""
        stop = (last_day - self.first_day).days + 1
        start = max(stop - length, 0)
        return replace(
            self._sliced((slice(None), slice(start, stop))), first_day=self.first_day + start * DAY
        )

    def select(self, series: Sequence[Series]) -> "Panel":
        """These series, matched by id, under the parents given here."""
        rows = {series_id: row for row, series_id in enumerate(self.ids)}
        return replace(self._sliced(([rows[one.id] for one in series],)), series=tuple(series))

    def _sliced(self, index: tuple[slice | list[int], ...]) -> "Panel":
        return replace(
            self,
            values=self.values[index],
            trust=self.trust[index],
            covariates={name: values[index] for name, values in self.covariates.items()},
        )
