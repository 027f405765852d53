"""Zones' sample paths. Their stored rows and their authority's paths are all that they need."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
from scipy import sparse

from hts_pipeline.arrays import Floats
from hts_pipeline.datasets.eia.zones.record import FORECASTS
from hts_pipeline.days import DayRange
from hts_pipeline.forecasting.shares import Split
from hts_pipeline.grid.zones import IS_REMAINDER, PARENT, ZONE
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.sampling import Paths
from hts_pipeline.quantiles import QUANTILES, quantiles_of
from hts_pipeline.warehouse.tables import RECIPE

# As a share of the authority's load. Another processor may round differently.
_TOLERANCE = 1e-5


def seed_of(authority: str) -> int:
    """The seed of the noise in an `authority`'s zones."""
    return zlib.crc32(authority.encode())


def as_stored(split: Split) -> Split:
    """The `split` at the precision of the table, so that the table gives the same paths."""
    response, spread = (x.astype(np.float32).astype(float) for x in (split.response, split.spread))
    return replace(split, response=response, spread=spread, mixing=split.mixing.round(3))


def mixing_rows(split: Split) -> list[str]:
    """For each part of the `split`, the text that its first row keeps."""
    return [json.dumps(row, separators=(",", ":")) for row in split.mixing.tolist()]


def with_zones(dataset: Dataset, paths: Paths) -> Paths:
    """The three levels' `paths`, with the zones that the `dataset` has for them as a fourth."""
    above = paths.hierarchy
    found = {
        int(row): match
        for (parent,), rows in _rows(dataset, paths.day).group_by("parent_id", maintain_order=True)
        if parent in above.ids
        for row in above.rows([str(parent)])
        if (match := next(_matching(rows, paths.values[row]), None))
    }
    if not found:
        return paths
    ids, forecasts, values, quantiles = zip(*found.values(), strict=True)
    # An authority with zones is a total now, and totals come first.
    whole = [row for row in range(above.n_uppers, above.n_nodes) if row not in found]
    order = np.array([*range(above.n_uppers), *found, *whole])
    under = np.array([*whole, *np.repeat(list(found), list(map(len, ids)))]) - above.n_uppers
    zones = [name for some in ids for name in some]
    levels = {name: np.flatnonzero(np.isin(order, rows)) for name, rows in above.levels.items()}
    summing = sparse.csr_array(above.summing)[order[: above.n_uppers + len(found)]][:, under]
    return replace(
        paths,
        hierarchy=Hierarchy(
            (*(above.ids[row] for row in order), *zones),
            summing.sorted_indices(),
            levels | {ZONE: above.n_nodes + np.arange(len(zones))},
        ),
        forecast=np.concatenate([paths.forecast[order], *forecasts]),
        values=np.concatenate([paths.values[order], *values]),
        quantiles={
            name: np.concatenate([own[order], *(some[name] for some in quantiles)])
            for name, own in paths.quantiles.items()
        },
    )


def _rows(dataset: Dataset, day: date) -> pl.DataFrame:
    """With the issues that were replaced, since the authority's paths may be of one of those."""
    tables = FORECASTS, FORECASTS.superseded
    rows = pl.concat(dataset.store.scan(table, DayRange(day, day)) for table in tables)
    rows = rows.unique(FORECASTS.superseded.key).with_columns(parent_id=PARENT)
    return rows.sort("parent_id", IS_REMAINDER, "series_id", "hour_ending").collect()


def _matching(
    rows: pl.DataFrame, above: Floats
) -> Iterator[tuple[list[str], Floats, Floats, dict[str, Floats]]]:
    """The ids, forecast, paths and quantiles of each issue of one authority's zones that split
    these paths, newest first."""
    for issued_at in rows["issued_at"].unique().sort(descending=True):
        issue = rows.filter(issued_at=issued_at)
        ids = issue["series_id"].unique(maintain_order=True).to_list()
        if issue.height != len(ids) * len(above):
            continue
        forecast, response, spread, *stored = (
            issue[name].cast(float).to_numpy().reshape(len(ids), -1)
            for name in ("forecast_mw", "response", "spread", *(f"{q}_mw" for q in QUANTILES))
        )
        mixing = np.array([json.loads(row) for row in issue[RECIPE.name].drop_nulls()])
        seed = seed_of(issue["parent_id"][0])
        values = Split(forecast, response, spread, mixing).paths(above, seed)
        drawn = list(quantiles_of(values).values())
        if np.allclose(drawn, stored, rtol=0, atol=_TOLERANCE * above.max()):
            yield ids, forecast, values, dict(zip(QUANTILES, stored, strict=True))
