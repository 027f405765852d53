"""`demand_raw`: the requested days afresh, and whatever history the home lacks."""

from collections.abc import Collection, Set
from datetime import date
from pathlib import Path

import polars as pl

from hts_pipeline.days import DAY, DayRange, describe
from hts_pipeline.errors import InputError, NotPublishedError
from hts_pipeline.forecasting.model import MIN_HISTORY_DAYS
from hts_pipeline.settings import is_simulated, remember
from hts_pipeline.sources.registry import open_source
from hts_pipeline.stages.calendar import forecastable, in_batches
from hts_pipeline.stages.keys import changed, content_keys, keyed, with_day
from hts_pipeline.stages.run import Run
from hts_pipeline.stages.steps.weather import check_weather_file
from hts_pipeline.warehouse.table import PARTITION_DAY
from hts_pipeline.warehouse.tables import DEMAND_RAW

# EIA asks operators to correct their reports within 30 days.
REVISION_DAYS = 35
SIMULATED_MARKER = "SIMULATED.txt"


def ingest(run: Run, requested: Set[date]) -> None:
    """Everything that can refuse the run is checked here, before the first write."""
    held = run.store.keys(DEMAND_RAW)
    simulated = _check_kind_of_data(run, is_empty=not held)
    check_weather_file(run)
    source = open_source(run.settings.source, run.home.downloads, run.settings.api_url)

    # The requested days come first, so that a mistake is known before years are downloaded.
    revisable = set(run.days.with_lookback(REVISION_DAYS))
    rows = with_day(source.read(revisable if requested else revisable - held.keys()))
    published = set(rows[PARTITION_DAY].unique())
    available = published if requested else published | held.keys()
    _check_days(run, source.address, available, held.keys())
    history = with_day(source.read(set(run.raw_days) - revisable - held.keys()))

    remember(run.home, source=run.settings.source, simulated=simulated)
    rows = history.vstack(_with_held_rows(run, rows))
    keys = content_keys(rows)
    for batch in in_batches(changed(keys, held), months=12):
        run.store.replace_days(DEMAND_RAW, keyed(rows, keys, batch), batch)


def _with_held_rows(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    """A revision can change a value, but a source that lacks a row does not delete it."""
    held = run.store.scan(DEMAND_RAW, run.days.with_lookback(REVISION_DAYS)).select(rows.columns)
    same_days = held.collect().join(rows, on=PARTITION_DAY, how="semi")
    return rows.vstack(same_days.join(rows, on=DEMAND_RAW.key, how="anti"))


def _check_kind_of_data(run: Run, is_empty: bool) -> bool:
    simulated = (Path(run.settings.source) / SIMULATED_MARKER).exists()
    if not is_empty and simulated != is_simulated(run.home):
        holds, offers = ("real", "simulated") if simulated else ("simulated", "real")
        raise InputError(
            f"The home {run.home.folder} holds {holds} data, and the source's is {offers}. "
            "They never mix: choose another --home."
        )
    return simulated


def _check_days(run: Run, address: str, published: Set[date], held: Collection[date]) -> None:
    wanted = list(run.days)
    if absent := [day for day in wanted if day not in published]:
        raise NotPublishedError(
            f"The source {address} has no complete data for {describe(absent)}."
        )
    known = {*published, *held}
    if too_early := set(wanted) - set(forecastable(wanted, known)):
        onward = DayRange(max(too_early), max(too_early) + MIN_HISTORY_DAYS * DAY)
        raise InputError(
            f"A forecast needs {MIN_HISTORY_DAYS} days of history, which the source lacks for "
            f"{describe(too_early)}. The first forecastable day is "
            f"{forecastable(onward, {*known, *onward})[0]}."
        )
