"""What screening flagged, and what was put in its place."""

from datetime import timedelta

import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.report.content import Curves, Episode, Quality, Section
from hts_pipeline.report.tables import Cell, Column, Table, percent
from hts_pipeline.summaries.report.window import Window, days_pooled, span_text
from hts_pipeline.warehouse.table import PARTITION_DAY
from hts_pipeline.warehouse.tables import DEMAND_CLEAN

_TITLE = "Data quality"
_MOST_LISTED = 10
_AROUND = timedelta(days=4)
_COLUMNS = (
    Column("Authority", is_number=False),
    Column("Imputed"),
    Column("Hours"),
    Column("Mostly", is_number=False),
)


def quality(window: Window) -> Quality | Section:
    rows = window.run.store.scan(DEMAND_CLEAN, window.run.days).collect()
    if rows.is_empty():
        return Section(title=_TITLE, summary="The home holds no cleaned demand for these days.")
    days, flagged = DayRange.spanning(rows[PARTITION_DAY].unique()), rows.filter("is_imputed")
    summary = (
        f"{span_text(days)}: {flagged.height:,} of the authorities' {rows.height:,} hours "
        f"({percent(flagged.height / rows.height)}) were missing or failed screening."
    )
    if flagged.is_empty():
        return Section(title=_TITLE, summary=summary, labels=window.labels())
    fault = (pl.col("reported_mw") - pl.col("demand_mw")).abs()
    affected = (
        flagged.group_by("series_id")
        .agg(
            imputed=pl.len(),
            mostly=pl.col("reason").mode().min(),
            worst=pl.col("hour_ending").sort_by(fault.fill_null(-1), "hour_ending").last(),
        )
        .join(rows.group_by("series_id").len("hours"), on="series_id")
        .with_columns(share=pl.col("imputed") / pl.col("hours"))
        .sort("share", "series_id", descending=[True, False])
    )
    return Quality(
        title=_TITLE,
        summary=f"{summary} They were imputed, and are never scored.",
        labels=window.labels(),
        flagged=_flagged(rows, days),
        table=_table(window, affected.head(_MOST_LISTED)),
        episodes=_episodes(window, rows, affected),
    )


def _flagged(rows: pl.DataFrame, days: DayRange) -> Curves:
    pooled, point = days_pooled(days)
    reasons = rows["reason"].drop_nulls().value_counts().sort("count", "reason", descending=True)
    offset = (pl.col(PARTITION_DAY) - days.first).dt.total_days() // pooled * pooled
    counts = (
        rows.group_by(start=pl.lit(days.first) + pl.duration(days=offset))
        .agg(
            pl.len(), *((pl.col("reason") == name).sum().alias(name) for name in reasons["reason"])
        )
        .sort("start")
    )
    return Curves(
        counts["start"].cast(pl.String).to_list(),
        {name: counts[name].to_numpy() for name in reasons["reason"]},
        counts["len"].to_numpy(),
        f"Hours imputed in each {point}, by reason.",
    )


def _table(window: Window, affected: pl.DataFrame) -> Table:
    rows = [
        [
            Cell(code, series=window.positions.get(code)),
            Cell(percent(share), bar=share / affected["share"][0]),
            Cell(f"{imputed:,}", f"of {hours:,}"),
            Cell(mostly),
        ]
        for code, share, imputed, hours, mostly in affected[
            "series_id", "share", "imputed", "hours", "mostly"
        ].rows()
    ]
    return Table(_COLUMNS, rows)


def _episodes(window: Window, rows: pl.DataFrame, affected: pl.DataFrame) -> list[Episode]:
    """The days around each authority's largest fault, or else its last gap."""
    around = (
        affected.join(window.run.nodes, on="series_id", maintain_order="left")
        .select("series_id", "name", "time_zone", "worst", order=pl.int_range(pl.len()))
        .lazy()
        .join(rows.lazy(), on="series_id")
        .filter((pl.col("hour_ending") - pl.col("worst")).abs() <= _AROUND)
        .sort("order", "hour_ending")
        .collect()
    )
    episodes = []
    for hours in around.partition_by("order"):
        code, name, zone = hours.select("series_id", "name", "time_zone").row(0)
        local = hours["hour_ending"].dt.convert_time_zone(zone).dt.strftime("%Y-%m-%d %H:%M")
        reported, used = hours["reported_mw"].to_numpy(), hours["demand_mw"].to_numpy()
        reasons = hours["reason"].to_list()
        episodes.append(Episode(f"{code} · {name}", zone, local.to_list(), reported, used, reasons))
    return episodes
