"""Makes and revokes adjustments. The caller holds the home's lock, within `write_lease`."""

from datetime import UTC, date, datetime
from math import ceil, isfinite
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.errors import InputError
from hts_pipeline.pipeline.adjustments.apply import PublishedForecast
from hts_pipeline.pipeline.adjustments.effects import (
    Adjustment,
    Effect,
    adjustment_rows,
    adjustments_of,
    horizon_of,
)
from hts_pipeline.pipeline.adjustments.time_spans import Span, format_times
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.freshness import Freshness
from hts_pipeline.pipeline.keys import content_keys, with_input_keys
from hts_pipeline.pipeline.rows import stamps_of
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.steps.adjust import adjust
from hts_pipeline.warehouse.adjustment_tables import BAD, CHANGES, OUTSIDE
from hts_pipeline.warehouse.table import INPUT_KEY, PARTITION_DAY

_LARGEST_AMOUNT = 1e100


class AdjustmentEditor:
    """Enters and revokes one person's adjustments, and updates the adjusted forecasts.

    Attributes:
        day: The partition of the newest forecast.
        is_replay: Whether that forecast is stale and wholly in the past. Which actuals count as
            known then follows from the home's data, and not from the wall clock.
    """

    def __init__(self, dataset: Dataset, day: date, person: str) -> None:
        self.day, self._person, self._run = day, person, Run(dataset, DayRange(day, day))
        self._dataset, self._now, partitions = dataset, datetime.now(UTC), dataset.partitions
        last = partitions.shift(day, ceil(horizon_of(dataset, day) / partitions.steps))
        self.is_replay = partitions.end(last) <= self._now and Freshness(dataset, day).is_stale
        self._rows = adjustment_rows(dataset)
        self._id = max(self._rows["id"], default=0) + 1

    def add_change(
        self,
        series_id: str,
        kind: str,
        amount: float,
        steps: Span,
        reason: str,
        fade: int | None = None,
    ) -> int:
        """Adjust the newest forecast and all later ones.

        Args:
            series_id: A member of the newest forecast.
            kind: One of `CHANGES`.
            amount: For each step.
            steps: The first and the last. None means the forecast's first, and an open end.
            reason: Kept as it is.
            fade: The partitions of history over which the model is taken to learn the change.

        Returns:
            The adjustment's id.

        Raises:
            InputError: It is past, or contradicts those that stand. Nothing is stored then.
        """
        untouched, origin = (
            PublishedForecast(self._run, self.day),
            self._run.partitions.origin(self.day),
        )
        if series_id not in untouched.hierarchy.ids:
            raise InputError(f"{series_id} is no member of the newest forecast, from {self.day}.")
        if steps[1] is not None and steps[1] < origin:
            first = format_times(self._dataset, stamps_of(self._run, np.array([origin])))[0]
            raise InputError(
                f"That is history: the forecast starts at {first}. To mark history, give --bad."
            )
        steps = origin if steps[0] is None else steps[0], steps[1]
        rows = self._rows_with(series_id, kind, steps, reason, amount=amount, fade=fade)
        standing = adjustments_of(self._dataset, rows, *CHANGES)
        if not isfinite(amount) or abs(amount) > _LARGEST_AMOUNT:
            raise InputError(
                f"--{kind} must be a number within ±{_LARGEST_AMOUNT:g}, not {amount}."
            )
        self._check(untouched, [one for one in standing if one.is_in(self.day)])
        return self._store(rows)

    def mark_bad_history(self, series_id: str, steps: Span, reason: str) -> int:
        """Mark the `steps` of a series' history, first to last, as bad. Returns the mark's id."""
        return self._store(self._rows_with(series_id, BAD, steps, reason))

    def add_outside_forecast(self, forecasts: pl.DataFrame, reason: str) -> int:
        """Keep an outside forecast.

        Args:
            forecasts: `series_id`, `step`, `forecast`, and `usable_from`: the first partition whose
                forecast may use the row, or null for the next that goes out.
            reason: Kept as it is.

        Returns:
            The file's id.
        """
        run, table, partitions = self._run, self._run.tables.outside, self._run.partitions
        coming = partitions.shift(self.day, 1)
        if not self.is_replay:  # Days that are made late, to catch up, do not get it.
            coming = max(coming, partitions.newest_ended(self._now))
        steps, series = forecasts["step"].to_numpy(), forecasts["series_id"].unique()
        rows = forecasts.with_columns(
            stamps_of(run, steps),
            pl.col("forecast").alias(run.tables.names.forecast),
            pl.col("usable_from").fill_null(coming),
            adjustment=pl.lit(self._id, pl.Int32),
        )
        names = table.schema.to_frame().drop(INPUT_KEY).columns
        rows = partitions.assign(rows, run.tables.names.time).select(names)
        rows = rows.filter(pl.col(PARTITION_DAY) > pl.col("usable_from"))
        if rows.is_empty():
            raise InputError(
                f"No forecast can use these rows: the next is from the end of {coming}, and they "
                "are not after it. For past forecasts, give a column issued_at."
            )
        # Rows under this id are from an attempt that was killed before it was listed.
        held = run.store.scan(table).select(names).collect()
        days = {*rows[PARTITION_DAY], *held.filter(adjustment=self._id)[PARTITION_DAY]}
        rows = held.filter(pl.col("adjustment") != self._id).vstack(rows)
        run.store.replace_days(table, with_input_keys(rows, content_keys(rows), days), days)
        run.store.tidy(table)
        only = series[0] if len(series) == 1 else None
        return self._store(self._rows_with(only, OUTSIDE, (steps.min(), steps.max()), reason))

    def revoke(self, number: int) -> int:
        """Withdraw the adjustment with that id from now on. Returns the id."""
        if (found := self._rows.filter(id=number)).is_empty():
            raise InputError(f"There is no adjustment #{number}. See `hts adjust --list`.")
        if (row := found.row(0, named=True))["revoked_at"]:
            raise InputError(f"#{number} was revoked on {row['revoked_at']:%Y-%m-%d} already.")
        revoked = found.with_columns(
            revoked_by=pl.lit(self._person),
            revoked_at=self._now,
            revoked_on_day=self.day,
            scored_until=self._known_until(),
        )
        self._store(self._rows.update(revoked, on="id"))
        return number

    def _check(self, untouched: PublishedForecast, standing: list[Adjustment]) -> None:
        """Raise if the last adjustment contradicts an earlier one, even beyond the horizon.

        It is enough to try the steps at which an overlapping adjustment starts or stops.
        """
        new, origin = standing[-1], self._run.partitions.origin(self.day)
        met = [
            Effect(
                one.id,
                one.series_id,
                one.kind,
                one.amount,
                max(one.start, new.start),
                min(one.stop, new.stop),
            )
            for one in standing
            if one.start < new.stop and new.start < one.stop
        ]
        edges = {step for one in met for step in (one.start, one.stop) if origin <= step < new.stop}
        untouched.apply(met, sorted(edges))

    def _rows_with(
        self, series_id: str | None, kind: str, steps: Span, reason: str, **more: Any
    ) -> pl.DataFrame:
        """The rows of `adjustments`, plus a new one."""
        first, last = (
            None if step is None else stamps_of(self._run, np.array([step])) for step in steps
        )
        row = pl.DataFrame(
            {"id": self._id, "series_id": series_id, "kind": kind, "reason": reason, **more}
        ).with_columns(
            first_time=first,
            last_time=last,
            made_by=pl.lit(self._person),
            made_at=self._now,
            made_on_day=self.day,
            known_until=self._known_until(),
            is_replay=self.is_replay,
        )
        return pl.concat([self._rows, row], how="diagonal_relaxed").cast(self._rows.schema)

    def _store(self, rows: pl.DataFrame) -> int:
        """Commit `adjustments`, then apply them. If that is cut short, the next run does it."""
        run = self._run
        run.store.replace_all(run.tables.adjustments, rows)
        adjust(run, set())
        for table in {commit.table.name: commit.table for commit in run.store.commits}.values():
            run.store.tidy(table)
        return self._id

    def _known_until(self) -> pl.Series:
        """The last time that the home has data for or, unless it is a replay, that has passed."""
        dataset, partitions = self._dataset, self._run.partitions
        held = max(dataset.store.newest_day(dataset.tables.raw) or self.day, self.day)
        passed = partitions.origin(partitions.newest_ended(self._now)) - 1
        if partitions.steps > 1:
            now = self._now.astimezone(ZoneInfo(partitions.time_zone))
            now = now if partitions.frequency.time_zone else now.replace(tzinfo=None)
            # Demand's stamps mark the end of an hour, and others the start of their period.
            passed = (
                pl.select(partitions.frequency.steps(pl.lit(now))).item() - 1 + dataset.is_demand
            )
        step = max(partitions.origin(held) - 1, -1 if self.is_replay else passed)
        return stamps_of(self._run, np.array([step]))
