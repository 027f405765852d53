"""How well the intervals of items without a history hold, on real data.

    python -m benchmarks.new_items --data ../shared/own-data

First a tenth of each set's bottom series lose their history, and are forecast from their siblings.
Then the items that really were launched in `m5_foods` are, in each half-year from 2012 to 2015.
"""

from datetime import date
from pathlib import Path

import polars as pl
import typer

from benchmarks.own_data import SETS
from hts_pipeline import forecast
from hts_pipeline.hierarchy.keys import parse_levels
from hts_pipeline.quantiles import INTERVALS

_SCORED_DAYS = 28


def outcomes(past: pl.DataFrame, new: pl.DataFrame, levels: str, horizon: int) -> pl.DataFrame:
    """The rows of the `new` series beside their forecasts. A quick model forecasts the others."""
    keys = parse_levels(levels)[-1]
    data = pl.concat([past, new.with_columns(y=None)], how="vertical_relaxed")
    quick = {"models": "theta", "methods": "bottom_up", "jobs": 1}
    result = forecast(data, horizon, time="date", levels=levels, **quick)
    return new.drop_nulls("y").join(result.forecasts, on=[*keys, "date"])


def hidden(rows: pl.DataFrame, levels: str, horizon: int) -> pl.DataFrame:
    """A tenth of the series, over the last horizon."""
    keys, first = parse_levels(levels)[-1], rows["date"].unique().sort()[-horizon]
    series = rows.select(keys).unique().sort(keys)
    chosen = series.sample(series.height // 10, seed=0)
    past = rows.filter(pl.col("date") < first).join(chosen, on=keys, how="anti")
    return outcomes(
        past, rows.filter(pl.col("date") >= first).join(chosen, on=keys), levels, horizon
    )


def launched(rows: pl.DataFrame, origin: date) -> pl.DataFrame:
    """The first four weeks of the items whose first sale was in the half-year from `origin`."""
    launch = pl.col("date").filter(pl.col("y") > 0).min().over("item")
    rows = rows.with_columns(wait=(launch - origin).dt.total_days(), age=pl.col("date") - launch)
    is_early = pl.col("age").dt.total_days().is_between(0, _SCORED_DAYS - 1)
    new = rows.filter(pl.col("wait").is_between(0, 180), is_early)
    past = rows.filter(
        pl.col("wait") < 0,
        pl.col("date").is_between(date(origin.year - 1, origin.month, 1), origin, "left"),
    )
    return outcomes(past, new, "item", 180 + _SCORED_DAYS)


def show(name: str, rows: pl.DataFrame, keys: tuple[str, ...]) -> None:
    y = pl.col("y")
    shares = (
        rows.select(y.is_between(*map(pl.col, edges)).mean()).item() for edges in INTERVALS.values()
    )
    inside = ", ".join(
        f"{share:.0%} in {width}%" for width, share in zip(INTERVALS, shares, strict=True)
    )
    ratio = rows["forecast"].sum() / rows["y"].sum()
    print(f"{name:18} {rows.n_unique(keys):3} series: {inside}; forecast {ratio:.2f} of actual")


def main(data: Path = Path("../shared/own-data")) -> None:
    for name in ("traffic", "tourismlarge", "wiki2", "walmart", "orange_juice", "carparts"):
        rows, (levels, horizon, *_) = pl.read_parquet(data / f"{name}.parquet"), SETS[name]
        show(name, hidden(rows, levels, horizon), parse_levels(levels)[-1])
    rows = pl.read_parquet(data / "m5_foods.parquet")
    origins = (date(year, month, 1) for year in range(2012, 2016) for month in (1, 7))
    show("m5_foods launches", pl.concat(launched(rows, origin) for origin in origins), ("item",))


if __name__ == "__main__":
    typer.run(main)
