"""The zones' scores over a backfilled range, and how well every level adds up.

python benchmarks/zones.py --home HOME --year 2023
"""

from pathlib import Path

import polars as pl
import typer

from hts_pipeline.datasets import open_dataset
from hts_pipeline.home import Home
from hts_pipeline.warehouse.query import query

_SCORES = """
    select
        series_id, split_part(series_id, '.', 1) as authority,
        lead_day, quarter(day) as quarter, series_id like '%.other' as is_remainder,
        hours, mae * hours as error, naive_mae * hours as naive_error,
        coverage_50, coverage_80, coverage_94
    from forecast_metrics
    where level = 'zone' and year(day) = {year}
"""
_BY_ZONE = """
    select
        {keys}, series_id, sum(error) / sum(naive_error) as relative_mae,
        100 * weighted_avg(columns('coverage'), hours)
    from scores where {where} group by all
"""
_OVER_ZONES = f"""
    select
        {{keys}}, count(*) as zones, median(relative_mae) as median_relative_mae,
        avg(relative_mae) as mean_relative_mae, avg(columns('coverage'))
    from ({_BY_ZONE}) group by all order by all
"""
_GAPS = """
    with parts as (
        select level, parent_id as series_id, {keys}, sum({value}) as total
        from {table} join (select series_id, parent_id, level from hierarchy_nodes) using ({on})
        where year(hour_ending) = {year} group by all
    )
    select '{table}' as rows_of, parts.level, max(abs(total / {value} - 1))::text as largest_gap
    from parts join {table} using (series_id, {keys}) group by all order by all
"""


def main(home: Path = typer.Option(), year: int = 2023) -> None:
    pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=3, tbl_hide_column_data_types=True)
    pl.Config.set_tbl_formatting("MARKDOWN").set_tbl_hide_dataframe_shape().set_tbl_width_chars(160)
    dataset = open_dataset(Home.at(home))

    def show(title: str, sql: str) -> None:
        print(title, query(dataset.store, dataset.tables.all, sql), sep="\n")

    scores, first = (
        f"with scores as ({_SCORES.format(year=year)})",
        "not is_remainder and lead_day = 1",
    )
    print(f"{year}, zone_delay_days = {dataset.settings.zone_delay_days}")
    for title, keys, where in (
        ("By lead day", "is_remainder, lead_day", "true"),
        ("Lead day 1 by authority", "authority", first),
        ("Lead day 1 by quarter", "quarter", first),
    ):
        show(title, scores + _OVER_ZONES.format(keys=keys, where=where))
    worst = _BY_ZONE.format(keys="lead_day", where=first)
    show("Worst zones", f"{scores} {worst} order by relative_mae desc limit 5")
    for table, value, keys, on in (
        ("hierarchy_demand", "demand_mw", "hour_ending", "series_id, level"),
        ("published_forecasts", "forecast_mw", "origin, hour_ending", "series_id"),
    ):
        show("Sums", _GAPS.format(table=table, value=value, keys=keys, on=on, year=year))


if __name__ == "__main__":
    typer.run(main)
