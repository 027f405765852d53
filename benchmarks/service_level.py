"""How often `hts forecast --lead-time --service-level` holds enough stock, on real sales.

    python -m benchmarks.service_level --data ../shared/own-data

Each of the last lead times is forecast from the rows before it. The service level is met where an
item's sales over the lead time are at most its `order_up_to`.
"""

from pathlib import Path

import polars as pl
import typer

from benchmarks.own_data import SETS
from hts_pipeline import forecast
from hts_pipeline.hierarchy.keys import parse_levels


def outcomes(rows: pl.DataFrame, name: str, ahead: pl.Series, level: float) -> pl.DataFrame:
    """Each bottom series' `forecast` and `order_up_to` beside `y`, its sales at the times ahead."""
    chosen, date = SETS[name], pl.col("date")
    keys = parse_levels(chosen.levels)[-1]
    known = rows.filter(date <= ahead[-1]).with_columns(pl.when(date < ahead[0]).then("y"))
    known = known.filter(pl.col("y").is_not_null().any().over(keys))
    described = {"time": "date", "levels": chosen.levels, "covariates": chosen.covariates}
    result = forecast(known, lead_time=len(ahead), service_level=level, jobs=1, **described)
    sold = rows.filter(date.is_in(ahead.implode())).group_by(keys)
    sold = sold.agg(pl.sum("y"), known=pl.count("y")).filter(known=len(ahead))
    return result.forecasts.join(sold, on=keys)


def main(
    data: Path = Path("../shared/own-data"),
    name: str = "m5_foods",
    lead_time: int = 14,
    level: float = 0.95,
    windows: int = 4,
    skip_windows: int = 0,
) -> None:
    """`--skip-windows 4` scores the lead times before, on which to make choices."""
    rows = pl.read_parquet(data / f"{name}.parquet")
    dates, found = rows["date"].unique().sort(), {}
    for back in range(skip_windows + windows, skip_windows, -1):
        ahead = dates[len(dates) - back * lead_time :][:lead_time]
        found[f"From {ahead[0]}"] = outcomes(rows, name, ahead, level)
    for label, table in (found | {"All": pl.concat(found.values())}).items():
        met = (table["y"] <= table["order_up_to"]).mean()
        stock = table["order_up_to"].sum() / table["y"].sum()
        print(
            f"{label:16} met {met:.1%} of {table.height:,}, with stock of {stock:.2f} times sales"
        )


if __name__ == "__main__":
    typer.run(main)
