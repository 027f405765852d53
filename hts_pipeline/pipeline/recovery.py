"""Completes the rows that an interrupted run left, before the next one writes its own."""

import logging
from collections.abc import Collection
from dataclasses import replace
from datetime import date

from hts_pipeline.errors import HtsError
from hts_pipeline.pipeline.checks import checks_of
from hts_pipeline.pipeline.journal import JournalEntry, entries
from hts_pipeline.pipeline.ownership import record_ownership
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.steps import adjust, base, history, publish, reconcile, score
from hts_pipeline.settings import Settings
from hts_pipeline.warehouse.table import Table

logger = logging.getLogger(__name__)

# The settings that affect forecasts. The others hold addresses, with secrets, or worker counts.
_JOURNALED_SETTINGS = {
    *("models", "model_options", "guard", "methods", "horizon"),
    *("weather", "placements", "levels", "zones", "zone_delay_days"),
}


class Recovery:
    """Keeps one run's entry in the journal. It needs the home's lock, and `write_lease`."""

    def __init__(self, run: Run) -> None:
        """Complete other interrupted runs. An entry for this same request is resumed instead."""
        run.store.check(run.tables.all)
        settings = run.settings.model_dump(mode="json", include=_JOURNALED_SETTINGS)
        self._run, self._is_saved, self.completed = run, False, set[date]()
        self._entry = JournalEntry(
            days=run.days, live=run.live, reissue=run.reissue, settings=settings
        )
        for file, entry in entries(run.store).items():
            if file == self._entry.file(run.store):
                self._entry, self._is_saved = entry, True
            elif _complete_run(run, entry):
                file.delete()
                self.completed.update(run.partitions.days(entry.days))
        run.store.before_write = self._enter

    @property
    def has_forecast(self) -> bool:
        """Whether the request has changed forecasts of its days, which later steps must follow."""
        return self._entry.reached is not None

    def end(self, is_whole: bool) -> None:
        """Delete this run's entry and, if every step ran, the entries whose days it covered."""
        run = self._run
        record_ownership(run.dataset.home, run.store.place, run.settings)
        self._entry.file(run.store).delete()
        self._is_saved = False
        for file, entry in entries(run.store).items() if is_whole else ():
            owed = entry.forecast_days or ()
            if all(day in run.days for day in owed) and (run.reissue or not entry.reissue):
                file.delete()

    def _enter(self, table: Table, days: Collection[date]) -> None:
        """Called before each commit: save the entry, with how far its forecasts have come."""
        tables, asked, reached = self._run.tables, self._run.days, self._entry.reached
        if "issued_at" in table.schema:
            # Base forecasts are committed in order, and are whole before the next step starts.
            is_base = table is tables.base or table is tables.superseded[tables.base.name]
            if (newest := max(days) if is_base else asked.last) in asked:
                reached = max(newest, reached or newest)
        if not self._is_saved or reached != self._entry.reached:
            dataset = self._run.dataset
            record_ownership(dataset.home, dataset.store.place, dataset.settings)
            self._entry = self._entry.model_copy(update={"reached": reached})
            self._entry.save(dataset.store)
            self._is_saved = True


def _complete_run(run: Run, entry: JournalEntry) -> bool:
    """Rerun an entry's steps under its settings, except ingestion. Returns whether that worked."""
    days, tables = entry.forecast_days or entry.days, run.tables
    logger.warning(
        "An earlier run of %s did not finish. Completing its %s first.%s",
        entry.days,
        f"forecasts of {days}" if entry.forecast_days else "history",
        "" if entry.reached == entry.days.last else " Run it again for the rest.",
    )
    try:
        settings = Settings.model_validate(run.settings.model_dump() | entry.settings)
        dataset = type(run.dataset)(run.dataset.home, settings)
        dataset.store = run.store
        earlier = replace(run, dataset=dataset, days=days, live=entry.live, reissue=entry.reissue)
        requested = set(run.partitions.days(days))
        with run.progress.of("Completing the earlier run"):
            history.clean(earlier, requested)
            history.list_nodes(earlier, requested)
            history.add_up(earlier, requested)
            if entry.forecast_days:
                _check(earlier, tables.history)
                base.forecast(earlier, requested)
                reconcile.reconcile(earlier, requested)
                _check(earlier, tables.reconciled)
                publish.publish(earlier, requested)
                _check(earlier, tables.published)
                adjust.adjust(earlier, requested)
                score.score(earlier, requested)
                dataset.complete_lower_level(earlier, requested)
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


def _check(run: Run, table: Table) -> None:
    """Rows that a check stopped in their own run must not be published by the next."""
    for check in checks_of(run.dataset):
        if check.is_blocking and check.table is table and (finding := check.inspect(run)).bad_days:
            raise HtsError(f"{table.name} fails its {check.name} check. {finding.summary}")
