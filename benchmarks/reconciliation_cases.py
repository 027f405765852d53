"""Seeded, simulated hierarchies with actual and fitted values at every node."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import polars as pl

from hts_pipeline.hierarchy import Hierarchy, from_keys

FIRST_DAY = date(2000, 1, 1)
M5_LEVELS = "state/store*category/department/item"


def labels(**columns: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame(columns).select(
        pl.format(f"{name}{{}}", name).alias(name) for name in columns
    )


def days(count: int) -> pl.DataFrame:
    return pl.date_range(FIRST_DAY, FIRST_DAY + timedelta(count - 1), eager=True).to_frame("ds")


def m5_keys(stores: int) -> pl.DataFrame:
    """3,049 items in 7 departments and 3 categories. M5 sells them in 10 stores in 3 states."""
    department = np.tile(np.repeat(np.arange(7), [416, 149, 532, 515, 216, 398, 823]), stores)
    store = np.repeat(np.arange(stores), 3049)
    return labels(
        state=np.digitize(store, [4, 7]),
        store=store,
        category=np.digitize(department, [2, 4]),
        department=department,
        item=np.tile(np.arange(3049), stores),
    )


@dataclass(frozen=True)
class Problem:
    keys: pl.DataFrame
    levels: str
    past: int
    leads: int

    @classmethod
    def tree(cls, leaves: int, past: int, leads: int) -> "Problem":
        """Ten items to a group, and ten groups to a region."""
        item = np.arange(leaves)
        keys = labels(region=item // 100, group=item // 10, item=item)
        return cls(keys, "region/group/item", past, leads)

    @classmethod
    def grid(cls, past: int, leads: int) -> "Problem":
        """The shape of the US grid: 53 areas in 13 regions, of which six have only one."""
        region = np.concatenate([np.arange(13), 6 + np.arange(40) % 7])
        return cls(labels(region=region, area=np.arange(53)), "region/area", past, leads)

    @classmethod
    def tourism(cls, copies: int, past: int, leads: int) -> "Problem":
        """The shape of monthly tourism: 7 states, 27 zones and 76 regions, by 4 purposes."""
        copy, region, purpose = np.indices((copies, 76, 4)).reshape(3, -1)
        zone = np.concatenate([np.arange(27), np.arange(49) % 21])[region]
        keys = labels(state=7 * copy + zone % 7, zone=zone, region=region, purpose=purpose)
        return cls(keys, "state/zone/region*purpose", past, leads)

    @cached_property
    def hierarchy(self) -> Hierarchy:
        return from_keys(self.keys, self.levels)

    @property
    def edges(self) -> pl.DataFrame:
        """Of a tree."""
        ids, parents = pl.Series(self.hierarchy.ids), self.hierarchy.parents
        assert parents is not None
        return pl.DataFrame({"parent": ids.gather(parents[1:]), "child": ids[1:]})

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Actual and fitted values as (nodes, past and leads)."""
        random, hierarchy = np.random.default_rng(0), self.hierarchy
        times = self.past + self.leads
        sizes = random.lognormal(2, 1, (hierarchy.n_leaves, 1))
        actual = hierarchy.aggregate(sizes * random.gamma(20, 0.05, (hierarchy.n_leaves, times)))
        fitted = random.normal(1, 0.1, actual.shape)
        fitted += random.normal(0, 0.03, times)
        fitted *= actual
        return actual, fitted

    def tables(self, ids: pl.Series | None = None) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The history, with `y` and `model`, and the base forecasts of `model` after it."""
        actual, fitted = self.arrays()
        table = (
            pl.DataFrame({"unique_id": self.hierarchy.ids if ids is None else ids})
            .join(days(self.past + self.leads), how="cross", maintain_order="left_right")
            .with_columns(y=actual.ravel(), model=fitted.ravel())
        )
        is_past = pl.col("ds") < FIRST_DAY + timedelta(self.past)
        return table.filter(is_past), table.filter(~is_past).drop("y")
