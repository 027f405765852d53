"""The sample paths of a published forecast, for the series that someone names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.datasets import open_dataset
from hts_pipeline.days import DayRange
from hts_pipeline.errors import InputError
from hts_pipeline.home import Home
from hts_pipeline.pipeline.adjustments.apply import adjusted_paths
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.issued_paths import find_issue, issued_paths
from hts_pipeline.pipeline.rows import stamps_of
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.sampling import Paths
from hts_pipeline.quantiles import quantiles_of
from hts_pipeline.summaries.latest import find_series, newest_origin_day
from hts_pipeline.warehouse.tables import PROVISIONAL

Node = Mapping[str, Any]
"""A row of `hierarchy_nodes`."""


@dataclass(frozen=True, eq=False)
class IssuedPaths:
    """One published forecast of a dataset, with its paths."""

    dataset: Dataset
    paths: Paths
    original: bool = False
    is_adjusted: bool = False

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        day: date | str | None = None,
        original: bool = False,
        adjusted: bool = True,
    ) -> Self:
        """The forecast of `dataset` from the partition that holds `day`, or else the newest.

        With `original`, it is the one first issued, if a reissue has replaced that. Otherwise it
        has its adjustments, unless `adjusted` is false.
        """
        if isinstance(day, str):
            try:
                day = date.fromisoformat(day)
            except ValueError:
                raise InputError(f"`day` must be like 2023-01-31, not {day!r}.") from None
        newest = newest_origin_day(dataset)
        if day and dataset.partitions.first_day <= day < date.max:
            day = dataset.partitions.shift(day, 0)
        paths = dataset.with_lower_level(issued_paths(dataset, day or newest, original))
        moved = adjusted_paths(dataset, paths) if adjusted and not original else paths
        return cls(dataset, moved, original, is_adjusted=moved is not paths)

    def nodes(self, names: str | Sequence[str] | None) -> list[Node]:
        """The series with these ids or `names`, or with None all that the forecast covers."""
        if names is None:
            rows = self.dataset.scan(self.dataset.tables.nodes).collect().to_dicts()
            return [row for row in rows if self.covers(row)]
        names = [names] if isinstance(names, str) else names
        found = (find_series(self.dataset, name) for name in names)
        nodes = {node["series_id"]: node for node in found}
        if not nodes:
            raise InputError("Name at least one series.")
        for code, node in nodes.items():
            if not self.covers(node):
                is_zone = node["level"] not in self.dataset.levels
                why = "see `zones` in `hts status`" if is_zone else "it was not a member then"
                raise InputError(f"{code} has no forecast from the end of {self.paths.day}: {why}.")
        return list(nodes.values())

    def covers(self, node: Node) -> bool:
        """Whether the forecast has that `node`."""
        return node["series_id"] in self.paths.hierarchy.ids

    def values(self, node: Node) -> Floats:
        """The (horizon, paths) of one `node`."""
        return self.paths.values[self.paths.hierarchy.ids.index(node["series_id"])]

    def stamps(self, steps: np.ndarray) -> pl.Series:
        """The time column for `steps` that count from the origin. The first forecast is of 0."""
        days = DayRange(self.paths.day, self.paths.day)
        return stamps_of(Run(self.dataset, days), self.dataset.partitions.origin(days.last) + steps)

    def labelled(self, rows: pl.DataFrame) -> pl.DataFrame:
        """`rows` with the forecast's origin, and its labels, such as `provisional`."""
        tables, days = self.dataset.tables, DayRange(self.paths.day, self.paths.day)
        table, issue = find_issue(self.dataset, days.last, self.original)
        published = self.dataset.scan(table, days).sort("issued_at").collect()
        # Zones are issued after the levels above, and not always by the same run.
        published = published.filter(pl.col("issued_at") >= issue.issued_at)
        labels = published.unique("series_id", keep="first").select("series_id", tables.names.label)
        return rows.join(labels, on="series_id", how="left", maintain_order="left").select(
            pl.lit(published["origin"][:1]).first(),
            pl.all(),
            pl.lit(self.is_adjusted).alias("is_adjusted"),
            pl.lit(published[PROVISIONAL.name][:1]).first(),
        )

    def table(self, nodes: Sequence[Node]) -> pl.DataFrame:
        """One row for each of the `nodes`, each path and each time."""
        tables, (horizon, count) = self.dataset.tables, self.paths.values.shape[1:]
        names = dict.fromkeys(("series_id", *tables.keys), pl.String)
        series = pl.DataFrame([{name: node[name] for name in names} for node in nodes], names)
        # A user's own key may have this name.
        number = "path_number" if "path" in map(str.lower, names) else "path"
        rows = series.join(
            pl.DataFrame({number: np.arange(1, count + 1).repeat(horizon)}).insert_column(
                0, self.stamps(np.tile(np.arange(horizon), count))
            ),
            how="cross",
            maintain_order="left_right",
        )
        values = np.concatenate([self.values(node).T.ravel() for node in nodes])
        return self.labelled(rows.with_columns(pl.Series(tables.names.value, values)))

    def amended(self, nodes: Sequence[Node]) -> list[str]:
        """The ids of those `nodes` whose quantiles a last check rounded, widened or centred."""
        ids = self.paths.hierarchy.ids
        rows = [ids.index(node["series_id"]) for node in nodes]
        own = np.stack(list(quantiles_of(self.paths.values[rows]).values()))
        published = np.stack(list(self.paths.quantiles.values()))[:, rows]
        tolerance = 1e-5 * abs(published).max(axis=(0, 2))[:, None]
        differs = (abs(own - published) > tolerance).any(axis=(0, 2))
        return [ids[row] for row in np.compress(differs, rows)]


def paths(
    series: str | Sequence[str] | None = None,
    *,
    day: date | str | None = None,
    original: bool = False,
    adjusted: bool = True,
    home: Path | str | None = None,
) -> pl.DataFrame:
    """The coherent sample paths that gave a published forecast its quantiles.

    Args:
        series: One or more ids or names, as for `hts show`. By default, all.
        day: The partition at whose end the forecast starts. By default, the newest.
        original: Take the forecast that was first issued, if a reissue has replaced it.
        adjusted: Include any adjustments. An `original` never has them.
        home: The home's folder. By default `$HTS_HOME`, or `~/.hts`.

    Returns:
        One row per series, path and time. Paths with one number add up across series.

    Raises:
        HtsError: There is no such forecast, or its paths cannot be drawn again as they were.

    Examples:
        >>> rows = hts.paths(["ERCOT", "PJM"], home="grid")
        >>> rows.columns[:5]
        ['origin', 'series_id', 'hour_ending', 'path', 'demand_mw']
    """
    issued = IssuedPaths.of(open_dataset(Home.at(home).existing()), day, original, adjusted)
    return issued.table(issued.nodes(series))
