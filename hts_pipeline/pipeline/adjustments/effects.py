"""Reads the `adjustments` table, and works out which adjustments apply to each forecast."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.keys import digest
from hts_pipeline.pipeline.record import published_by_day
from hts_pipeline.warehouse.adjustment_tables import CHANGES

OPEN_END = 2**62
"""The `stop` of a range that has no end."""


@dataclass(frozen=True)
class Adjustment:
    """A row of `adjustments`, with its times as steps. Ranges end before their `stop`."""

    id: int
    series_id: str
    kind: str
    amount: float
    start: int
    stop: int
    fade: int | None
    made_on_day: date
    revoked_on_day: date | None
    scored_start: int
    scored_stop: int

    def is_in(self, day: date) -> bool:
        """Whether it applies to the forecast from `day`. Revoking spares earlier forecasts."""
        return self.made_on_day <= day < (self.revoked_on_day or date.max)


@dataclass(frozen=True)
class Effect:
    """What an adjustment does to one forecast: its amount there, and its steps.

    Its `repr` goes into stored input keys, so renaming it or a field recomputes adjusted rows.
    """

    id: int
    series_id: str
    kind: str
    amount: float
    start: int
    stop: int


@dataclass(frozen=True)
class OriginAdjustments:
    """The effects on one origin's forecast.

    Attributes:
        standing: Those in force now, which give the forecast that users see.
        scored: Those in force when each actual became known, which give the one that is scored.
        key: A digest of both and of the published forecast, stored as the rows' input key.
    """

    standing: list[Effect]
    scored: list[Effect]
    key: int


def adjustment_rows(dataset: Dataset) -> pl.DataFrame:
    """Every row of the dataset's `adjustments`, oldest first."""
    return dataset.store.scan(dataset.tables.adjustments).collect().sort("id")


def adjustments_of(dataset: Dataset, rows: pl.DataFrame, *kinds: str) -> list[Adjustment]:
    """Those `rows` of the dataset's `adjustments` that are of these `kinds`."""
    if (rows := rows.filter(pl.col("kind").is_in(kinds))).is_empty():
        return []

    def after(name: str) -> pl.Expr:
        return (dataset.partitions.frequency.steps(pl.col(name)) + 1).fill_null(OPEN_END)

    steps = rows.select(
        *("id", "series_id", "kind", "amount", "fade", "made_on_day", "revoked_on_day"),
        start=after("first_time") - 1,
        stop=after("last_time"),
        scored_start=after("known_until"),
        scored_stop=after("scored_until"),
    )
    return [Adjustment(**row) for row in steps.iter_rows(named=True)]


def effects(
    dataset: Dataset, adjustments: list[Adjustment], day: date, horizon: int, scored: bool = False
) -> list[Effect]:
    """The effects of adjustments on one forecast, clipped to its horizon and faded.

    Args:
        dataset: The home's.
        adjustments: Of the kinds in `CHANGES`.
        day: The partition at whose end the forecast starts.
        horizon: Its steps.
        scored: Give each step the adjustments that stood when it became known, and not those that
            stand now, so that neither making nor revoking one gains from hindsight.

    Returns:
        Those that reach into the horizon, oldest first.
    """
    origin, found = dataset.partitions.origin(day), []
    for one in adjustments:
        start, stop = max(one.start, origin), min(one.stop, origin + horizon)
        if scored and one.made_on_day <= day:
            start = max(start, one.scored_start)
            stop = stop if one.is_in(day) else min(stop, one.scored_stop)
        elif not one.is_in(day):
            continue
        # A fade assumes that the model learns the change linearly as it enters the history.
        seen = max(origin - one.start, 0) / dataset.partitions.steps
        learnt = seen / one.fade if one.fade else 0
        if start < stop and learnt < 1:
            amount = one.amount * (1 - learnt)
            if one.kind == "scale":
                amount = one.amount / (1 + learnt * (one.amount - 1))
            found.append(Effect(one.id, one.series_id, one.kind, amount, start, stop))
    return found


def adjustments_by_origin(
    dataset: Dataset, only: date | None = None
) -> dict[date, OriginAdjustments]:
    """The effects on each published forecast that has any, or on the one from `only`."""
    if not (changes := adjustments_of(dataset, adjustment_rows(dataset), *CHANGES)):
        return {}
    days, found = DayRange(only or min(one.made_on_day for one in changes), only or date.max), {}
    tables = (one for one in dataset.tables.lower if one.part_of == dataset.tables.published.name)
    lower = [dataset.store.keys(table, days) for table in tables]
    for day, held in published_by_day(dataset, days).items():
        standing, scored = (effects(dataset, changes, day, held.horizon, x) for x in (False, True))
        if standing or scored:
            published = held.key, held.settings, *(keys.get(day) for keys in lower)
            key = digest(published, standing, scored, release="")
            found[day] = OriginAdjustments(standing, scored, key)
    return found


def horizon_of(dataset: Dataset, day: date) -> int:
    """The steps of the forecast that was published from the end of `day`; 0 if there is none."""
    rows = dataset.store.scan(dataset.tables.published, DayRange(day, day))
    return int(rows.filter(series_id=dataset.top).select(pl.len()).collect().item())


def adjustments_in_force(dataset: Dataset, day: date) -> pl.DataFrame:
    """The adjustments that apply to one forecast.

    Args:
        dataset: The home's.
        day: The partition at whose end the forecast starts.

    Returns:
        Their rows of `adjustments`, with the amount that is left of any that fades.
    """
    rows = adjustment_rows(dataset)
    changes = adjustments_of(dataset, rows, *CHANGES)
    found = effects(dataset, changes, day, horizon_of(dataset, day)) if changes else []
    return rows.filter(pl.col("id").is_in([one.id for one in found])).with_columns(
        amount=pl.Series([one.amount for one in found], dtype=pl.Float64)
    )


def current_rows(
    dataset: Dataset, day: date, daily: bool = False, with_untouched: bool = False
) -> pl.DataFrame:
    """The forecast to use: adjusted if it has any adjustment, and otherwise as it was published.

    Args:
        dataset: The home's.
        day: The partition at whose end the forecast starts.
        daily: Give the local days' rows, for a dataset that has them.
        with_untouched: Keep the further columns of `adjusted_forecasts`, if the rows are from it.

    Returns:
        Rows in the columns of `published_forecasts`, or of `published_daily`.
    """
    tables, days = dataset.tables, DayRange(day, day)
    published = tables.daily if daily else tables.published
    adjusted = tables.adjusted_daily if daily else tables.adjusted
    assert published and adjusted
    columns = (adjusted if with_untouched else published).schema.names()
    rows = dataset.store.scan(adjusted, days).select(columns).collect()
    return rows if rows.height else dataset.scan(published, days).collect()
