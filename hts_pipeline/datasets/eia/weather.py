"""`weather`: each origin's covariates, as they could be known at its issue time."""

import logging
from collections.abc import Collection, Mapping, Set
from dataclasses import replace
from datetime import date, datetime

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.datasets.eia.tables import LEAD, TABLES
from hts_pipeline.days import DayRange, describe
from hts_pipeline.errors import InputError, SourceError
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.grid.load_centres import load_centres
from hts_pipeline.pipeline import arrays, record
from hts_pipeline.pipeline.keys import changed_days, content_keys, digest, with_input_keys
from hts_pipeline.pipeline.run import Run
from hts_pipeline.settings import AUTO_WEATHER, NO_WEATHER, NOAA, OPEN_METEO
from hts_pipeline.sources.noaa import LONGEST_LEAD, runs_used
from hts_pipeline.sources.noaa_cycles import FIRST_RUN, due_cycles
from hts_pipeline.sources.noaa_formats import COVARIATES
from hts_pipeline.sources.noaa_runs import NoaaRuns
from hts_pipeline.sources.weather import read_weather
from hts_pipeline.warehouse.table import PARTITION_DAY

WEATHER = TABLES.covariates
# A total's covariate needs this share of its load to have one.
_LEAST_LOAD_COVERED = 0.5

logger = logging.getLogger(__name__)


def source_label(run: Run) -> str:
    source = run.settings.weather_source
    return source if source in (NOAA, OPEN_METEO) else "file"


def check_weather(run: Run) -> None:
    """Refuse a file that cannot be read, or a covariate in the settings that the source lacks."""
    source = run.settings.weather_source
    if run.settings.weather not in (AUTO_WEATHER, NO_WEATHER) and not _is_used(run):
        logger.warning("None of these models uses weather: %s.", ", ".join(run.dataset.models))
    if source in (NO_WEATHER, OPEN_METEO):
        return
    ends = [run.days.first, run.days.last]
    known = set(COVARIATES if source == NOAA else _read(run, source, ends)["covariate"])
    for name, level in run.settings.levels.items():
        if known and (unknown := set(level.covariates or ()) - known):
            raise InputError(
                f"levels.{name}.covariates names {', '.join(sorted(unknown))}, but "
                f"{source} has {', '.join(sorted(known))}."
            )


def store_weather(run: Run, requested: Set[date]) -> None:
    source = run.settings.weather_source
    if source == NO_WEATHER or (run.settings.weather == AUTO_WEATHER and not _is_used(run)):
        return
    days = set(run.store.keys(TABLES.raw, run.history_days))
    held = run.store.keys(WEATHER, run.history_days)
    # What a live forecast saw is part of its record.
    days -= held.keys() - record.replaceable_days(run, days)
    if source == NOAA:
        _store_noaa(run, days, requested)
        return
    if source == OPEN_METEO:
        days -= _fetched_days(run) - requested
    # Newest first: if the service throttles us, today's weather matters most.
    for batch in reversed(run.partitions.batches(days, months=12)):
        try:
            rows = _read(run, source, batch)
        except SourceError as error:
            lacking = describe(day for day in days if day <= batch[-1])
            logger.warning("Going on without new weather for %s. %s", lacking, error)
            return
        _replace(run, rows, content_keys(rows), batch)


def _store_noaa(run: Run, days: Set[date], requested: Set[date]) -> None:
    """An earlier day is stored once, when all its runs are in, so that it causes one refit."""
    issue_of, held = run.dataset.issue_moment, run.store.keys(WEATHER, run.history_days)
    # Runs never change. So a whole day's key needs none of them, and outlasts their cache.
    places = digest(load_centres().rows(), release="")
    whole = {
        day: digest(NOAA, places, run.partitions.end(day), issue_of(day), release="")
        for day in days
        if issue_of(day) > FIRST_RUN
    }
    due = changed_days(whole, held)
    runs = NoaaRuns(run.dataset.home.downloads, run.settings.weather_url or None)
    awaited = [run.days.last] if run.live else requested & set(due)
    runs.fetch(map(issue_of, awaited), map(issue_of, due))

    settled = {day for day in due if runs.is_settled(issue_of(day))}
    for batch in run.partitions.batches(settled | (requested & set(due)), months=3):
        # Every lead is stored, so that a longer horizon needs no download.
        rows = _read(run, runs, batch, LONGEST_LEAD)
        keys = {
            day: whole[day] if day in settled else key for day, key in content_keys(rows).items()
        }
        _replace(run, rows, keys, batch)

    for fault in runs.faults:
        logger.warning(fault)
    if left := set(due) - settled - {run.days.last}:
        logger.warning("Later runs will fetch NOAA's weather for %s.", describe(left))
    if run.days.last in awaited:
        run.dataset.covariate_trouble = _review_noaa(runs, issue_of(run.days.last))


def _review_noaa(runs: NoaaRuns, issue: datetime) -> str | None:
    """Warn of what a forecast lacks. A day without any run is returned too, for an alert."""
    due, used = due_cycles(issue)[0], runs_used(runs, issue)
    if not used:
        trouble = (
            f"NOAA has no run for the 24 hours to {due:%Y-%m-%d %H:%M} UTC. The forecast has "
            "weather only as far as older runs reach."
        )
        logger.warning(trouble)
        return " ".join([trouble, *runs.faults[:1]])
    if (newest := max(used.values())) < due:
        times = (f"{cycle:%Y-%m-%d %H:%M}" for cycle in (due, newest))
        logger.warning("NOAA's run of %s UTC is not to be had, so that of %s stands in.", *times)
    if absent := sorted(set(runs.stations) - used.keys()):
        logger.warning("NOAA's newest run lacks these stations: %s.", ", ".join(absent))
    return None


def with_weather(run: Run, panel: Panel, source: str, horizon: int) -> tuple[Panel, Ints]:
    """The panel with that source's stored weather, and the (series, days) codes of its use."""
    days = DayRange(*(run.partitions.day(step // 24) for step in (panel.start, panel.stop - 1)))
    covariates: dict[str, Floats] = {}
    foresight = np.zeros(len(days), dtype=bool)
    for batch in run.partitions.batches(days, months=6):
        stored = run.store.scan(WEATHER, DayRange.spanning(batch))
        rows = (
            arrays.with_positions(stored, run, days, "origin", LEAD + 23)
            .filter(pl.col("source") == source, LEAD.le(horizon))
            .select(*arrays.POSITION, "covariate", "value", "is_foresight")
            .collect()
        )
        foresight[rows.filter("is_foresight")["_offset"].unique()] = True
        for (name,), part in rows.partition_by("covariate", as_dict=True).items():
            if name not in covariates:
                covariates[name] = arrays.nan_array(run, days, 24 + horizon)
            arrays.scatter(covariates[name], part, "value")

    known = np.zeros((len(panel.values), len(days)), dtype=bool)
    for name, values in covariates.items():
        _fill_totals(values, panel)
        values[~arrays.covariate_allowed(run, name)] = np.nan
        known |= ~np.isnan(values[..., 24:]).all(axis=2)
    codes = np.where(known, np.where(foresight, arrays.FORESIGHT, arrays.GIVEN), arrays.MISSING)
    codes[~arrays.covariate_allowed(run, None)] = arrays.NOT_ASKED
    return replace(panel, vintages=dict(sorted(covariates.items()))), codes


def _fill_totals(values: Floats, panel: Panel) -> None:
    """A total without values of its own gets its children's, weighted by that day's load."""
    load = np.nan_to_num(panel.values).reshape(len(values), -1, 24).mean(axis=2, keepdims=True)
    parents = np.asarray(panel.hierarchy.parents)
    for total in sorted(set(parents) - {-1}, reverse=True):
        children = parents == total
        weights = np.where(np.isnan(values[children]), 0, load[children])
        covered = weights.sum(axis=0)
        enough = (covered > 0) & (covered >= _LEAST_LOAD_COVERED * load[children].sum(axis=0))
        weighted = (weights * np.nan_to_num(values[children])).sum(axis=0)
        np.divide(weighted, covered, out=values[total], where=enough & np.isnan(values[total]))


def _is_used(run: Run) -> bool:
    return any(map(run.dataset.takes_covariates, run.models))


def _replace(run: Run, rows: pl.DataFrame, keys: Mapping[date, int], days: list[date]) -> None:
    held = run.store.keys(WEATHER, DayRange.spanning(days))
    stale = [day for day in days if keys.get(day) != held.get(day)]
    if stale and record.reopened_days(run):
        record.keep_superseded_inputs(run, WEATHER, stale)
    run.store.replace_days(WEATHER, with_input_keys(rows, keys, stale), stale)


def _read(
    run: Run, source: str | NoaaRuns, days: Collection[date], horizon: int | None = None
) -> pl.DataFrame:
    settings = run.settings
    rows = read_weather(
        source,
        run.nodes["series_id"].to_list(),
        days,
        horizon or settings.horizon,
        run.dataset.home.downloads,
        url=settings.weather_url or None,
        origin_of=run.partitions.end,
        issue_of=run.dataset.issue_moment,
    )
    return run.partitions.assign(rows.with_columns(source=pl.lit(source_label(run))), "origin")


def _fetched_days(run: Run) -> set[date]:
    """The days already fetched from Open-Meteo at least as far ahead as the horizon."""
    rows = run.store.scan(WEATHER, run.history_days).filter(
        pl.col("source") == OPEN_METEO, LEAD.ge(run.settings.horizon)
    )
    return set(rows.select(PARTITION_DAY).unique().collect().to_series())
