"""History that people have marked as bad, which cleaning takes for missing."""

from collections.abc import Callable
from datetime import date

import numpy as np
import polars as pl

from hts_pipeline.pipeline.adjustments import adjustments_of, entered
from hts_pipeline.pipeline.run import Run
from hts_pipeline.warehouse.adjustment_tables import BAD

REASON = "marked_bad"


class Marks:
    """The marks that stand."""

    def __init__(self, run: Run) -> None:
        standing = entered(run.dataset).filter(pl.col("revoked_at").is_null())
        self._run, self._marks = run, adjustments_of(run.dataset, standing, BAD)

    def read_by(self, day: date) -> list[int]:
        """The ids of those on which a partition's cleaning depends."""
        stop, steps = self._run.partitions.origin(day), self._run.partitions.steps
        start = stop - (self._run.dataset.lookbacks.cleaning + 1) * steps
        return [one.id for one in self._marks if one.start < stop and start < one.stop]

    def clean(
        self, raw: pl.DataFrame, clean: Callable[[pl.DataFrame], pl.DataFrame]
    ) -> pl.DataFrame:
        """What `clean` makes of `raw` rows if the marked values are blank. They are kept."""
        dataset, names = self._run.dataset, self._run.tables.names
        if not self._marks:
            return clean(raw)
        step, key = dataset.partitions.frequency.steps(pl.col(names.time)), dataset.tables.raw.key
        is_marked = pl.any_horizontal(
            pl.col("series_id").is_in(self._within(one.series_id))
            & step.is_between(one.start, one.stop, "left")
            for one in self._marks
        )
        rows = clean(raw.with_columns(pl.when(~is_marked).then(names.reported)))
        marked = raw.filter(is_marked).select(*key, _marked=names.reported)
        was_reported = pl.col("_marked").is_not_null()
        return (
            rows.join(marked, on=key, how="left", maintain_order="left")
            .with_columns(
                pl.coalesce(names.reported, "_marked"),
                is_imputed=pl.col("is_imputed") | was_reported,
                reason=pl.when(was_reported).then(pl.lit(REASON)).otherwise("reason"),
            )
            .drop("_marked")
        )

    def _within(self, series_id: str) -> list[str]:
        """The series, and the leaves under it."""
        hierarchy = self._run.hierarchy
        if series_id not in hierarchy.ids:
            return [series_id]
        leaves = hierarchy.summing[hierarchy.rows([series_id])].indices
        return np.array(hierarchy.leaves, object)[leaves].tolist()
