"""Tomorrow's peaks, and what is amiss in the data behind them."""

from collections.abc import Iterator
from datetime import date, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.days import DAY, HOUR, DayRange, describe, end_of
from hts_pipeline.forecasting.local_days import whole_local_days
from hts_pipeline.grid.regions import NATION, NATIONAL_AREA, REGIONS
from hts_pipeline.report.content import Glance
from hts_pipeline.report.tables import Cell, Column, Table, Tile, change
from hts_pipeline.summaries.latest import local_peak_hours, tomorrows_peaks
from hts_pipeline.summaries.report.window import Window, day_text
from hts_pipeline.summaries.status import troubles
from hts_pipeline.warehouse.table import PARTITION_DAY
from hts_pipeline.warehouse.tables import RECONCILED_FORECASTS


def glance(window: Window) -> Glance:
    """A horizon that ends before tomorrow does is shown whole instead."""
    peaks, tomorrow = tomorrows_peaks(window.run.store, window.last), window.last + 2 * DAY
    horizon = window.newest["step"].n_unique()
    if set(peaks["series_id"]) == {NATION, *REGIONS} & set(window.newest["series_id"]):
        day: date | None = tomorrow
        title = "Tomorrow at a glance"
        summary = f"{tomorrow:%A} {day_text(tomorrow)}, on each region's own clock."
        earlier = f"{tomorrow:%A} before"
    else:
        day, peaks, earlier = None, _highest_hours(window), "week before"
        title = f"The next {horizon} hours at a glance"
        summary = "This forecast ends before tomorrow does, so these are its highest hours."

    def steps(time_zone: str) -> slice:
        return whole_local_days(window.last, time_zone, horizon)[day] if day else slice(0, horizon)

    def lag(time_zone: str) -> int:
        return _hours_in_week_before(window.last, steps(time_zone), time_zone)

    observed = window.observed[window.shown].reshape(window.nodes.height, -1)

    def week_before(code: str) -> Floats:
        row = window.positions[code]
        time_zone = window.nodes["time_zone"][row]
        return observed[row, -lag(time_zone) :][steps(time_zone)]

    before = [week_before(code) for code in peaks["series_id"]]
    peaks = peaks.with_columns(
        peak_before=np.array([hours.max() for hours in before]),
        energy_before=np.array([hours.sum() for hours in before]),
    )
    is_nation = pl.col("series_id") == NATION
    national = steps(NATIONAL_AREA.time_zone)
    return Glance(
        title=title,
        summary=summary,
        labels=window.labels(window.newest["weather"].unique()),
        tiles=_tiles(peaks.filter(is_nation)),
        chart_title="National demand by the hour",
        steps=(national.start, national.stop),
        lag=lag(NATIONAL_AREA.time_zone),
        lag_name=f"The {earlier}",
        table_title="Regional peaks",
        table=_regions(window, peaks.filter(~is_nation), earlier),
        warnings=list(_warnings(window)),
    )


def _hours_in_week_before(last: date, steps: slice, time_zone: str) -> int:
    """Back to the same time on the local clock, from the middle of those steps."""
    middle = end_of(last) + (steps.start + steps.stop) // 2 * HOUR
    return (middle - (middle.astimezone(ZoneInfo(time_zone)) - timedelta(weeks=1))) // HOUR


def _highest_hours(window: Window) -> pl.DataFrame:
    """The columns of `tomorrows_peaks`, over the whole horizon."""
    highest = pl.col("forecast_mw").arg_max()
    rows = (
        window.newest.join(window.nodes.filter(pl.col("level") != "authority"), on="series_id")
        .group_by("series_id", "time_zone")
        .agg(
            peak_mw=pl.col("forecast_mw").max(),
            peak_q10_mw=pl.col("q10_mw").get(highest),
            peak_q90_mw=pl.col("q90_mw").get(highest),
            peak_hour=pl.col("hour_ending").get(highest),
            energy_mwh=pl.col("forecast_mw").sum(),
        )
    )
    return rows.with_columns(local_peak_hours(rows))


def _gigawatts(megawatts: float) -> str:
    return f"{megawatts / 1000:,.1f}"


def _tiles(nation: pl.DataFrame) -> list[Tile]:
    row = nation.row(0, named=True)
    low, high, before = (
        _gigawatts(row[name]) for name in ("peak_q10_mw", "peak_q90_mw", "peak_before")
    )
    hour, zone = row["hour_ending"].split()
    known = np.isfinite(row["peak_before"])
    energy_change = f"{change(row['energy_mwh'], row['energy_before'])} in a week"
    return [
        Tile("National peak", _gigawatts(row["peak_mw"]), "GW", f"80% interval: {low}–{high}"),
        Tile("Peak hour ending", hour, zone, "On the Eastern clock"),
        Tile(
            "Change in a week",
            change(row["peak_mw"], row["peak_before"]),
            detail=f"From a peak of {before} GW" if known else "Last week was not fully reported",
        ),
        Tile("Energy", f"{row['energy_mwh'] / 1000:,.0f}", "GWh", energy_change if known else ""),
    ]


def _regions(window: Window, peaks: pl.DataFrame, earlier: str) -> Table:
    rows = peaks.sort("peak_mw", descending=True).rows(named=True)
    return Table(
        [
            Column("Region", is_number=False),
            Column("Peak, GW"),
            Column("80% interval"),
            Column("Hour ending"),
            Column("Change", on_phones=False),
        ],
        [
            [
                Cell(window.names[row["series_id"]], series=window.positions[row["series_id"]]),
                Cell(_gigawatts(row["peak_mw"]), bar=row["peak_mw"] / (rows[0]["peak_mw"] or 1)),
                Cell(f"{_gigawatts(row['peak_q10_mw'])}–{_gigawatts(row['peak_q90_mw'])}"),
                Cell(*row["hour_ending"].split()),
                Cell(change(row["peak_mw"], row["peak_before"])),
            ]
            for row in rows
        ],
        f"Change is from the {earlier}. Peaks differ in time, so do not add up.",
    )


def _warnings(window: Window) -> Iterator[str]:
    store, newest = window.run.store, window.newest
    if found := list(troubles(store, window.recent(7))):
        yield f"In the last 7 days: {'; '.join(found)}."
    if lacking := sorted(set(newest.filter(pl.col("weather") == "missing")["series_id"])):
        yield f"Weather was missing for {', '.join(lacking)}, which were forecast without it."
    chosen = newest.lazy().select("model", "method").head(1)
    reconciled = store.scan(RECONCILED_FORECASTS, window.recent(1)).drop_nulls("fallback")
    if reconciled.join(chosen, on=["model", "method"]).head(1).collect().height:
        yield f"Past errors are still too few for {newest['method'][0]}, so bottom_up stands in."
    if (newest["interval_basis"] == "naive").any():
        yield "The model's past errors are still few, so intervals use the naive forecast's."
    issued = set(window.published[PARTITION_DAY].unique())
    if gaps := set(DayRange.spanning(issued)) - issued:
        yield f"No forecast was issued for {describe(gaps)}."
