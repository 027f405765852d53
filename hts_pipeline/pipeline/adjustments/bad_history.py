"""History that people have marked as bad, which cleaning takes for missing."""

from collections.abc import Callable
from datetime import date

import numpy as np
import polars as pl

from hts_pipeline.cleaning.history import IS_MARKED
from hts_pipeline.days import DayRange
from hts_pipeline.pipeline.adjustments.effects import adjustment_rows, adjustments_of
from hts_pipeline.pipeline.rows import stamps_of
from hts_pipeline.pipeline.run import Run
from hts_pipeline.warehouse.adjustment_tables import BAD

REASON = "marked_bad"


class BadHistoryMarks:
    """The ranges marked with `hts adjust --bad` that have not been revoked."""

    def __init__(self, run: Run) -> None:
        standing = adjustment_rows(run.dataset).filter(pl.col("revoked_at").is_null())
        self._run, self._marks = run, adjustments_of(run.dataset, standing, BAD)

    def read_by(self, day: date) -> list[int]:
        """The ids of the marks inside the window that a partition's cleaning reads."""
        stop, steps = self._run.partitions.origin(day), self._run.partitions.steps
        start = stop - (self._run.dataset.lookbacks.cleaning + 1) * steps
        return [one.id for one in self._marks if one.start < stop and start < one.stop]

    def any_since(self, day: date) -> bool:
        """Whether any mark covers a time after that partition."""
        return any(one.stop > self._run.partitions.origin(day) for one in self._marks)

    def clean(
        self, raw: pl.DataFrame, days: DayRange, clean: Callable[..., pl.DataFrame]
    ) -> pl.DataFrame:
        """Clean some partitions as if their marked values were blank.

        Args:
            raw: Their raw rows, with the lookback.
            days: The partitions.
            clean: As `Dataset.clean`. The rows that it gets may have the column `IS_MARKED`.

        Returns:
            Its rows, with each marked value beside its stand-in.
        """
        if not self._marks:
            return clean(raw, days=days)
        dataset, names = self._run.dataset, self._run.tables.names
        step, key = dataset.partitions.frequency.steps(pl.col(names.time)), dataset.tables.raw.key
        is_marked = pl.any_horizontal(
            pl.col("series_id").is_in(self._leaves_under(one.series_id))
            & step.is_between(one.start, one.stop, "left")
            for one in self._marks
        )
        if not dataset.is_demand:  # A period without a row may otherwise count as zero.
            absent = self._cells(days).join(raw, on=key, how="anti")
            raw = pl.concat([raw, absent], how="diagonal")
        blanked = raw.with_columns(
            pl.when(~is_marked).then(names.reported), is_marked.alias(IS_MARKED)
        )
        reports = raw.filter(is_marked).select(*key, _reported=names.reported)
        return (
            clean(blanked, days=days)
            .join(reports, on=key, how="left", maintain_order="left")
            .with_columns(
                pl.coalesce(names.reported, "_reported"),
                is_imputed=pl.col("is_imputed") | is_marked,
                reason=pl.when(is_marked).then(pl.lit(REASON)).otherwise("reason"),
            )
            .drop("_reported")
        )

    def _cells(self, days: DayRange) -> pl.DataFrame:
        """The series, keys and time of every marked value that these partitions read."""
        run, names = self._run, ["series_id", *self._run.tables.keys]
        first = run.partitions.origin(
            run.partitions.shift(days.first, -run.dataset.lookbacks.cleaning - 1)
        )
        nodes = run.store.scan(run.tables.nodes).select(names).collect()
        cells = [run.tables.raw.schema.to_frame().select(*names, run.tables.names.time)]
        for one in self._marks:
            steps = np.arange(
                max(one.start, first, 0), min(one.stop, run.partitions.origin(days.last))
            )
            if steps.size:
                leaves = nodes.filter(pl.col("series_id").is_in(self._leaves_under(one.series_id)))
                cells.append(leaves.join(stamps_of(run, steps).to_frame(), how="cross"))
        return pl.concat(cells).unique(maintain_order=True)

    def _leaves_under(self, series_id: str) -> list[str]:
        """The ids of the leaves under a series. A leaf, or a zone, gives its own."""
        hierarchy = self._run.hierarchy
        if series_id not in hierarchy.ids:
            return [series_id]
        leaves = hierarchy.summing[hierarchy.rows([series_id])].indices
        return np.array(hierarchy.leaves, object)[leaves].tolist()
