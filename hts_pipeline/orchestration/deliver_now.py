"""Delivers forecasts outside any Dagster run, and updates the alerts. It loads no Dagster."""

from collections.abc import Collection
from datetime import date

from hts_pipeline.delivery.dispatch import DeliveryOutcome, deliver
from hts_pipeline.orchestration import alerts
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.ownership import write_lease


def deliver_now(
    dataset: Dataset, again: Collection[date] = (), to: str | None = None
) -> list[DeliveryOutcome]:
    """Send what is owed, and the forecasts from the days in `again`, to all or `to` one.

    Returns:
        Each destination's outcome.
    """
    with dataset.home.locked(), write_lease(dataset):
        outcomes = deliver(
            dataset, [to] if to else dataset.settings.destinations, again, again=True
        )
    alerts.update_deliveries(dataset.home, {one.name: one.problem(dataset) for one in outcomes})
    return outcomes
