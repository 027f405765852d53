"""A home's plan of launches and ends. Each run reads it again, as it does the source."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from hts_pipeline.autoforecast.life_cycles.matching import Catalogue, leaf_keys, life_cycles
from hts_pipeline.autoforecast.life_cycles.reading import Entry, read_plan
from hts_pipeline.forecasting.life_cycle import LifeCycle
from hts_pipeline.forecasting.panel import Panel

if TYPE_CHECKING:
    from hts_pipeline.datasets.own.dataset import OwnDataset


@dataclass(frozen=True)
class LifeCyclePlan:
    """The planned launches and ends of series, which are named by their `keys`."""

    keys: tuple[str, ...]
    entries: list[Entry]
    horizon: int

    @classmethod
    def of(cls, dataset: "OwnDataset", announced: list[Entry]) -> "LifeCyclePlan":
        """The rows of the `dataset`'s file, after those `announced` by its source."""
        described, partitions, entries = dataset.described, dataset.partitions, list(announced)
        horizon = dataset.settings.horizon
        if described.life_cycles:
            stop = partitions.origin(partitions.newest_ended(datetime.now(UTC))) + horizon
            options = ("time_format", "time_zone", "decimal", "encoding")
            entries += read_plan(
                dataset.home.folder / described.life_cycles,
                described.keys,
                partitions.frequency,
                stop,
                offsets="dates",
                **{name: described.reading.get(name) for name in options},
            )
        return cls(described.keys, entries, horizon)

    def newcomers(self, known: pl.DataFrame) -> pl.DataFrame:
        """The keys of the series that it may add to those with the `known` keys."""
        return Catalogue(self.keys, known.rows()).newcomers(self.entries)

    def check(self, known: pl.DataFrame) -> None:
        """Refuse rows that are neither about the series with the `known` keys, nor new."""
        Catalogue(self.keys, known.rows() or [()]).check(self.entries)

    def as_seen_from(self, origin: int) -> list[Entry]:
        """The entries, with every date beyond the horizon of an `origin` made the same."""
        stop = origin + self.horizon
        return [
            entry._replace(
                launch=entry.launch and min(entry.launch, stop),
                end=entry.end and min(entry.end, stop - 1),
            )
            for entry in self.entries
        ]

    def life_cycles(self, past: Panel) -> tuple[LifeCycle, ...]:
        """Those that bear on the forecast from the end of `past`, which has every series."""
        running = ~np.isnan(past.values[past.hierarchy.n_uppers :, -1])
        stop, listed = past.stop + self.horizon, set(leaf_keys(past.hierarchy))

        def bears(cycle: LifeCycle) -> bool:
            launch, end = cycle.launch or 0, stop if cycle.end is None else cycle.end
            if cycle.is_new:
                return launch < stop and cycle.keys in listed
            return launch > past.stop or end < stop - 1

        return tuple(filter(bears, life_cycles(self.as_seen_from(past.stop), past, running)))
