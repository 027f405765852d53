"""The zones' steps, wrapped so that a failure is a warning and does not stop the run."""

import logging
from collections.abc import Callable, Mapping, Set
from datetime import date
from typing import cast

from hts_pipeline.datasets.eia.dataset import EiaDataset
from hts_pipeline.datasets.eia.zones import checks, forecasts, history, scores
from hts_pipeline.pipeline.run import Run
from hts_pipeline.pipeline.steps.adjust import adjust_lower_level

logger = logging.getLogger(__name__)


def ingest(run: Run, requested: Set[date]) -> None:
    _run_step(history.ingest, run, requested)


def clean(run: Run, requested: Set[date]) -> None:
    _run_step(history.clean, run, requested)


def forecast(run: Run, requested: Set[date]) -> None:
    _run_step(forecasts.forecast, run, requested)
    if run.live and (overdue := checks.overdue(run.dataset, run.days.last)):
        cast(EiaDataset, run.dataset).zone_troubles.append(overdue)
        logger.warning("%s", overdue)
    adjust_lower_level(run, requested)


def score(run: Run, requested: Set[date]) -> None:
    _run_step(scores.score, run, requested)


def rebuild(run: Run, lost: Mapping[str, Set[date]]) -> None:
    """Make again the days that tables have `lost`, by name. No forecast is touched."""
    if days := lost.get(history.RAW.name):
        history.read_days(run, days)
    history.clean(run, lost.get(history.HISTORY.name, set()))
    scores.score(run, set())


def _run_step(
    step: Callable[[Run, Set[date]], list[str] | None], run: Run, requested: Set[date]
) -> None:
    """A failure of the home's own storage still stops the run, so that the next completes it."""
    troubles = cast(EiaDataset, run.dataset).zone_troubles
    try:
        troubles += (run.settings.zones and step(run, requested)) or []
    except OSError:
        raise
    except Exception as error:
        troubles.append(" ".join(str(error).split()) or type(error).__name__)
        logger.warning("Going on without the zones' newest rows. %s", troubles[-1])
