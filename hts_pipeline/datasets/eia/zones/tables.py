"""The zones' tables. Each has the columns of the table above whose view shows its rows too."""

from dataclasses import replace

import polars as pl

from hts_pipeline.grid.zones import IS_REMAINDER, ZONE
from hts_pipeline.warehouse.table import Column, Table
from hts_pipeline.warehouse.tables import BOOKKEEPING, FLAG, NUMBER, STAMP, TEXT, Tables

_SERIES = Column("series_id", TEXT, "The authority's code and the zone's, such as ERCO.COAS.")
_LEVEL = Column("level", TEXT, "Always zone.", allowed=(ZONE,))
_REPORTED = Column("reported_mw", NUMBER, "As reported, untouched, in MW.")


def zone_tables(above: Tables) -> Tables:
    """The tables of the levels `above`, with the zones' in place of those that zones have."""
    assert above.daily
    history = _zone_table(above.history, "zone_demand", "Zones' screened and filled demand").plus(
        replace(_REPORTED, nullable=True),
        Column("reason", TEXT, "Why a zone's value is not as reported.", nullable=True),
    )
    published = _zone_table(
        above.published, "zone_forecasts", "Each published forecast by zone"
    ).plus(
        Column("data_through", STAMP, "The last hour of the zones' own data that it used."),
        Column("response", pl.Float32(), "Its share of the authority's error.", hidden=True),
        Column("spread", pl.Float32(), "The scale of its own error, in MW.", hidden=True),
    )
    return replace(
        above,
        raw=Table(
            "zone_raw",
            "The source's values for zones, with its revisions. One row per zone and reported "
            "hour. It is read last, so that it holds nothing up.",
            above.raw.key,
            (
                *(_SERIES, above.raw.column("hour_ending"), _REPORTED),
                Column("from_api", FLAG, "From EIA's API, because its files lacked the hour."),
                *BOOKKEEPING,
            ),
        ),
        clean=history,
        history=history,
        nodes=_zone_table(above.nodes, "zone_nodes", "Every zone and remainder, past and present"),
        published=published,
        daily=_zone_table(above.daily, "zone_daily", "Zones' peak and energy by local day"),
        metrics=_zone_table(above.metrics, "zone_metrics", "The scores of zones' forecasts"),
    )


def _zone_table(table: Table, name: str, holds: str) -> Table:
    """What zones leave over of their authority can be negative, unlike any other demand."""
    amounts = [c.name for c in table.columns if c.minimum == 0 and "_mw" in c.name]
    own = {"series_id": _SERIES, "level": _LEVEL} | {
        name: replace(table.column(name), minimum=None) for name in amounts
    }
    is_sound = IS_REMAINDER | pl.all_horizontal(True, *(pl.col(name) >= 0 for name in amounts))
    return Table(
        name,
        f"{holds}. `hts sql` shows these rows in `{table.name}` too.",
        table.key,
        tuple(own.get(column.name, column) for column in table.columns),
        (*table.rules, ("only a remainder is negative", is_sound)),
        part_of=table.name,
    )
