"""Tomorrow's peak in EIA's report: of the nation and regions first, and then of any series."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.datasets.eia.local_days import tomorrow_of, whole_local_days
from hts_pipeline.days import DAY, HOUR, DayRange
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.pipeline.run import Run
from hts_pipeline.report.builder import Builder
from hts_pipeline.report.content import Headline, Report
from hts_pipeline.report.tables import Cell, Column, Table, Tile, amount, change
from hts_pipeline.report.wording import time_text

_COLUMNS = (
    Column("Region", is_number=False),
    *map(Column, ("Peak, GW", "80% interval", "Hour ending")),
    Column("Change", on_phones=False),
)
# A smaller peak is given in MW.
_LEAST_IN_GW = 10_000
_WEEK = 7 * DAY


@dataclass(frozen=True)
class _Peak:
    """In MW and MWh. `before` is the demand of the same local day or hours, a week earlier."""

    value: float
    low: float
    high: float
    hour: datetime
    hour_note: str
    energy: float
    leads: slice
    before: np.ndarray


@dataclass(frozen=True)
class Peaks:
    """By row of a panel. They are of `day`, or with None of the whole horizon, as `when` says."""

    day: date | None
    when: str
    rows: Mapping[int, _Peak]

    def headline(self, row: int, name: str) -> Headline:
        """The figures of the series in that `row`, which is called `name`."""
        if row not in self.rows:
            return Headline(f"{name} is not in the newest forecast.", [])
        caption = f"{name} in the newest forecast, {self.when}."
        return Headline(caption, _tiles(self.rows[row], "Peak"))


def peaks_of(run: Run, panel: Panel, values: Mapping[str, Floats], tomorrow: date) -> Peaks:
    """The peaks of the `panel`'s series in the forecast from the end of the `run`.

    `values` are those of `Issued`. A horizon that ends before `tomorrow` does is taken whole.
    """
    assert run.tables.daily
    last, ahead = run.days.last, {name: cells[:, -1] for name, cells in values.items()}
    origin, ids, known = (
        run.partitions.end(last),
        panel.hierarchy.ids,
        np.isfinite(ahead["forecast"]),
    )
    rows, horizon = np.flatnonzero(known[:, 0]).tolist(), int(known.any(axis=0).sum())
    stored = run.store.scan(run.tables.daily, DayRange(last, last)).filter(local_day=tomorrow)
    daily = {day["series_id"]: day for day in stored.collect().rows(named=True)}
    has_tomorrow = all(ids[row] in daily for row in rows)

    def peak(row: int) -> _Peak:
        zone, leads = ZoneInfo(panel.time_zones[row]), slice(0, horizon)
        if has_tomorrow:
            day, leads = daily[ids[row]], whole_local_days(origin, zone.key, horizon)[tomorrow]
            value, low, high = (day[f"peak{q}_mw"] for q in ("", "_q10", "_q90"))
            hour = day["peak_hour"].astimezone(zone)
            note = f"The likeliest hour, at {day['peak_hour_probability']:.0%}"
        else:
            lead = int(ahead["forecast"][row, leads].argmax())
            value, low, high = (ahead[name][row, lead] for name in ("forecast", "q10", "q90"))
            hour = (origin + (lead + 1) * HOUR).astimezone(zone)
            note = f"On {hour:%A}"
        # Back to the same times on the local clock, which may have changed in between.
        ends = ((origin + lead * HOUR).astimezone(zone) for lead in (leads.start, leads.stop))
        start, stop = ((end - _WEEK - origin) // HOUR for end in ends)
        before = panel.following(
            panel.observed[[row]], np.array([panel.stop + start]), stop - start
        )
        energy = ahead["forecast"][row, leads].sum()
        return _Peak(value, low, high, hour, note, energy, leads, before.ravel())

    found = {row: peak(row) for row in rows}
    if has_tomorrow:
        return Peaks(tomorrow, f"on {tomorrow:%A} {time_text(panel.frequency, tomorrow)}", found)
    return Peaks(None, f"over the next {horizon} hours", found)


def with_peaks(report: Report, run: Run, builder: Builder) -> Report:
    """The `report`, with tomorrow's peaks in its first section and in each series' headline.

    `run` ends with the forecast's partition, and `builder` made the report.
    """
    panel, horizon = builder.panel, report.glance.steps[1]
    tomorrow = tomorrow_of(run.dataset, run.days.last, panel.time_zones[0])
    found = peaks_of(run, panel, builder.issued.values, tomorrow)
    peaks, has_tomorrow = found.rows, found.day is not None
    headlines = [found.headline(row, builder.every_series[row].name) for row in builder.positions]
    regions = [row for row in panel.hierarchy.levels["region"] if row in peaks]
    regions.sort(key=lambda row: -peaks[row].value)
    cells = [
        [
            Cell(builder.every_series[row].title, link=builder.every_series[row].cell().link),
            Cell(_gigawatts(one.value), bar=one.value / (peaks[regions[0]].value or 1)),
            Cell(f"{_gigawatts(one.low)}–{_gigawatts(one.high)}"),
            Cell(f"{one.hour:%H:%M}", f"{one.hour:%Z}"),
            Cell(change(one.value, one.before.max())),
        ]
        for row, one in zip(regions, map(peaks.__getitem__, regions), strict=True)
    ]
    earlier = f"{tomorrow:%A} before" if has_tomorrow else "week before"
    note = f"Change is from the {earlier}. Peaks differ in time, so do not add up."
    glance = replace(
        report.glance,
        title=f"{'Tomorrow' if has_tomorrow else f'The next {horizon} hours'} at a glance",
        summary=f"{found.when.removeprefix('on ')}, on each region's own clock."
        if has_tomorrow
        else "This forecast ends before tomorrow does, so these are its highest hours.",
        tiles=_tiles(peaks[0], "National peak"),
        chart_title="National demand by the hour",
        steps=(peaks[0].leads.start, peaks[0].leads.stop),
        lag_name=f"The {earlier}",
        table_title="Regional peaks",
        table=Table(_COLUMNS, cells, note),
    )
    fans = replace(report.fans, headlines=headlines, lag_name="The week before")
    return replace(report, glance=glance, fans=fans)


def _gigawatts(megawatts: float) -> str:
    return f"{megawatts / 1000:,.1f}"


def _tiles(peak: _Peak, label: str) -> list[Tile]:
    unit, text, scale = (
        ("GW", _gigawatts, 1000) if peak.value >= _LEAST_IN_GW else ("MW", amount, 1)
    )
    before = peak.before.max()
    known = bool(np.isfinite(before))
    since = f"From a peak of {text(before)} {unit}" if known else "Last week was not fully reported"
    energy_change = f"{change(peak.energy, peak.before.sum())} in a week" * known
    return [
        Tile(label, text(peak.value), unit, f"80% interval: {text(peak.low)}–{text(peak.high)}"),
        Tile("Peak hour ending", f"{peak.hour:%H:%M}", f"{peak.hour:%Z}", peak.hour_note),
        Tile("Change in a week", change(peak.value, before), detail=since),
        Tile("Energy", f"{peak.energy / scale:,.0f}", f"{unit}h", energy_change),
    ]
