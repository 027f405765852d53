"""`zone_raw`, `zone_demand` and `zone_nodes`: what zones reported, cleaned and made to add up."""

import logging
from collections.abc import Collection, Set
from datetime import date
from functools import partial
from itertools import groupby
from typing import cast

import polars as pl

from hts_pipeline.cleaning.demand import SCREENING_DAYS
from hts_pipeline.console import say
from hts_pipeline.datasets.eia.dataset import EiaDataset
from hts_pipeline.datasets.eia.source import HomeSource
from hts_pipeline.datasets.eia.tables import TABLES, ZONE_TABLES
from hts_pipeline.datasets.eia.zones.dataset import LATE_DAYS
from hts_pipeline.days import DAY, HOUR, DayRange, start_of
from hts_pipeline.forecasting.shares import HISTORY_DAYS
from hts_pipeline.grid.regions import FIRST_DAY
from hts_pipeline.grid.zones import IS_REMAINDER, PARENT, REMAINDER, ZONE, known_zones
from hts_pipeline.pipeline.adjustments.bad_history import BadHistoryMarks
from hts_pipeline.pipeline.keys import DayKeys, changed_days, content_keys, digest, with_input_keys
from hts_pipeline.pipeline.run import Run
from hts_pipeline.sources.eia_balance import KEY, HalfYear
from hts_pipeline.warehouse.table import INPUT_KEY, PARTITION_DAY

logger = logging.getLogger(__name__)

RAW, HISTORY, NODES = ZONE_TABLES.raw, ZONE_TABLES.history, ZONE_TABLES.nodes
LOOKBACK_DAYS = HISTORY_DAYS + LATE_DAYS
# Zones report whole megawatts, so a small one can rightly stand still for hours.
_SMALL_MW, _ROUNDING_MW = 100, 3


def ingest(run: Run, requested: Set[date]) -> list[str]:
    """Read the recent days again, and older ones that are lacking. Returns what failed."""
    held, recent = run.store.keys(RAW), run.days.with_lookback(LATE_DAYS)
    needed = DayRange(_screened_with(_cleaned_days(run).first).first, run.days.last)
    faults = read_days(run, (set(needed) - held.keys()) | set(recent if requested else ()), recent)
    if not faults and not run.store.keys(RAW, recent):
        say(f"The source has no zones for {recent}. They are in EIA's SUBREGION files.")
    return faults


def read_days(run: Run, days: Collection[date], recent: DayRange | None = None) -> list[str]:
    """Store the source's values for those `days`, asking its API only for the `recent` ones.

    A revision can change a value, but a source that lacks one does not delete it. Returns a line
    for each file or service that failed.
    """
    rows, faults = cast(HomeSource, run.dataset.source).zones(days, recent)
    for fault in faults:
        logger.warning("Going on without some of the zones' data. %s", fault)
    if rows.height:
        rows = run.partitions.assign(rows, "hour_ending")
        stored = run.store.scan(RAW, DayRange.spanning(rows[PARTITION_DAY].unique()))
        same_days = stored.drop(INPUT_KEY).collect().join(rows, on=PARTITION_DAY, how="semi")
        rows = rows.vstack(same_days.join(rows, on=KEY, how="anti"))
        keys = content_keys(rows)
        for batch in run.partitions.batches(changed_days(keys, run.store.keys(RAW)), months=12):
            run.store.replace_days(RAW, with_input_keys(rows, keys, batch), batch)
    return faults


def clean(run: Run, requested: Set[date]) -> None:
    """Besides the days that the run needs, every held day that a revision has outdated."""
    store = run.store
    if not (raw := store.keys(RAW)):
        return
    held, totals, marks = store.keys(HISTORY), store.keys(TABLES.history), BadHistoryMarks(run)
    inputs = DayKeys(raw), DayKeys(store.keys(TABLES.raw))
    keys = {
        day: digest(
            totals[day], *(one.within(_screened_with(day)) for one in inputs), *marks.read_by(day)
        )
        for day in {*_cleaned_days(run), *held, *requested} & raw.keys() & totals.keys()
    }
    due = changed_days(keys, held)
    run.progress.expect(len(due))
    for _, some in groupby(due, HalfYear.of):
        days = DayRange.spanning(batch := list(some))
        rows = _with_remainders(run, _screened(run, days), days)
        store.replace_days(HISTORY, with_input_keys(rows, keys, batch), batch)
        run.progress.advance(len(batch))
    _list_nodes(run)


def _cleaned_days(run: Run) -> DayRange:
    return run.published_days.with_lookback(LOOKBACK_DAYS)


def _screened_with(day: date) -> DayRange:
    """The days that a day's cleaning reads. They start on a date of the calendar, so that it does
    not matter when a run began, and are far fewer than an authority's, which would take too long.
    """
    return DayRange(HalfYear.of(day).first_day - SCREENING_DAYS * DAY, day)


def _screened(run: Run, days: DayRange) -> pl.DataFrame:
    """The zones' cleaned rows. Authorities are included, to fill gaps in all of their zones."""
    read = DayRange(_screened_with(days.first).first, days.last)
    zones = run.store.scan(RAW, read).collect()
    donors = known_zones().select(PARENT).unique()
    raw = run.store.scan(TABLES.raw, read).collect().join(donors, on="series_id", how="semi")
    raw = pl.concat([zones, raw], how="diagonal")
    members = (
        raw.select(pl.col("series_id").unique())
        .join(known_zones(), on="series_id", how="left")
        .with_columns(region=PARENT, valid_from=start_of(FIRST_DAY))
    )
    screen = partial(cast(EiaDataset, run.dataset).screen, members=members)
    rows = run.partitions.assign(BadHistoryMarks(run).clean(raw, days, screen), KEY[1])
    last_heard = (
        zones.filter(pl.col("reported_mw") > 0)
        .select("series_id", PARTITION_DAY)
        .unique()
        .with_columns(pl.date_ranges(PARTITION_DAY, pl.col(PARTITION_DAY) + LATE_DAYS * DAY))
        .explode(PARTITION_DAY)
    )
    reported = pl.col("reported_mw")
    is_rounded = (
        pl.col("reason").is_in(["flat", "copied"])
        & (reported < _SMALL_MW)
        & ((reported - pl.col("demand_mw")).abs() <= _ROUNDING_MW)
    )
    return rows.join(
        last_heard, on=["series_id", PARTITION_DAY], how="semi", maintain_order="left"
    ).with_columns(
        demand_mw=pl.when(is_rounded).then(reported).otherwise("demand_mw"),
        reason=pl.when(~is_rounded).then("reason"),
    )


def _with_remainders(run: Run, zones: pl.DataFrame, days: DayRange) -> pl.DataFrame:
    """Add each authority's total less its zones, with the highest imputed share among those."""
    hour = ["parent_id", "hour_ending"]
    totals = (
        run.store.scan(TABLES.history, days)
        .filter(level="authority")
        .select("hour_ending", parent_id="series_id", total="demand_mw", doubt="imputed_share")
        .collect()
    )
    zones = zones.with_columns(
        parent_id=PARENT, imputed_share=pl.col("reason").is_not_null().cast(pl.Float64)
    ).join(totals, on=hour, maintain_order="left")
    # Whole kilowatts, whose sum is the same in any order.
    zones = zones.with_columns(kw=(pl.col("demand_mw") * 1000).round().cast(pl.Int64))
    remainders = zones.group_by(*hour, PARTITION_DAY).agg(
        demand_mw=pl.first("total") - pl.sum("kw") / 1000,
        imputed_share=pl.max_horizontal(pl.max("imputed_share"), pl.first("doubt")),
    )
    parts = (
        zones.with_columns(demand_mw=pl.col("kw") / 1000),
        remainders.with_columns(series_id=pl.col("parent_id") + REMAINDER),
    )
    return pl.concat(parts, how="diagonal").with_columns(level=pl.lit(ZONE)).sort(KEY)


def _list_nodes(run: Run) -> None:
    """Write `zone_nodes`. A zone whose history ends before the others' gets a `valid_to`."""
    last, hours = pl.col("last"), pl.col("hour_ending")
    authorities = run.nodes.select("time_zone", parent_id="series_id", authority="name")
    unlisted = pl.when(IS_REMAINDER).then(pl.col("authority") + ", outside its zones")
    nodes = (
        run.store.scan(HISTORY)
        .group_by("series_id")
        .agg(valid_from=hours.min() - HOUR, last=hours.max())
        .collect()
        .with_columns(parent_id=PARENT, level=pl.lit(ZONE))
        .join(authorities, on="parent_id")
        .join(known_zones().drop("valid_to"), on="series_id", how="left")
        .with_columns(
            name=pl.coalesce("name", unlisted, "series_id"),
            valid_to=pl.when(last < last.max()).then(last),
        )
        .select(NODES.schema.names())
        .sort("series_id")
    )
    if not run.store.scan(NODES).collect().equals(nodes):
        run.store.replace_all(NODES, nodes)
