"""`hts init`: reads a user's source once, and describes it in a home's settings."""

from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from hts_pipeline.autoforecast.request import request_of
from hts_pipeline.datasets.own.dataset import OwnDataset
from hts_pipeline.datasets.own.source import OwnSource, leaf_rows, read_source
from hts_pipeline.days import DayRange
from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.frequency import DAY, infer_frequency
from hts_pipeline.hierarchy.keys import parse_levels
from hts_pipeline.home import Home
from hts_pipeline.pipeline.run import Run
from hts_pipeline.settings import Grid, checked, describe_dataset, stored_dataset

# What the tables' columns, values and partitions follow from.
_SCHEMA_SETTINGS: dict[str, Any] = {
    **dict.fromkeys(["value", "levels", "keys", "covariates", "categories"], True),
    "grid": {"months", "seconds", "time_zone"},
}


def initialise(
    home: Home, source: str, described: dict[str, Any], models: list[str], **settings: Any
) -> OwnDataset:
    """Nothing is written unless the source can be read and forecast as described."""
    earlier = stored_dataset(home)
    if earlier is None and home.has_tables:
        raise InputError(f"The home {home.folder} holds EIA's data. Choose another --home.")
    source = _absolute(source)
    groupings = parse_levels(described["levels"]) if described.get("levels") else [()]
    found = {"keys": groupings[-1], "longest_horizon": settings["horizon"]}
    draft = checked(home, {"dataset": described | found}, ["dataset"]).dataset
    assert draft
    request = request_of(draft, settings["horizon"], models)
    given = read_source(source, draft, request)
    table = leaf_rows(given, draft)
    hierarchy = request.hierarchy_of(table)[0]
    grid = _grid_of(table[request.time], draft.reading.get("time_zone"))
    found = {"level_names": tuple(hierarchy.levels), "categories": request.categories_in(table)}
    subtotals = _series(given, draft.keys) - _series(table, draft.keys)
    if earlier and home.has_tables and draft.reading.get("subtotals") == "drop":
        subtotals |= set(earlier.subtotals)
    draft = draft.model_copy(update=found | {"grid": grid, "subtotals": tuple(sorted(subtotals))})
    if earlier and home.has_tables:
        # A source that keeps only recent rows starts later, but is still on the same grid.
        longest = max(earlier.longest_horizon, draft.longest_horizon)
        is_alike = draft.model_dump(include=_SCHEMA_SETTINGS) == earlier.model_dump(
            include=_SCHEMA_SETTINGS
        )
        draft = draft.model_copy(update={"grid": earlier.grid, "longest_horizon": longest})
        if not is_alike:
            raise InputError(
                f"The home {home.folder} holds tables with other levels, values, covariates or "
                "times. Choose another --home."
            )
    free, fixed = request.models_for(hierarchy)
    values = {name: value for name, value in settings.items() if value} | {
        "source": source,
        "dataset": draft.model_dump(mode="json", exclude_defaults=True),
        **({"models": free} if free else {}),
        **({"levels": {name: {"model": model} for name, model in fixed.items()}} if fixed else {}),
    }
    dataset = OwnDataset(home, checked(home, values, values))
    dataset.source = OwnSource(dataset, table)
    newest, partitions = dataset.source.newest_day(), dataset.partitions
    if newest < dataset.first_forecastable_day:
        raise InputError(
            f"A home needs {dataset.lookbacks.least} whole {partitions.noun}s of history, and the "
            f"source has {partitions.number(newest) + 1}."
        )
    dataset.check_inputs(Run(dataset, DayRange(newest, newest)))
    if draft.holidays:
        from hts_pipeline.forecasting.univariate.calendar_terms import calendar_terms

        calendar_terms(draft.holidays, partitions.frequency, 0, 1)
    describe_dataset(home, values | {"simulated": dataset.is_simulated})
    return dataset


def _series(table: pl.DataFrame, keys: tuple[str, ...]) -> set[tuple[str, ...]]:
    return set(table.select(pl.col(keys).fill_null("")).unique().rows())


def _absolute(source: str) -> str:
    """The schedule runs in another folder."""
    scheme, is_url, rest = source.partition(":///")
    if is_url and scheme.lower().startswith("sqlite"):
        return f"{scheme}:///{Path(rest).expanduser().resolve()}"
    return source if "://" in source else str(Path(source).expanduser().resolve())


def _grid_of(times: pl.Series, time_zone: str | None) -> Grid:
    """The times' frequency, made to start with the first step of a day or longer period."""
    if times.dtype.is_integer():
        raise InputError(
            f"Column {times.name!r} holds plain numbers, and a schedule needs dates. "
            "If they are dates, write them as such; `hts forecast` takes numbered periods."
        )
    frequency = infer_frequency(times)[0]
    if frequency.calendar:
        raise InputError(
            f"These {frequency.name} periods follow a business calendar, which a home's schedule "
            "cannot. `hts forecast` takes them."
        )
    if frequency.days >= 1:
        frequency = infer_frequency(times.dt.date())[0]
        first, first_day = frequency.first, frequency.spans([0])[0][0]
    elif frequency.per_day == 1:
        raise InputError(
            f"Partitions are days, which these {frequency.name} times do not fill with equally "
            "many steps. Total them by day, or use `hts forecast`."
        )
    else:
        stamps = frequency.stamps(range(-frequency.per_day - 1, 1))
        first_day = frequency.first.date()
        opens = datetime.combine(first_day, time(), frequency.first.tzinfo)
        if frequency.time_zone and not frequency.open_slots:
            # Days all have as many steps. They end at midnight in summer, and so never after it.
            offsets = (opens.replace(month=month, day=1).utcoffset() for month in (1, 7))
            opens = opens.replace(tzinfo=UTC) - max(filter(None, offsets), default=timedelta())
        first = next((stamp for stamp in stamps if stamp >= opens), frequency.first)
    return Grid(
        first=first.isoformat(),
        first_day=first_day,
        months=frequency.step if frequency.unit == "month" else 0,
        seconds=0 if frequency.unit == "month" else frequency.step * 86_400 / DAY,
        open_slots=frequency.open_slots,
        month_end=frequency.month_end,
        time_zone=time_zone or frequency.time_zone or "UTC",
    )
