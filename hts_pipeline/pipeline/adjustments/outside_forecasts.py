"""Somebody else's forecasts: read from a user's file, and from storage as each origin saw them."""

from collections.abc import Callable
from datetime import date, datetime
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.days import DayRange
from hts_pipeline.errors import InputError
from hts_pipeline.files import NUMBER, TEXT, TIME, Kind, read_table
from hts_pipeline.files.local_times import in_zone
from hts_pipeline.hierarchy.naming import first_few
from hts_pipeline.pipeline.adjustments.effects import adjustment_rows
from hts_pipeline.pipeline.adjustments.time_spans import localize
from hts_pipeline.pipeline.arrays import nan_array
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.run import Run

_ID, _ISSUED = "series_id", "issued_at"
Node = dict[str, Any]


def read_outside(run: Run, days: DayRange, horizon: int) -> Floats:
    """The newest value that each origin could use.

    Args:
        run: Its series are the rows.
        days: The partitions at whose ends the origins are.
        horizon: The steps to read after each.

    Returns:
        (series, origins, horizon), NaN where nothing had been supplied.
    """
    partitions, names, values = run.partitions, run.tables.names, nan_array(run, days, horizon)
    leads = ceil(horizon / partitions.steps)
    aimed_at = DayRange(days.first, partitions.shift(days.last, leads))
    files = adjustment_rows(run.dataset).select("revoked_on_day", adjustment="id")
    rows = run.store.scan(run.tables.outside, aimed_at).collect().join(files, on="adjustment")
    if rows.is_empty():
        return values
    origins = partitions.days(days)
    rows = rows.sort("usable_from", "adjustment").select(
        pl.col("series_id").cast(run.hierarchy.id_type, strict=False).to_physical().alias("node"),
        step=partitions.frequency.steps(pl.col(names.time)) - partitions.origin(origins[0]),
        value=names.forecast,
        first=pl.lit(pl.Series(origins)).search_sorted(pl.col("usable_from"), "left"),
        last=pl.lit(pl.Series(origins)).search_sorted(
            pl.col("revoked_on_day").fill_null(origins[-1]), "right"
        ),
    )
    for lead in range(leads):
        origin = pl.col("step") // partitions.steps - lead
        known = (
            rows.with_columns(origin=origin, step=pl.col("step") - origin * partitions.steps)
            .filter(pl.col("origin").is_between("first", "last", "left"), pl.col("step") < horizon)
            .drop_nulls("node")
            .unique(["node", "origin", "step"], keep="last")
        )
        values[*(np.asarray(known[name]) for name in ("node", "origin", "step"))] = known["value"]
    return values


def read_outside_file(
    dataset: Dataset, path: Path, series: Node | None, find: Callable[[str], Node], **reading: Any
) -> pl.DataFrame:
    """Read and check the file.

    Args:
        dataset: The home's.
        path: With `series_id` or the keys, the time, `forecast`, and optionally `issued_at`.
        series: The row of `hierarchy_nodes` that a file without series is of.
        find: Gives such a row for an id or a name.
        reading: Options of `read_table`.

    Returns:
        `series_id`, `step`, `forecast`, and `usable_from`, which is null without `issued_at`.
    """
    names, own = dataset.tables.names, dataset.settings.dataset
    keys = dict(zip(own.keys if own else (), dataset.tables.keys, strict=True))
    times = [names.time, f"{names.time}_local", "time", *([own.time] if own else [])]
    values = [names.forecast, "forecast", *([own.value] if own else [])]
    kinds: dict[str, Kind] = dict.fromkeys([*times, _ISSUED], TIME) | dict.fromkeys(values, NUMBER)
    kinds |= dict.fromkeys([_ID, *keys], TEXT)
    table = read_table(path, kinds, optional=kinds, may_be_empty=keys, **reading)
    time, value = (next((n for n in choices if n in table), None) for choices in (times, values))
    if not time or not value:
        raise InputError(f"{path} has no column {names.forecast if time else times[-1]!r}.")
    if (table := table.drop_nulls(value)).is_empty():
        raise InputError(f"{path} has no values under {value!r}.")
    if dataset.is_demand and (table[value] <= 0).any():
        raise InputError(f"{path} has demand of zero or less. Leave such cells empty.")

    rows = pl.DataFrame({"time": table[time], "forecast": table[value]}).with_columns(
        _nodes(dataset, table, keys, series, find),
        issued=_moments(dataset, table[_ISSUED]) if _ISSUED in table else None,
    )
    rows = pl.concat(_with_steps(dataset, part, path) for part in rows.partition_by("time_zone"))
    if (twice := rows.filter(pl.struct(_ID, "step", "issued").is_duplicated())).height:
        raise InputError(
            f"{path} has several rows for {twice[_ID][0]} at {twice['time'][0]}. If they are of "
            f"different issues, give a column {_ISSUED}."
        )
    usable = {
        moment: _first_issued(dataset, moment) for moment in rows["issued"].drop_nulls().unique()
    }
    first = pl.Series([usable.get(moment) for moment in rows["issued"]], dtype=pl.Date)
    return (
        rows.with_columns(usable_from=first)
        .sort("issued")
        .select(_ID, "step", "forecast", "usable_from")
        .unique([_ID, "step", "usable_from"], keep="last", maintain_order=True)
    )


def _nodes(
    dataset: Dataset,
    table: pl.DataFrame,
    keys: dict[str, str],
    series: Node | None,
    find: Callable[[str], Node],
) -> pl.DataFrame:
    """Each row's `series_id` and `time_zone`."""
    nodes = dataset.store.scan(dataset.tables.nodes).collect()
    if _ID in table and _ID not in keys:
        known = set(nodes[_ID])
        ids = table[_ID].replace({n: find(n)[_ID] for n in table[_ID].unique() if n not in known})
    elif keys.keys() & set(table.columns):
        blank = (pl.lit(None, pl.String).alias(key) for key in keys if key not in table)
        given = table.with_columns(blank).select(list(keys)).rename(keys)
        found = given.join(nodes, given.columns, "left", nulls_equal=True, maintain_order="left")
        if (ids := found[_ID]).has_nulls():
            labels = given.filter(ids.is_null()).unique(maintain_order=True).rows()
            raise InputError(
                f"Not in the hierarchy: {first_few('/'.join(filter(None, row)) for row in labels)}."
            )
    elif series:
        ids = pl.repeat(series[_ID], table.height, eager=True)
    else:
        raise InputError(f"Name the series, or give the file a column {', '.join(keys) or _ID}.")
    if series and (ids != series[_ID]).any():
        raise InputError(f"The file has other series than {series[_ID]}. Name none, to take all.")
    if outside := set(ids) - set(nodes[_ID]):
        raise InputError(f"No outside forecast can be blended at {first_few(sorted(outside))}.")
    zones = nodes.select(_ID, time_zone="time_zone" if dataset.is_demand else pl.lit(""))
    return ids.alias(_ID).to_frame().join(zones, on=_ID, how="left", maintain_order="left")


def _with_steps(dataset: Dataset, rows: pl.DataFrame, path: Path) -> pl.DataFrame:
    """Add each row's `step`. The rows share a time zone, which times without an offset are in."""
    frequency, times = dataset.partitions.frequency, rows["time"]
    if not times.dtype.is_temporal() or (times.dtype == pl.Date and frequency.days < 1):
        raise InputError(f"{path} needs {frequency.name} times, and has {times[0]}.")
    zone, has_zone = rows["time_zone"][0] or frequency.time_zone, _zone_of(times)
    if has_zone and not zone:
        raise InputError(f"This data's times have no zone, so leave the offsets out of {path}.")
    times = times if has_zone else times.cast(pl.Datetime("us"))
    if zone and not has_zone:
        times = in_zone(times, [rows[_ID], rows["issued"]], zone)
        if not _zone_of(times):
            times = times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    steps = pl.select(frequency.steps(pl.lit(times))).to_series()
    stamps = frequency.stamps(steps.fill_null(0).to_numpy())
    if frequency.days < 1:
        is_off = stamps.dt.epoch("us").ne_missing(times.dt.epoch("us"))
    else:  # A month may be named by any of its days, since files differ in that.
        is_off = (stamps.dt.date() != times.dt.date()) & (
            frequency.unit != "month" or frequency.step > 1
        )
    if is_off.any():
        raise InputError(
            f"{path} has {rows['time'].filter(is_off)[0]}, which is no time of this "
            f"{frequency.name} data."
        )
    return rows.with_columns(step=steps)


def _moments(dataset: Dataset, issued: pl.Series) -> pl.Series:
    """In UTC. Without an offset they are on the partitions' clock, and a date means its end."""
    if not issued.dtype.is_temporal():
        raise InputError(f"{_ISSUED} must hold dates or times, not {issued[0]}.")
    if issued.dtype == pl.Date:
        issued = issued.dt.offset_by("1d").cast(pl.Datetime("us"))
    if not _zone_of(issued):
        issued = localize(issued, dataset.partitions.time_zone, "latest")
    return issued.dt.convert_time_zone("UTC")


def _first_issued(dataset: Dataset, moment: datetime) -> date:
    """The first partition whose forecast goes out at that moment or later."""
    day = dataset.partitions.newest_ended(moment)
    return day if dataset.issue_moment(day) >= moment else dataset.partitions.shift(day, 1)


def _zone_of(times: pl.Series) -> str | None:
    return getattr(times.dtype, "time_zone", None)
