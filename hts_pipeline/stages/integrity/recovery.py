"""Completes the rows that an interrupted run left, before the next one writes its own."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING

from hts_pipeline.errors import HtsError
from hts_pipeline.settings import Settings
from hts_pipeline.stages.integrity.journal import Entry, entries
from hts_pipeline.stages.quality.checks import CHECKS
from hts_pipeline.warehouse import tables as t
from hts_pipeline.warehouse.table import Table

if TYPE_CHECKING:
    from hts_pipeline.stages.pipeline import Stage
    from hts_pipeline.stages.run import Run

logger = logging.getLogger(__name__)

# The others are addresses, which may hold secrets, or say only where the work is done.
_SHAPE_FORECASTS = {
    "models",
    "model_options",
    "guard",
    "methods",
    "horizon",
    "weather",
    "placements",
    "levels",
}
_FETCHED = {t.DEMAND_RAW.name, t.WEATHER.name}
_DEMAND = {t.DEMAND_CLEAN.name, t.HIERARCHY_DEMAND.name}
_BASE = {t.BASE_FORECASTS.name, t.SUPERSEDED[t.BASE_FORECASTS.name].name}
_RECORD = {table.name for table in (*t.FORECAST_TABLES, *t.SUPERSEDED.values())}


class Recovery:
    """Keeps one run's entry. Its methods need the home's lock."""

    def __init__(self, run: "Run") -> None:
        self._run = run
        settings = run.settings.model_dump(mode="json", include=_SHAPE_FORECASTS)
        self._entry = Entry(days=run.days, live=run.live, reissue=run.reissue, settings=settings)
        self._is_saved = False

    @property
    def has_forecast(self) -> bool:
        """Whether the request has changed forecasts of its days, which later stages must follow."""
        return self._entry.reached is not None

    def begin(self, stages: Sequence["Stage"]) -> None:
        """Complete other runs' rows. The same request needs no help: it goes on from its entry."""
        run = self._run
        run.store.before_write = self._enter
        for file, entry in entries(run.home).items():
            if file == self._entry.file(run.home):
                self._entry, self._is_saved = entry, True
            elif _completed(run, entry, stages):
                file.unlink()

    def end(self) -> None:
        """Drop this run's entry, and any other that it has made good."""
        run = self._run
        for file, entry in entries(run.home).items():
            owed = entry.forecast_days or ()
            if all(day in run.days for day in owed) and (run.reissue or not entry.reissue):
                file.unlink()

    def _enter(self, table: Table, days: Collection[date]) -> None:
        asked, reached = self._run.days, self._entry.reached
        if table.name in _RECORD:
            # Base forecasts are committed in order, and are whole before the next stage starts.
            newest = max(days) if table.name in _BASE else asked.last
            if newest in asked:
                reached = max(newest, reached or newest)
        if not self._is_saved or reached != self._entry.reached:
            self._entry = self._entry.model_copy(update={"reached": reached})
            self._entry.save(self._run.home)
            self._is_saved = True


def _completed(run: "Run", entry: Entry, stages: Sequence["Stage"]) -> bool:
    """Run the stages that need no source, under the entry's settings, as far as it had come."""
    days = entry.forecast_days or entry.days
    if entry.forecast_days:
        due = [stage for stage in stages if stage.name not in _FETCHED]
    else:
        due = [stage for stage in stages if stage.name in _DEMAND]
    rest = "" if entry.reached == entry.days.last else " Run it again for the rest."
    logger.warning(
        "An earlier run of %s did not finish. Completing its %s first.%s",
        entry.days,
        f"forecasts of {days}" if entry.forecast_days else "demand tables",
        rest,
    )
    try:
        settings = Settings.model_validate(run.settings.model_dump() | entry.settings)
        earlier = replace(run, settings=settings, days=days, live=entry.live, reissue=entry.reissue)
        for stage in due:
            with run.progress.of(f"{stage.activity} (earlier run)"):
                stage.load()(earlier, set(days))
            _check(earlier, stage)
    except OSError:
        raise
    except Exception as error:
        # Whatever stopped that run may stop it again, and must not hold up every later one.
        logger.warning(
            "That failed, so the tables may disagree on %s until a backfill of those days: %s",
            days,
            " ".join(str(error).split()),
        )
        return False
    return True


def _check(run: "Run", stage: "Stage") -> None:
    """Rows that a check stopped in their own run must not be published by the next."""
    for check in CHECKS:
        is_due = check.is_fault and any(check.table is table for table in stage.writes)
        if is_due and (finding := check.inspect(run)).bad_days:
            raise HtsError(f"{check.table.name} fails its {check.name} check. {finding.summary}")
