"""EIA's zones in the report: under their authorities in the fan charts, and in tables."""

from dataclasses import replace

import numpy as np
import polars as pl

from hts_pipeline.datasets.eia.local_days import tomorrow_of
from hts_pipeline.datasets.eia.report_peaks import Peaks, peaks_of
from hts_pipeline.datasets.eia.tables import ZONE_TABLES
from hts_pipeline.datasets.eia.zones.dataset import zone_run
from hts_pipeline.days import DayRange
from hts_pipeline.grid.zones import PARENT, REMAINDER, ZONE
from hts_pipeline.pipeline.arrays import read_panel, read_published
from hts_pipeline.pipeline.run import Run
from hts_pipeline.quantiles import QUANTILES
from hts_pipeline.report.builder import FAN, Builder
from hts_pipeline.report.content import Headline, Listing, Report, Series, Timeline
from hts_pipeline.report.tables import Cell, Column, Table, amount, change, percent, score
from hts_pipeline.report.wording import time_text
from hts_pipeline.summaries.zones import zone_headline, zone_scores

_COLUMNS = (
    Column("Zone", is_number=False),
    Column("Share"),
    Column("Peak, MW"),
    Column("80% interval", on_phones=False),
    Column("Hour ending"),
    Column("Change", on_phones=False),
    Column("Relative MAE", on_phones=False),
)
_LEFT_OVER = "What the zones leave over of their authority. It can be negative."


def has_zones(run: Run) -> bool:
    """Whether the forecast from the end of the `run` has any zones."""
    last = DayRange(run.days.last, run.days.last)
    return bool(run.tables.lower and run.store.keys(ZONE_TABLES.published, last))


def with_zones(report: Report, run: Run, builder: Builder) -> Report:
    """The `report` that `builder` made, with any zones of the forecast from the end of `run`."""
    if not has_zones(run):
        return report
    zones, partitions, issued = zone_run(run), run.partitions, builder.issued
    days = DayRange(partitions.day(int(issued.origins[0]) // partitions.steps - 1), run.days.last)
    stored = read_published(zones, days, issued.values["forecast"].shape[2], list(QUANTILES))
    held = partitions.origins(days).searchsorted(issued.origins)
    values = {name: cells[:, held] for name, cells in stored.items()}
    shown = DayRange(partitions.day(builder.start // partitions.steps), days.last)
    panel = replace(read_panel(zones, shown), time_zones=tuple(zones.nodes["time_zone"]))
    tomorrow = tomorrow_of(run.dataset, days.last, builder.panel.time_zones[0])
    peaks = peaks_of(zones, panel, values, tomorrow)

    places = {one.name: place for place, one in enumerate(report.series)}
    nodes = zones.nodes["series_id", "name", "parent_id", "time_zone"].rows()
    series = {
        row: Series(code, name, ZONE, [places[parent]], clock)
        for row, (code, name, parent, clock) in enumerate(nodes)
        if row in peaks.rows and parent in places
    }
    if not (rows := list(series)):
        return report
    above, own = report.timeline, builder.timeline(panel, rows, panel.time_zones)
    headlines = [
        Headline(_LEFT_OVER, []) if one.name.endswith(REMAINDER) else peaks.headline(row, one.name)
        for row, one in series.items()
    ]
    return replace(
        report,
        series=[*report.series, *series.values()],
        timeline=Timeline(
            {**above.clocks, **own.clocks},
            {**above.earlier, **own.earlier},
            np.vstack([above.observed, own.observed]),
            np.vstack([above.filled, own.filled]),
        ),
        fans=replace(
            report.fans,
            values={x: np.vstack([report.fans.values[x], values[x][rows]]) for x in FAN},
            headlines=[*report.fans.headlines, *headlines],
        ),
        listings=[*report.listings, _listing(report, run, series, peaks)],
    )


def _listing(report: Report, run: Run, series: dict[int, Series], peaks: Peaks) -> Listing:
    """A table for each authority, the largest first."""
    scores = dict(zone_scores(run.dataset, run.days)["series_id", "relative_mae"].rows())
    newest = run.store.scan(ZONE_TABLES.published, DayRange(run.days.last, run.days.last))
    seen = dict(newest.group_by(PARENT).agg(pl.max("data_through")).collect().rows())
    groups: dict[int, list[int]] = {}
    for row in sorted(series, key=lambda row: -peaks.rows[row].energy):
        groups.setdefault(series[row].parents[0], []).append(row)
    totals = {place: sum(peaks.rows[row].energy for row in own) for place, own in groups.items()}

    def cells(row: int, total: float, most: float) -> list[Cell]:
        one, peak = series[row], peaks.rows[row]
        share = Cell(percent(peak.energy / total, peak.energy < 0), bar=peak.energy / most)
        if one.name.endswith(REMAINDER):
            return [one.cell(), share, *[Cell()] * (len(_COLUMNS) - 2)]
        return [
            one.cell(),
            share,
            Cell(amount(peak.value)),
            Cell(f"{amount(peak.low)}–{amount(peak.high)}"),
            Cell(f"{peak.hour:%H:%M}", f"{peak.hour:%Z}"),
            Cell(change(peak.value, peak.before.max())),
            Cell(score(scores.get(one.name))),
        ]

    tables = {}
    for place in sorted(groups, key=lambda place: -totals[place]):
        authority, most = report.series[place], peaks.rows[groups[place][0]].energy
        through = time_text(run.partitions.frequency, seen[authority.name])
        note = (
            "Shares are of the authority's energy. Change is in the peak, from a week before. "
            "Relative MAE is of lead day 1, and under 1 beats repeating the last known day. "
            f"These zones' own data ran to {through}."
        )
        rows = [cells(row, totals[place] or np.nan, most or 1) for row in groups[place]]
        tables[authority.full_name] = Table(_COLUMNS, rows, note)
    record = zone_headline(run.dataset, run.days) or ""
    return Listing(
        name="Zones",
        title="Zones",
        summary=f"Each is forecast as a share of its authority, here {peaks.when}. {record}",
        labels=report.glance.labels,
        tables=tables,
        chooser="Authority",
    )
