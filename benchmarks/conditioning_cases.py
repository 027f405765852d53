"""bayesRecon's reference cases in the forms that `condition` takes. Tests use them too."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from hts_pipeline.arrays import Floats
from hts_pipeline.conditioning import Samples
from hts_pipeline.hierarchy import Hierarchy, from_factors

_ID = {"series": "unique_id"}


@dataclass(frozen=True)
class Case:
    distributions: Any
    hierarchy: Hierarchy
    covariance: pl.DataFrame | None = None
    residuals: pl.DataFrame | None = None


def read(data: Path, name: str) -> pl.DataFrame:
    table = pl.read_parquet(data / "reconciliation" / f"{name}.parquet")
    return table.rename(_ID, strict=False)


def reference(data: Path, name: str, prefix: str, hierarchy: Hierarchy) -> tuple[Floats, Floats]:
    """Reference means and variances as (nodes, slots)."""
    table = read(data, name).sort(pl.col("unique_id").cast(hierarchy.id_type), maintain_order=True)
    mean, variance = (table[f"{prefix}_{moment}"].to_numpy() for moment in ("mean", "var"))
    return mean.reshape(hierarchy.n_nodes, -1), variance.reshape(hierarchy.n_nodes, -1)


def infant(data: Path) -> Case:
    base = read(data, "infant_base").with_columns(distribution=pl.lit("normal"))
    residuals = _long(read(data, "infant_residuals"))
    return Case([base], _structure(read(data, "infant_agg")), residuals=residuals)


def extreme_events(data: Path) -> Case:
    table = read(data, "extreme_events").select(
        "unique_id", "size", ds="day", mean="mu", distribution=pl.lit("nbinom")
    )
    sectors = ["FIN", "ICT", "MFG", "ENG", "TRD"]
    return Case([table], _structure(pl.DataFrame({"upper": "ALL", "bottom": sectors})))


def m5(data: Path, stores: int = 1) -> Case:
    """Store CA_1. Further stores are copies of it, independent of one another."""

    def copies(table: pl.DataFrame, *ids: str) -> pl.DataFrame:
        suffixes = [f" #{store}" if store else "" for store in range(stores)]
        return pl.concat(table.with_columns(pl.col(ids) + suffix) for suffix in suffixes)

    totals = read(data, "m5_ca1_upper").select(
        "unique_id", mean="mu", sd="sigma", distribution=pl.lit("normal")
    )
    items = read(data, "m5_ca1_bottom_pmf").rename({"k": "value", "p": "probability"})
    one = read(data, "ref_m5_ca1_upper_cov")
    ids = copies(one.select("unique_id"), "unique_id")
    matrix = np.kron(np.eye(stores), one[one["unique_id"].to_list()].to_numpy())
    return Case(
        [copies(totals, "unique_id"), copies(items, "unique_id")],
        _structure(copies(read(data, "m5_ca1_agg"), "upper", "bottom")),
        ids.hstack(pl.DataFrame(matrix, schema=ids["unique_id"].to_list())),
        _long(read(data, "m5_ca1_upper_residuals")),
    )


def slow_item(samples: int = 20_000, days: int = 28) -> Case:
    """Simulated samples of an item that sells about 0.4 a day, over 1, 7, 14 and 28 days."""
    hierarchy = from_factors(days, [1, 7, 14, 28]).hierarchy
    random = np.random.default_rng(0)
    spans = hierarchy.sizes[:, None]
    mean, size = spans * np.where(spans == 1, 0.4, 0.33), spans * 0.8
    values = random.negative_binomial(size, size / (size + mean), (len(spans), samples))
    return Case(dict(zip(hierarchy.ids, map(Samples, values), strict=True)), hierarchy)


def _long(wide: pl.DataFrame) -> pl.DataFrame:
    time = wide.columns[0]
    return wide.unpivot(index=time, variable_name="unique_id").rename({time: "ds"})


def _structure(links: pl.DataFrame) -> Hierarchy:
    uppers, leaves = (column.unique(maintain_order=True) for column in links)
    places = [
        column.cast(pl.Enum(ids)).to_physical().to_numpy()
        for column, ids in zip(links, (uppers, leaves), strict=True)
    ]
    aggregation = sparse.csr_array((np.ones(links.height), places))
    return Hierarchy((*uppers, *leaves), aggregation, {})
