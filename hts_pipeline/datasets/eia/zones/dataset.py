"""The zones as a dataset of their own, so that the engine's readers and writers serve them."""

from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from hts_pipeline.datasets.eia.dataset import EiaDataset
from hts_pipeline.datasets.eia.tables import ZONE_TABLES
from hts_pipeline.grid.zones import IS_REMAINDER
from hts_pipeline.pipeline.run import Run

if TYPE_CHECKING:
    from hts_pipeline.hierarchy import Hierarchy

LATE_DAYS = 35
"""EIA allows zones 30 days. One that has been silent for longer than this has gone."""


class ZoneDataset(EiaDataset):
    """The series of `zone_nodes`, each authority's together and its remainder last."""

    tables = ZONE_TABLES

    def nodes(self, run: Run | None = None) -> pl.DataFrame:
        nodes = self.store.scan(self.tables.nodes)
        return nodes.sort("parent_id", IS_REMAINDER, "series_id").collect()

    def hierarchy(self) -> "Hierarchy":
        from hts_pipeline.hierarchy import Hierarchy

        return Hierarchy.flat(self.nodes()["series_id"])


def zone_run(run: Run, horizon: int | None = None) -> Run:
    """The same `run` over the zones' tables, for forecasts of a `horizon` if not the settings'."""
    settings = run.settings.model_copy(update={"horizon": horizon or run.settings.horizon})
    dataset = ZoneDataset(run.dataset.home, settings)
    dataset.store = run.store
    return replace(run, dataset=dataset)
