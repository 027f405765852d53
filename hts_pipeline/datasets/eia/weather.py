"""`weather`: each origin's covariates, as they could be known at its issue time."""

import logging
from collections.abc import Collection, Set
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.datasets.eia.tables import LEAD, TABLES
from hts_pipeline.days import DayRange, describe
from hts_pipeline.errors import InputError, SourceError
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.pipeline import arrays, record
from hts_pipeline.pipeline.keys import content_keys, keyed
from hts_pipeline.pipeline.run import Run
from hts_pipeline.settings import NO_WEATHER, OPEN_METEO
from hts_pipeline.sources.weather import read_weather
from hts_pipeline.warehouse.table import PARTITION_DAY

WEATHER = TABLES.covariates
# A total's covariate needs this share of its load to have one.
_LEAST_LOAD_COVERED = 0.5

logger = logging.getLogger(__name__)


def source_label(run: Run) -> str:
    return OPEN_METEO if run.settings.weather == OPEN_METEO else "file"


def check_weather_file(run: Run) -> None:
    """Refuse a file that cannot be read, or that lacks a covariate named in the settings."""
    if run.settings.weather != NO_WEATHER and not any(
        map(run.dataset.takes_covariates, run.models)
    ):
        logger.warning("None of these models uses weather: %s.", ", ".join(run.dataset.models))
    if run.settings.weather in (NO_WEATHER, OPEN_METEO):
        return
    known = set(_read(run, [run.days.first, run.days.last])["covariate"])
    for name, level in run.settings.levels.items():
        if known and (unknown := set(level.covariates or ()) - known):
            raise InputError(
                f"levels.{name}.covariates names {', '.join(sorted(unknown))}, but "
                f"{run.settings.weather} has {', '.join(sorted(known))}."
            )


def store_weather(run: Run, requested: Set[date]) -> None:
    if run.settings.weather == NO_WEATHER:
        return
    days = set(run.store.keys(TABLES.raw, run.history_days))
    held = run.store.keys(WEATHER, run.history_days)
    if run.settings.weather == OPEN_METEO:
        days -= _fetched_days(run) - requested
    # What a live forecast saw is part of its record.
    days -= held.keys() - record.replaceable_days(run, days)
    # Newest first: if the service throttles us, today's weather matters most.
    for batch in reversed(run.partitions.batches(days, months=12)):
        try:
            rows = _read(run, batch)
        except SourceError as error:
            lacking = describe(day for day in days if day <= batch[-1])
            logger.warning("Going on without new weather for %s. %s", lacking, error)
            return
        keys = content_keys(rows)
        stale = [day for day in batch if keys.get(day) != held.get(day)]
        if stale and record.reopened_days(run):
            _keep_originals(run, stale)
        run.store.replace_days(WEATHER, keyed(rows, keys, stale), stale)


def with_weather(run: Run, panel: Panel, source: str, horizon: int) -> tuple[Panel, Ints]:
    """The panel with that source's stored weather, and the (series, days) codes of its use."""
    days = DayRange(*(run.partitions.day(step // 24) for step in (panel.start, panel.stop - 1)))
    covariates: dict[str, Floats] = {}
    foresight = np.zeros(len(days), dtype=bool)
    for batch in run.partitions.batches(days, months=6):
        stored = run.store.scan(WEATHER, DayRange.spanning(batch))
        rows = (
            arrays.positioned(stored, run, days, "origin", LEAD + 23)
            .filter(pl.col("source") == source, LEAD.le(horizon))
            .select(*arrays.POSITION, "covariate", "value", "is_foresight")
            .collect()
        )
        foresight[rows.filter("is_foresight")["_offset"].unique()] = True
        for (name,), part in rows.partition_by("covariate", as_dict=True).items():
            if name not in covariates:
                covariates[name] = arrays.blank(run, days, 24 + horizon)
            arrays.scatter(covariates[name], part, "value")

    known = np.zeros((len(panel.values), len(days)), dtype=bool)
    for name, values in covariates.items():
        _fill_totals(values, panel)
        values[~arrays.allowed(run, name)] = np.nan
        known |= ~np.isnan(values[..., 24:]).all(axis=2)
    codes = np.where(known, np.where(foresight, arrays.FORESIGHT, arrays.GIVEN), arrays.MISSING)
    codes[~arrays.allowed(run, None)] = arrays.NOT_ASKED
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


def _keep_originals(run: Run, days: Collection[date]) -> None:
    published = run.store.scan(TABLES.published, DayRange.spanning(days))
    issued = published.select("origin", "issued_at").unique().collect()
    originals = record.rows_on_record(run, WEATHER, days).join(issued, on="origin")
    record.set_aside(run, WEATHER, originals)


def _read(run: Run, days: Collection[date]) -> pl.DataFrame:
    settings = run.settings
    rows = read_weather(
        settings.weather,
        run.nodes["series_id"].to_list(),
        days,
        settings.horizon,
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
