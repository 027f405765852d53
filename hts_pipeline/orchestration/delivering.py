"""A round of deliveries outside any Dagster run, with its alerts."""

from collections.abc import Collection
from datetime import date

from hts_pipeline.delivery.rounds import Outcome, deliver
from hts_pipeline.orchestration import alerts
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.ownership import write_lease


def deliver_now(
    dataset: Dataset, again: Collection[date] = (), to: str | None = None
) -> list[Outcome]:
    """Send what is owed, and the forecasts from the days in `again`, to all or `to` one.

    Returns:
        Each one's outcome.
    """
    with dataset.home.locked(), write_lease(dataset):
        outcomes = deliver(
            dataset, [to] if to else dataset.settings.destinations, again, again=True
        )
    alerts.report_deliveries(dataset.home, {one.name: one.problem(dataset) for one in outcomes})
    return outcomes
