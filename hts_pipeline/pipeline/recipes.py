"""What a published forecast notes of itself, so that its paths can be drawn again."""

from collections.abc import Iterable
from datetime import date, datetime
from typing import Any, NamedTuple

import polars as pl
from pydantic import BaseModel

from hts_pipeline.days import DayRange
from hts_pipeline.forecasting.life_cycle import LifeCycle
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.settings import Settings
from hts_pipeline.warehouse.table import PARTITION_DAY, Table
from hts_pipeline.warehouse.tables import RECIPE

_SETTINGS_READ: Any = {"placements": True, "dataset": {"seed", "season"}}


class Recipe(BaseModel):
    """Which stored rows the paths were drawn from, and all else that they depend on.

    Attributes:
        revision: Cells that were replaced at this revision or a later one count as they were.
        steps: How many of the history were read.
        origins: How many origins' reconciled forecasts were read, its own included.
        absent_steps, absent_origins: The (start, stop) of those that had no rows.
        reported: By series, a last value that screening had replaced.
        life_cycles: The launches and ends that bore on it.
        settings: Those that shape the hierarchy, the seasons and the random draws.
    """

    revision: int = 0
    steps: int
    origins: int
    absent_steps: list[tuple[int, int]] = []
    absent_origins: list[tuple[int, int]] = []
    reported: dict[str, float] = {}
    life_cycles: tuple[LifeCycle, ...] = ()
    settings: dict[str, Any] = {}


class Issue(NamedTuple):
    """A published forecast. One from a release that kept no recipes has None."""

    day: date
    issued_at: datetime
    model: str
    method: str
    horizon: int
    recipe: Recipe | None


def settings_read(settings: Settings) -> dict[str, Any]:
    """The part of `settings` that a recipe keeps."""
    return settings.model_dump(mode="json", include=_SETTINGS_READ)


def with_settings_read(settings: Settings, read: dict[str, Any], horizon: int) -> Settings:
    """`settings` with a recipe's part `read`, and its forecast's `horizon`, put back."""
    own = settings.dataset and settings.dataset.model_copy(update=read.get("dataset"))
    return settings.model_copy(update=read | {"dataset": own, "horizon": horizon})


def issues_in(dataset: Dataset, tables: Iterable[Table], days: DayRange) -> list[Issue]:
    """The forecasts from those `days` in `tables` of published rows, oldest first."""
    rows = (
        pl.concat(dataset.store.scan(table, days) for table in tables)
        .filter(series_id=dataset.top)
        .group_by(PARTITION_DAY, "issued_at", "model", "method")
        .agg(pl.len(), pl.col(RECIPE.name).first())
        .sort(PARTITION_DAY, "issued_at")
        .collect()
    )
    return [
        Issue._make([*row, text and Recipe.model_validate_json(text)])
        for *row, text in rows.iter_rows()
    ]
