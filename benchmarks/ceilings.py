"""How far each published q97 is above its series' highest sound hour so far.

python benchmarks/ceilings.py --home HOME
"""

from pathlib import Path

import polars as pl
import typer

from hts_pipeline.datasets import open_dataset
from hts_pipeline.home import Home
from hts_pipeline.warehouse.query import query

# A total's hour is sound if under a tenth of it was filled in, as it is for the scores.
# Zones, whose ids have a point, have no ceiling of their own.
RATIOS = """
with records as (
    select series_id, hour_ending,
        max(demand_mw) filter (imputed_share < 0.1)
            over (partition by series_id order by hour_ending) as record_mw
    from hierarchy_demand
), forecasts as (
    select series_id, origin, max(q97_mw) as q97_mw, any_value(provisional) as provisional
    from published_forecasts where series_id not like '%.%' group by all
)
select forecasts.*, record_mw, q97_mw / record_mw as ratio
from forecasts left join records
    on forecasts.series_id = records.series_id and origin = hour_ending
"""


def main(home: Path = typer.Option()) -> None:
    dataset = open_dataset(Home.at(home))
    rows = query(dataset.store, dataset.tables.all, RATIOS)
    above = pl.col("ratio").fill_null(float("inf")) > 1.5
    print(f"{rows.filter(above).height} of {rows.height:,} forecasts of a series are above 1.5.")
    print(
        "The highest of each series:",
        rows.sort("ratio").unique("series_id", keep="last").top_k(8, by="ratio"),
    )
    print("Provisional:", rows.select("origin", "provisional").drop_nulls().unique().sort("origin"))


if __name__ == "__main__":
    typer.run(main)
