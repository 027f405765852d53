"""`weather`: each origin's covariates, as they could be known then."""

import logging
from collections.abc import Collection, Set
from datetime import date

import polars as pl

from hts_pipeline.days import DayRange, describe
from hts_pipeline.errors import InputError, SourceError
from hts_pipeline.settings import NO_WEATHER, OPEN_METEO
from hts_pipeline.sources.weather import read_weather
from hts_pipeline.stages.calendar import in_batches
from hts_pipeline.stages.integrity import record
from hts_pipeline.stages.keys import content_keys, keyed, with_day
from hts_pipeline.stages.run import Run
from hts_pipeline.stages.shapes.layout import LEAD
from hts_pipeline.warehouse.table import PARTITION_DAY
from hts_pipeline.warehouse.tables import DEMAND_RAW, PUBLISHED_FORECASTS, WEATHER

logger = logging.getLogger(__name__)


def source_label(run: Run) -> str:
    return OPEN_METEO if run.settings.weather == OPEN_METEO else "file"


def check_weather_file(run: Run) -> None:
    """Refuse a file that cannot be read, or that lacks a covariate named in the settings."""
    if run.settings.weather != NO_WEATHER and not any(map(run.takes_weather, run.models)):
        logger.warning("None of these models uses weather: %s.", ", ".join(run.models))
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
    days = set(run.store.keys(DEMAND_RAW, run.history_days))
    held = run.store.keys(WEATHER, run.history_days)
    if run.settings.weather == OPEN_METEO:
        days -= _fetched_days(run) - requested
    # What a live forecast saw is part of its record.
    days -= held.keys() - record.replaceable_days(run, days)
    # Newest first: if the service throttles us, today's weather matters most.
    for batch in reversed(in_batches(days, months=12)):
        try:
            rows = _read(run, batch)
        except SourceError as error:
            lacking = describe(day for day in days if day <= batch[-1])
            logger.warning("Going on without new weather for %s. %s", lacking, error)
            return
        keys = content_keys(rows)
        stale = [day for day in batch if keys.get(day) != held.get(day)]
        if run.reissue and stale:
            _keep_originals(run, stale)
        run.store.replace_days(WEATHER, keyed(rows, keys, stale), stale)


def _keep_originals(run: Run, days: Collection[date]) -> None:
    published = run.store.scan(PUBLISHED_FORECASTS, DayRange.spanning(days))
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
        run.home.downloads,
        url=settings.weather_url or None,
    )
    return with_day(rows.with_columns(source=pl.lit(source_label(run))), "origin")


def _fetched_days(run: Run) -> set[date]:
    """The days already fetched from Open-Meteo at least as far ahead as the horizon."""
    rows = run.store.scan(WEATHER, run.history_days).filter(
        pl.col("source") == OPEN_METEO, LEAD.ge(run.settings.horizon)
    )
    return set(rows.select(PARTITION_DAY).unique().collect().to_series())
