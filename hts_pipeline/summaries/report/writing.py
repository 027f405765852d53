"""Feeds the report's builder from a home's tables."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from math import ceil
from pathlib import Path

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.datasets import open_dataset
from hts_pipeline.datasets.eia import report as eia
from hts_pipeline.datasets.eia.dataset import EiaDataset
from hts_pipeline.days import DAY, HOUR, DayRange
from hts_pipeline.errors import InputError
from hts_pipeline.evaluation.backtest import UNRECONCILED
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.home import Home
from hts_pipeline.pipeline import arrays
from hts_pipeline.pipeline.checks import provisional_warning
from hts_pipeline.pipeline.freshness import Freshness
from hts_pipeline.pipeline.partitions import Partitions
from hts_pipeline.pipeline.record import lead_of
from hts_pipeline.pipeline.run import Run
from hts_pipeline.quantiles import QUANTILES
from hts_pipeline.report import content, quality
from hts_pipeline.report.builder import Builder, Compared, Issued, usual_lookback
from hts_pipeline.report.glance import seasons_back
from hts_pipeline.report.html import check_destination, write_page
from hts_pipeline.report.simulated import as_simulated
from hts_pipeline.report.wording import PROVISIONAL, Wording, span_text, step_text
from hts_pipeline.summaries.latest import newest_origin_day
from hts_pipeline.summaries.report.accuracy import accuracy
from hts_pipeline.summaries.report.adjustments import with_adjustments
from hts_pipeline.summaries.report.chances import with_chances
from hts_pipeline.summaries.report.drivers import with_drivers
from hts_pipeline.summaries.report.tomorrow import with_tomorrow_first, with_track_record
from hts_pipeline.summaries.report.zones import has_zones, with_zones
from hts_pipeline.summaries.scores import read_scores
from hts_pipeline.summaries.status import series_problems
from hts_pipeline.warehouse.table import PARTITION_DAY

logger = logging.getLogger(__name__)

MOST_DAYS = 3660
# Weeks and longer periods are too few in a year; the significance tests need this many.
_LEAST_LONG_PERIODS = 14
# These bound the page's size, whatever the horizon.
_FAN_STEPS, _MOST_ORIGINS, _METHOD_DAYS, _LOOKBACK_DAYS = 1008, 14, 3, 5
_FAN_STEPS_WITH_ZONES = 672
_TROUBLE_PARTITIONS, _MOST_NAMED = 7, 12


def write_report(
    home: Home, out: Path | None = None, *, days: int = 365, until: date | None = None
) -> Path:
    """Write the page to `out`, or else in the home, and return where it is.

    It is about the newest forecast, or the newest up to partition `until`. Scores and data quality
    cover the `days` that end with it, and at least 14 periods of weekly or coarser data.
    """
    if not 1 <= days <= MOST_DAYS:
        raise InputError(f"The report covers from 1 to {MOST_DAYS:,} days, not {days:,}.")
    dataset = open_dataset(home)
    last, partitions = newest_origin_day(dataset, until), dataset.partitions
    out = out or home.report
    check_destination(out)
    first = min(partitions.shift(last, 1) - days * DAY, last)
    least = 1 if partitions.stride == 1 else _LEAST_LONG_PERIODS
    count = max(len(partitions.numbers(DayRange(first, last))), least)
    advice = "This report was asked to end there." if until else "A new run will fetch newer data."
    stale = content.Freshness(partitions.end(last), Freshness(dataset, last).stale_hours, advice)
    report = _report(Run(dataset, _ending(partitions, last, count)))
    write_page(report if dataset.settings.simulated else replace(report, freshness=stale), out)
    return out


def _ending(partitions: Partitions, last: date, count: int) -> DayRange:
    return partitions.back(last, min(count - 1, partitions.number(last)))


def _report(run: Run) -> content.Report:
    """`run.days` ends with the origin that the report is about. Nothing later is read."""
    dataset, partitions, frequency = run.dataset, run.partitions, run.partitions.frequency
    is_eia, steps = isinstance(dataset, EiaDataset), partitions.steps
    wording = eia.wording(run) if is_eia else Wording(dataset.unit, _step_name(partitions))
    recent = _ending(partitions, run.days.last, _MOST_ORIGINS + max(run.leads, 7))
    origins = _origins(run, recent)
    horizon = int(origins["horizon"].to_numpy().max())
    lookback = _LOOKBACK_DAYS * steps if steps > 1 else usual_lookback(frequency, horizon)
    before = ceil(max(lookback, seasons_back(frequency, horizon)) / steps) + 1
    count = max(len(partitions.numbers(days)) for days in (run.days, recent)) + before
    panel = _panel(run, _ending(partitions, run.days.last, count))
    panel = eia.on_local_clocks(run, panel) if is_eia else panel

    room = _FAN_STEPS_WITH_ZONES if has_zones(run) else _FAN_STEPS
    issued = _issued(run, origins.tail(np.clip(room // horizon, 1, _MOST_ORIGINS)), wording)
    builder = Builder(panel, issued, _compared(run, origins, horizon, wording), wording, lookback)
    scores = read_scores(dataset, run.days).filter("is_published").collect()
    report = builder.report(
        dataset.title,
        f"Forecast by {issued.makers[-1]}, from the data to {step_text(frequency, panel.stop - 1)}",
        accuracy(run, panel, scores, wording),
        _quality(run, builder),
        list(_warnings(run, origins)),
    )
    if is_eia:
        report = replace(
            report, accuracy=with_tomorrow_first(report.accuracy, run, scores, wording)
        )
        report = with_track_record(eia.with_eia_sections(report, run, builder), scores)
    for add in (with_zones, with_chances, with_drivers, with_adjustments):
        try:
            report = add(report, run, builder)
        except Exception as error:
            # The forecast's own page matters more than any of these.
            logger.warning("The report lacks its %s: %s", add.__name__.removeprefix("with_"), error)
    if run.settings.simulated:
        return as_simulated(report)
    return replace(report, credit=eia.CREDIT) if is_eia else report


def _step_name(partitions: Partitions) -> str:
    minutes = round(partitions.frequency.days * DAY / HOUR * 60, 6)
    if partitions.steps == 1:
        return partitions.noun
    return "hour" if minutes == 60 else f"{minutes:g}-minute period"


def _panel(run: Run, days: DayRange) -> Panel:
    """A user's covariates come with it, under the user's names."""
    panel, described = arrays.read_panel(run, days), run.settings.dataset
    if not described or not run.dataset.has_covariates:
        return panel
    return run.dataset.with_covariates(run, panel)[0]


def _origins(run: Run, days: DayRange) -> pl.DataFrame:
    """A row for each forecast that was published from those partitions, the oldest first."""
    label = pl.col(run.tables.names.label)
    return (
        run.store.scan(run.tables.published, days)
        .group_by(day=PARTITION_DAY)
        .agg(
            pl.col("model", "method").first(),
            horizon=lead_of(run.dataset).max(),
            foresight=(label == run.tables.names.labels[-1]).any(),
            lacking=pl.col("series_id").filter(label == "missing").unique().sort(),
            provisional=pl.col("provisional").max(),
            naive_intervals=(pl.col("interval_basis") == "naive").any(),
        )
        .sort("day")
        .collect()
    )


def _issued(run: Run, origins: pl.DataFrame, wording: Wording) -> Issued:
    days, horizon = DayRange.spanning(origins["day"]), int(origins["horizon"].to_numpy().max())
    steps = np.array(list(map(run.partitions.origin, origins["day"])))
    held = run.partitions.origins(days).searchsorted(steps)
    values = arrays.read_published(run, days, horizon, list(QUANTILES))
    maker = "{} with {}" if run.hierarchy.n_uppers else "{}"
    return Issued(
        steps,
        {name: cells[:, held] for name, cells in values.items()},
        [
            maker.format(model, method) + " (provisional)" * bool(reason)
            for model, method, reason in origins["model", "method", "provisional"].rows()
        ],
        [PROVISIONAL[0]] * bool(origins["provisional"][-1])
        + [wording.foresight[0]] * origins["foresight"].any(),
    )


def _compared(run: Run, origins: pl.DataFrame, horizon: int, wording: Wording) -> Compared:
    """From the newest origin whose steps have all been seen, or else the oldest."""
    partitions = run.partitions
    if partitions.steps > 1:
        horizon = min(horizon, _METHOD_DAYS * partitions.steps)
    newest = partitions.shift(run.days.last, -ceil(horizon / partitions.steps))
    seen = origins.filter(pl.col("day") <= newest)
    day, published = (seen[-1] if seen.height else origins[0]).select("day", "model").row(0)
    forecasts: dict[str, dict[str, Floats]] = {published: {}}
    foresight = False
    for table in (run.tables.base, run.tables.reconciled):
        stored = arrays.read_forecasts(run, table, DayRange(day, day), horizon)
        for variant, held in sorted(stored.items()):
            model, method = (*variant, UNRECONCILED)[:2]
            forecasts.setdefault(model, {})[method] = held.values[:, 0]
            foresight |= bool((held.labels == len(run.tables.names.labels)).any())
    forecasts = {model: methods for model, methods in forecasts.items() if methods}
    return Compared(partitions.origin(day), forecasts, [wording.foresight[0]] * foresight)


def _quality(run: Run, builder: Builder) -> content.Section:
    names, partitions = run.tables.names, run.partitions
    if not (held := run.store.keys(run.tables.clean, run.days)):
        summary = "The home holds no cleaned values for these days."
        return content.Section(title=quality.TITLE, summary=summary)
    days = DayRange.spanning(held)
    rows = run.store.scan(run.tables.clean, days).filter("is_imputed")
    imputed = arrays.with_positions(rows, run, days, names.time).select(
        "reason",
        row=pl.col("_node").cast(pl.Int64),
        step=partitions.frequency.steps(pl.col(names.time)),
        reported=names.reported,
    )
    start = partitions.number(days.first) * partitions.steps
    span = span_text(partitions.frequency, days.first, days.last)
    return quality.quality(builder, imputed.collect(), start, span)


def _warnings(run: Run, origins: pl.DataFrame) -> Iterator[str]:
    partitions, newest = run.partitions, origins.row(-1, named=True)
    last = DayRange(newest["day"], newest["day"])
    if newest["provisional"]:
        yield provisional_warning(newest["day"], newest["provisional"])
    if found := list(series_problems(run.dataset, partitions.back(last, _TROUBLE_PARTITIONS - 1))):
        yield f"In the last {_TROUBLE_PARTITIONS} {partitions.noun}s: {'; '.join(found)}."
    if lacking := newest["lacking"]:
        more = f" and {len(lacking) - _MOST_NAMED:,} more" * (len(lacking) > _MOST_NAMED)
        named = ", ".join(lacking[:_MOST_NAMED]) + more
        yield f"Missing {run.tables.names.label} for {named}, which were forecast without."
    chosen = {name: newest[name] for name in ("model", "method")}
    stand_ins = run.store.scan(run.tables.reconciled, last).filter(**chosen, fallback="bottom_up")
    if run.hierarchy.n_uppers and stand_ins.head(1).collect().height:
        yield f"Past errors are still too few for {newest['method']}, so bottom_up stands in."
    if newest["naive_intervals"]:
        yield "The model's past errors are still few, so intervals use the naive forecast's."
    if gaps := set(partitions.days(DayRange.spanning(origins["day"]))) - set(origins["day"]):
        yield f"No forecast was issued for {partitions.describe(gaps)}."
