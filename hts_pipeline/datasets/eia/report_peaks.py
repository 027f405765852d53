"""The first section of EIA's report: tomorrow's national and regional peaks."""

from dataclasses import dataclass, replace
from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np

from hts_pipeline.datasets.eia.local_days import tomorrow_of, whole_local_days
from hts_pipeline.datasets.eia.tables import PUBLISHED_DAILY
from hts_pipeline.days import HOUR, DayRange
from hts_pipeline.pipeline.run import Run
from hts_pipeline.report.builder import Builder
from hts_pipeline.report.content import Glance, Report
from hts_pipeline.report.tables import Cell, Column, Table, Tile, change
from hts_pipeline.report.wording import time_text

_COLUMNS = (
    Column("Region", is_number=False),
    *map(Column, ("Peak, GW", "80% interval", "Hour ending")),
    Column("Change", on_phones=False),
)


@dataclass(frozen=True)
class _Peak:
    """In GW and GWh. `before` is the same local hours' demand, `lag` hours earlier."""

    row: int
    value: float
    interval: str
    hour: list[str]
    energy: float
    leads: slice
    lag: int
    before: np.ndarray


def peaks_at_a_glance(report: Report, run: Run, builder: Builder) -> Glance:
    """A horizon that ends before tomorrow does is shown whole instead."""
    panel, last = builder.panel, run.days.last
    origin, tomorrow = run.partitions.end(last), tomorrow_of(run.dataset, last, panel.time_zones[0])
    ahead = {name: values[:, -1] for name, values in builder.issued.values.items()}
    ids, horizon = panel.hierarchy.ids, report.glance.steps[1]
    rows = np.flatnonzero(np.isfinite(ahead["forecast"][: panel.hierarchy.n_uppers, 0]))
    stored = run.store.scan(PUBLISHED_DAILY, DayRange(last, last)).filter(local_day=tomorrow)
    daily = {day["series_id"]: day for day in stored.collect().rows(named=True)}
    has_tomorrow = all(ids[row] in daily for row in rows)

    def peak(row: int) -> _Peak:
        zone, leads = ZoneInfo(panel.time_zones[row]), slice(0, horizon)
        if has_tomorrow:
            day, leads = daily[ids[row]], whole_local_days(origin, zone.key, horizon)[tomorrow]
            figures, hour = [day[f"peak{q}_mw"] for q in ("", "_q10", "_q90")], day["peak_hour"]
        else:
            lead = int(ahead["forecast"][row, leads].argmax())
            figures = [ahead[name][row, lead] for name in ("forecast", "q10", "q90")]
            hour = origin + (lead + 1) * HOUR
        # Back to the same time on the local clock, which may have changed in between.
        middle = origin + (leads.start + leads.stop) // 2 * HOUR
        lag = (middle - (middle.astimezone(zone) - timedelta(weeks=1))) // HOUR
        value, low, high = np.array(figures) / 1000
        clock = f"{hour.astimezone(zone):%H:%M %Z}".split()
        energy = ahead["forecast"][row, leads].sum() / 1000
        before = panel.observed[row, -lag:][leads] / 1000
        return _Peak(row, value, f"{low:,.1f}–{high:,.1f}", clock, energy, leads, lag, before)

    nation, *regions = map(peak, rows.tolist())
    regions.sort(key=lambda region: -region.value)
    cells = [
        [
            Cell(builder.every_series[one.row].title, series=builder.positions.get(one.row)),
            Cell(f"{one.value:,.1f}", bar=one.value / (regions[0].value or 1)),
            Cell(one.interval),
            Cell(one.hour[0], one.hour[1]),
            Cell(change(one.value, one.before.max())),
        ]
        for one in regions
    ]
    earlier = f"{tomorrow:%A} before" if has_tomorrow else "week before"
    note = f"Change is from the {earlier}. Peaks differ in time, so do not add up."
    return replace(
        report.glance,
        title=f"{'Tomorrow' if has_tomorrow else f'The next {horizon} hours'} at a glance",
        summary=f"{tomorrow:%A} {time_text(panel.frequency, tomorrow)}, on each region's own clock."
        if has_tomorrow
        else "This forecast ends before tomorrow does, so these are its highest hours.",
        tiles=_tiles(nation),
        chart_title="National demand by the hour",
        steps=(nation.leads.start, nation.leads.stop),
        lag=nation.lag,
        lag_name=f"The {earlier}",
        table_title="Regional peaks",
        table=Table(_COLUMNS, cells, note),
    )


def _tiles(nation: _Peak) -> list[Tile]:
    before = nation.before.max()
    known = bool(np.isfinite(before))
    since = f"From a peak of {before:,.1f} GW" if known else "Last week was not fully reported"
    energy_change = f"{change(nation.energy, nation.before.sum())} in a week" * known
    return [
        Tile("National peak", f"{nation.value:,.1f}", "GW", f"80% interval: {nation.interval}"),
        Tile("Peak hour ending", nation.hour[0], nation.hour[1], "On the Eastern clock"),
        Tile("Change in a week", change(nation.value, before), detail=since),
        Tile("Energy", f"{nation.energy:,.0f}", "GWh", energy_change),
    ]
