"""`explain` and `what_if`: a home's forecast of a series, which is named as for `hts show`."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from hts_pipeline.datasets import open_dataset
from hts_pipeline.days import DayRange
from hts_pipeline.errors import InputError
from hts_pipeline.explaining import explained, shifted
from hts_pipeline.home import Home
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.summaries import latest


def explain(series: str, home: Path | str | None = None, day: date | None = None) -> pl.DataFrame:
    """Why tomorrow's forecast is what it is or, for your own data, the coming period's.

    Args:
        series: An id or a name.
        home: The folder of `hts init` or `hts run`. By default $HTS_HOME, or ~/.hts.
        day: The partition from whose end the forecast was made. By default the newest.

    Returns:
        A row for each `driver` `against` a "typical" day and the "previous" forecast. Within each,
        `amount` sums to `forecast` less `reference`: in mean MW for demand, and otherwise as the
        period's total. A period of many steps has the same three at the forecast's peak too.

    Examples:
        >>> rows = hts.explain("ERCOT", home="grid").filter(against="typical")
        >>> rows["driver"].to_list()
        ['calendar', 'recent level']
        >>> round(rows["reference"][0] + rows["amount"].sum()) == round(rows["forecast"][0])
        True
    """
    dataset, day, node, published = _found(series, home, day)
    rows = explained(dataset, day, [node["series_id"]])
    if rows.is_empty():
        raise InputError("This forecast ends before tomorrow does. Give it a longer horizon.")
    if dataset.partitions.steps == 1:
        rows = rows.drop(pl.selectors.ends_with("_at_peak"))
    return rows.join(published.select(_labels(dataset)).head(1), how="cross")


def what_if(
    series: str,
    shifts: Mapping[str, float | str],
    home: Path | str | None = None,
    day: date | None = None,
) -> pl.DataFrame:
    """What the forecast would be with other covariates. Nothing is published or written.

    Args:
        series: An id or a name.
        shifts: For each covariate, the amount to add at every step, or a percentage such as "-10%".
        home: The folder of `hts init` or `hts run`. By default $HTS_HOME, or ~/.hts.
        day: The partition from whose end the forecast was made. By default the newest.

    Returns:
        A row for each step: its time, the published `forecast`, `what_if` and the `change`.

    Examples:
        >>> rows = hts.what_if("tea", {"price": "-10%"}, home="shop")
        >>> rows.height, (rows["what_if"] > rows["forecast"]).all()
        (8, True)
    """
    dataset, day, node, published = _found(series, home, day)
    names = dataset.tables.names
    values = pl.Series(names.in_unit("what_if"), shifted(dataset, day, node["series_id"], shifts))
    return published.select(
        pl.first(),
        names.forecast,
        values,
        (values - published[names.forecast]).alias(names.in_unit("change")),
        *_labels(dataset),
    )


def _found(
    series: str, home: Path | str | None, day: date | None
) -> tuple[Dataset, date, dict[str, Any], pl.DataFrame]:
    dataset = open_dataset(Home.at(home).existing())
    newest = latest.newest_origin_day(dataset, day)
    if day and day != newest:
        raise InputError(f"This home has no forecast from {day}. The one before is from {newest}.")
    node = latest.find_series(dataset, series)
    published = latest.series_forecast(dataset, node, newest, adjusted=False)
    code = node["series_id"]
    base = dataset.store.scan(dataset.tables.base, DayRange(newest, newest))
    if node["level"] in dataset.levels and base.filter(series_id=code).collect().is_empty():
        raise InputError(
            f"{code} has no history, so no model made its forecast. It follows the series that it "
            "is like: ask about those."
        )
    return dataset, newest, node, published


def _labels(dataset: Dataset) -> list[str]:
    return [dataset.tables.names.label, "provisional"]
