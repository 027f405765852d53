"""What `forecast` returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from hts_pipeline.autoforecast.outlook import Outlook
from hts_pipeline.autoforecast.track_record import TrackRecord
from hts_pipeline.hierarchy.tables import Frame, like


@dataclass(frozen=True)
class Forecast:
    """What `forecast` returns.

    Its frames are of the kind that `forecast` was given. Properties are made when first read.

    Attributes:
        model: The name of the chosen model.
        method: That of the chosen reconciliation method.

    Examples:
        >>> history = pl.DataFrame({"ds": range(24), "y": [10, 20, 30] * 8})
        >>> result = hts.forecast(history, 2, season=3, models="seasonal_naive")
        >>> result.model, result.accuracy["wape"].to_list()
        ('seasonal_naive', [0.0])
    """

    forecasts: Frame
    """The keys, null where summed over; `grain` if asked for; the time; `forecast`; quantiles."""
    comparison: Frame = field(repr=False)
    """Each model and method, best first, with its RMSSE overall and by level, and `chosen`."""
    model: str
    method: str
    notes: tuple[str, ...]
    """What was assumed, filled in or given up on."""
    _replaced: pl.DataFrame = field(repr=False)
    _outlook: Outlook = field(repr=False)
    _record: TrackRecord = field(repr=False)
    _key_types: pl.Schema = field(repr=False)

    @cached_property
    def replaced(self) -> Frame:
        """The keys, the time, `reported`, `value` and `reason`, wherever the history changed."""
        return like(
            self.forecasts, self._replaced.cast({pl.Categorical: pl.String}).cast(self._key_types)
        )

    @cached_property
    def paths(self) -> Frame:
        """The keys, the time, `path` and `value`. Every path adds up in every period."""
        return like(self.forecasts, pl.concat(self.paths_in_parts()))

    def paths_in_parts(self) -> Iterator[pl.DataFrame]:
        """`paths` as Polars frames of about a million rows each, for when all would not fit."""
        return (rows.cast(self._key_types) for rows in self._outlook.path_rows())

    @cached_property
    def backtest(self) -> Frame:
        """The keys, the time, `origin`, `lead`, `actual`, `forecast` and the quantiles."""
        return like(self.forecasts, self._record.table().cast(self._key_types))

    @cached_property
    def accuracy(self) -> Frame:
        """The backtest's `wape`, `bias` and `coverage_50`, `_80` and `_94`, for each `level`."""
        return like(self.forecasts, self._record.accuracy())
