"""People's adjustments, and whether they have helped."""

from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any

import polars as pl

from hts_pipeline.days import DayRange
from hts_pipeline.pipeline.adjustments.effects import (
    adjustment_rows,
    adjustments_by_origin,
    adjustments_in_force,
)
from hts_pipeline.pipeline.adjustments.time_spans import format_times
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.warehouse.adjustment_tables import BAD, CHANGES, OUTSIDE
from hts_pipeline.warehouse.table import PARTITION_DAY

_SCORES = {"steps": pl.UInt32(), "mae": pl.Float64(), "untouched_mae": pl.Float64()}
_MOST_IMPUTED, _MOST_DESCRIBED = 0.1, 5


def list_adjustments(dataset: Dataset, until: date = date.max) -> pl.DataFrame:
    """Every adjustment, with its record.

    Args:
        dataset: The home's.
        until: Leave out what was entered on later forecasts, and score no later partition.

    Returns:
        The rows of `adjustments`; `start` and `end`, as text on the series' clock; and, at that
        series and over all leads, the `steps` scored, their `mae`, and the published forecast's
        `untouched_mae` on the same. Adjustments that overlap share their scores.
    """
    rows = adjustment_rows(dataset).filter(pl.col("made_on_day") <= until)
    scores = pl.DataFrame(schema={"id": pl.Int32(), **_SCORES})
    for found in (_change_scores(dataset, rows, until), _outside_scores(dataset, rows, until)):
        scores = scores if found is None else scores.vstack(found.cast(scores.schema))
    return _with_texts(dataset, rows).join(scores, on="id", how="left", maintain_order="left")


def describe(dataset: Dataset, row: Mapping[str, Any]) -> str:
    """One line for a `row` of `list_adjustments`."""
    what = f"{row['kind']} {row['amount']:,.10g}" if row["kind"] in CHANGES else row["kind"]
    when = f"{row['start']} to {row['end']}" if row["end"] else f"{row['start']} on"
    when = f"hours ending {when}" if dataset.is_demand else when
    where = f" at {row['series_id']}" if row["series_id"] else ""
    return f"#{row['id']}, {what}{where}, {when}: {' '.join(row['reason'].split())}"


def outcome_messages(dataset: Dataset, row: Mapping[str, Any]) -> Iterator[str]:
    """What to tell a user who has just entered or revoked a `row` of `list_adjustments`."""
    if row["kind"] == BAD:
        yield "The next run cleans that history again. Issued forecasts stay as they are."
    if row["kind"] == OUTSIDE and not row["revoked_at"]:
        yield "Runs now score it, and blend it in as far as its record warrants."
    if row["kind"] not in CHANGES or row["revoked_at"]:
        return
    day, names = row["made_on_day"], dataset.tables.names
    time, forecasts = pl.col(names.time), pl.col(f"untouched_{names.forecast}", names.forecast)
    rows = dataset.store.scan(dataset.tables.adjusted, DayRange(day, day)).filter(
        time.is_between(row["first_time"], row["last_time"] or time), series_id=row["series_id"]
    )
    before, after = rows.select(forecasts.mean()).collect().row(0)
    if before is None:
        yield "It starts after the newest forecast ends, and will show once one reaches it."
    else:
        digits = 0 if abs(before) >= 1000 else 2
        yield f"Its mean there is now {after:,.{digits}f}, and {before:,.{digits}f} untouched."
    if row["known_until"] >= row["first_time"] and not row["is_replay"]:
        yield "Times that have passed already are not scored."
    if not row["last_time"] and row["kind"] != "set" and not row["fade"]:
        yield (
            "Warning: Once the change is in the history the model learns it, and it counts twice. "
            "Revoke it then, or give --fade or --end."
        )


def adjustment_notices(dataset: Dataset, day: date, is_moved: bool = True) -> Iterator[str]:
    """What a reader of the dataset's forecast from `day` should know of its adjustments.

    They are not listed unless the series being read `is_moved` by them.
    """
    plan, held = (
        adjustments_by_origin(dataset, day).get(day),
        dataset.store.keys(dataset.tables.adjusted, DayRange(day, day)),
    )
    if held.get(day) != (plan and plan.key):
        yield "Warning: The adjusted forecast is behind its adjustments. The next run mends that."
    if not (plan and is_moved):
        return
    rows = _with_texts(dataset, adjustments_in_force(dataset, day)).to_dicts()
    yield from (f"ADJUSTED: {describe(dataset, row)}" for row in rows[-_MOST_DESCRIBED:])
    if len(rows) > _MOST_DESCRIBED:
        yield f"ADJUSTED: by {len(rows) - _MOST_DESCRIBED:,} more. See `hts adjust --list`."
    if seen := [f"#{row['id']}" for row in rows if _may_be_learnt(dataset, day, row)]:
        yield (
            f"Warning: The model has seen history with {', '.join(seen)} in it, so the change may "
            "count twice. Revoke it, or enter it again with --fade."
        )


def _may_be_learnt(dataset: Dataset, day: date, row: Mapping[str, Any]) -> bool:
    start = pl.select(dataset.partitions.frequency.steps(pl.lit(row["first_time"]))).item()
    is_seen = dataset.partitions.origin(day) - start >= dataset.partitions.steps
    return is_seen and row["kind"] != "set" and not row["fade"]


def _with_texts(dataset: Dataset, rows: pl.DataFrame) -> pl.DataFrame:
    zones = {}
    if dataset.is_demand and rows.height:
        nodes = dataset.scan(dataset.tables.nodes)
        zones = dict(nodes.select("series_id", "time_zone").collect().iter_rows())

    def local(name: str) -> pl.Series:
        cells = (
            format_times(dataset, rows[name].slice(place, 1), zones.get(series))[0]
            for place, series in enumerate(rows["series_id"])
        )
        return pl.Series(cells, dtype=pl.String)

    return rows.with_columns(start=local("first_time"), end=local("last_time"))


def _change_scores(dataset: Dataset, rows: pl.DataFrame, until: date) -> pl.DataFrame | None:
    if (rows := rows.filter(pl.col("kind").is_in(CHANGES))).is_empty():
        return None
    names, tables, time = dataset.tables.names, dataset.tables, pl.col(dataset.tables.names.time)
    days, day = DayRange(min(rows["made_on_day"]), until), pl.col(PARTITION_DAY)
    own, key = pl.col("series_id").is_in(set(rows["series_id"])), ["series_id", names.time]
    forecasts = {"mae": f"scored_{names.forecast}", "untouched_mae": f"untouched_{names.forecast}"}
    actuals = dataset.scan(tables.history, days).filter(
        own, pl.col("imputed_share") < _MOST_IMPUTED
    )
    is_counted = (
        (day >= pl.col("made_on_day"))
        & (time > pl.col("known_until"))
        & time.is_between("first_time", pl.col("last_time").fill_null(time))
        & ((day < pl.col("revoked_on_day")) | (time <= pl.col("scored_until"))).fill_null(True)
    )
    return (
        dataset.store.scan(tables.adjusted, days)
        .filter(own, pl.col(forecasts["mae"]) != pl.col(forecasts["untouched_mae"]))
        .select(*key, PARTITION_DAY, *forecasts.values())
        .join(actuals.select(*key, actual=names.value), on=key)
        .join(rows.lazy(), on="series_id")
        .filter(is_counted)
        .group_by("id")
        .agg(
            steps=pl.len(),
            **{name: (pl.col(x) - pl.col("actual")).abs().mean() for name, x in forecasts.items()},
        )
        .collect()
    )


def _outside_scores(dataset: Dataset, rows: pl.DataFrame, until: date) -> pl.DataFrame | None:
    """By file: the outside forecast's scores wherever it has rows, even if a later one won."""
    if not (rows["kind"] == OUTSIDE).any():
        return None
    tables, key = dataset.tables, ["series_id", PARTITION_DAY]
    name, days = f"outside_{tables.names.steps}", DayRange(date.min, until)
    steps, scores = pl.col(name), {"mae": "outside_mae", "untouched_mae": f"mae_on_{name}"}
    return (
        dataset.store.scan(tables.metrics, days)
        .drop_nulls(name)
        .select(*key, name, *scores.values())
        .join(
            dataset.store.scan(tables.outside, days).select(*key, id="adjustment").unique(), on=key
        )
        .group_by("id")
        .agg(
            steps=steps.sum(),
            **{own: (pl.col(x) * steps).sum() / steps.sum() for own, x in scores.items()},
        )
        .collect()
    )
