"""A forecast and its sample paths, and the tables that are read off them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.evaluation.result_checks import checked_quantiles
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.quantiles import QUANTILES

_PATH_ROWS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Outlook:
    """`point` is (series, periods), and `paths` (series, periods, paths). `panel` is their past."""

    panel: Panel
    times: pl.Series
    point: Floats
    paths: Floats
    round_counts: bool = True

    def table(
        self, notify: Callable[[str], None], levels: Mapping[str, float] = QUANTILES
    ) -> pl.DataFrame:
        """The keys, the time, `forecast` and the quantiles at `levels`, by series and period."""
        hierarchy = self.panel.hierarchy
        quantiles, moved = checked_quantiles(
            self.panel, self.point, self.paths, levels, round_counts=self.round_counts
        )
        if moved.size:
            notify(
                f"The quantiles of {hierarchy.name(moved)} missed the forecast, and are centred "
                "on it."
            )
        columns = {"forecast": self.point, **quantiles}
        return self._labels().with_columns(
            pl.Series(name, x.ravel()) for name, x in columns.items()
        )

    def over(self, periods: int) -> "Outlook":
        """The sum of the first so many `periods` as one period, stamped as the first of them."""
        point, paths = (x[:, :periods].sum(axis=1, keepdims=True) for x in (self.point, self.paths))
        return replace(self, times=self.times[:1], point=point, paths=paths)

    def path_rows(self) -> Iterator[pl.DataFrame]:
        """The keys, the time, `path` and `value`, in parts of about a million rows."""
        labels, count = self._labels(), self.paths.shape[2]
        values, size = self.paths.reshape(-1, count), max(_PATH_ROWS_AT_ONCE // count, 1)
        for start in range(0, len(values), size):
            part = values[start : start + size]
            rows, paths = np.indices(part.shape, np.uint32).reshape(2, -1)
            ours = pl.Series("path", paths + 1, pl.Int32), pl.Series("value", part.ravel())
            yield beside(labels[start + rows], ours)

    def _labels(self) -> pl.DataFrame:
        nodes, steps = np.indices(self.point.shape).reshape(2, -1)
        return labels_of(self.panel.hierarchy, nodes, self.times.gather(steps))


def labels_of(hierarchy: Hierarchy, nodes: Ints, times: pl.Series) -> pl.DataFrame:
    """The keys of `nodes`, if the hierarchy has any, beside `times`."""
    return pl.DataFrame([*(() if hierarchy.keys is None else hierarchy.keys[nodes]), times])


def beside(labels: pl.DataFrame, ours: Iterable[pl.Series]) -> pl.DataFrame:
    """The user's `labels` keep their names, and any of `ours` that has the same gains a `_`."""
    return labels.hstack([c.alias(f"{c.name}_") if c.name in labels else c for c in ours])
