"""Each coming day's chance of passing a level, or of being among the highest so far."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from hts_pipeline.datasets import open_dataset
from hts_pipeline.days import DAY, HOUR, DayRange
from hts_pipeline.errors import HtsError, InputError
from hts_pipeline.evaluation.chances import MONTH, Event, day_chances
from hts_pipeline.forecasting.panel import LEAST_TRUST_SCORED
from hts_pipeline.home import Home
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.summaries.paths import IssuedPaths, Node

logger = logging.getLogger(__name__)

_SCHEMA = pl.Schema(
    {
        "series_id": pl.String,
        "day": pl.Date,
        "chance": pl.Float64,
        "level": pl.Float64,
        "peak": pl.Float64,
        "likely_hour": pl.String,
        "hour_chance": pl.Float64,
    }
)


@dataclass(frozen=True)
class Chances:
    """`rows` are by series and day. `cautions` say what the chances leave out."""

    rows: pl.DataFrame
    cautions: list[str]


def chances_of(issued: IssuedPaths, nodes: Sequence[Node], event: Event) -> Chances:
    """The chance of an `event` for the `nodes`, under an `issued` forecast.

    The history counts up to the origin, as it now stands.
    """
    dataset, day = issued.dataset, issued.paths.day
    partitions, names = dataset.partitions, dataset.tables.names
    # A local day may begin in the partition before its own.
    start = max(min(event.start(day - DAY), day - DAY), partitions.first_day)
    lookback = 1 if dataset.is_demand else dataset.lookbacks.publishing
    read = partitions.back(DayRange(partitions.shift(start, 0), day), lookback)
    count = len(partitions.numbers(read)) * partitions.steps
    history = (
        dataset.scan(dataset.tables.history, read)
        .filter(pl.col("series_id").is_in([node["series_id"] for node in nodes]))
        .filter(1 - pl.col("imputed_share") > LEAST_TRUST_SCORED)
        .select(
            "series_id",
            step=partitions.frequency.steps(pl.col(names.time)) - partitions.origin(day) + count,
            value=names.value,
        )
        .collect()
    )
    found = []
    for node in nodes:
        known, own = np.full(count, np.nan), history.filter(series_id=node["series_id"])
        known[own["step"].to_numpy()] = own["value"].to_numpy()
        found.append(_of_series(issued, node, event, known))
    rows = pl.concat([_SCHEMA.to_frame(), *(one.rows for one in found)])
    return Chances(rows, list(dict.fromkeys(text for one in found for text in one.cautions)))


def _of_series(issued: IssuedPaths, node: Node, event: Event, known: np.ndarray) -> Chances:
    dataset, code, paths = issued.dataset, node["series_id"], issued.values(node)
    partitions, origin, cautions = dataset.partitions, len(known), []
    # The step after the horizon tells whether its last day is whole.
    steps = np.arange(-origin, len(paths) + 1)
    if dataset.is_demand:
        times = issued.stamps(steps).dt.convert_time_zone(node["time_zone"])
        days = (times - HOUR).dt.date().to_numpy()
    else:
        steps += partitions.origin(issued.paths.day)
        times = partitions.frequency.stamps(steps)
        days = partitions.frequency.spans(steps)[0].to_numpy()
        if np.isfinite(known).any() and not (known % 1 > 0).any():
            paths = paths.round()  # A count cannot pass 3 by being 3.2.
    stop = int(days.searchsorted(days[-1]))
    if days[stop - 1] <= days[origin - 1]:
        stop = len(days) - 1
        cautions.append("The horizon ends within a day, whose later values are left out.")
    found = day_chances(event, known, paths[: stop - origin], days[:stop])
    is_lacking = np.isnan(known[days[:origin] == days[origin]])
    if 2 * is_lacking.sum() > len(is_lacking) and days[stop - 1] > days[origin]:
        # The rest of a day, as of a zone whose data is late, says little of its peak.
        found = [one for one in found if one.day > days[origin].item()]
    if not found:
        return Chances(_SCHEMA.to_frame(), cautions)

    since = event.start(found[0].day)
    counted = known[days[:origin] >= np.datetime64(since)]
    if since < days[0].item():
        cautions.append(f"This home's history does not reach back to {since}.")
    elif lacking := int(np.isnan(counted).sum()):
        cautions.append(
            f"{lacking:,} of {code}'s {len(counted):,} values since {since} are missing or were "
            "rejected, and do not count."
        )
    if any(one.level is None for one in found):
        cautions.append("An empty level means that too few earlier peaks are known to set one.")
    rows = []
    for one in found:
        hour = f"{times[one.step]:%H:%M %Z}".strip(), one.step_chance
        rows.append((code, *one[:4], *(hour if partitions.steps > 1 else (None, None))))
    return Chances(pl.DataFrame(rows, _SCHEMA, orient="row"), cautions)


def chance(
    series: str | Sequence[str],
    *,
    above: float | None = None,
    top: int | None = None,
    since: date | str | None = None,
    day: date | str | None = None,
    adjusted: bool = True,
    home: Path | str | None = None,
) -> pl.DataFrame:
    """Each coming day's chance of passing a level, or of being among the highest so far.

    Args:
        series: One or more ids or names, as for `hts show`.
        above: The level that the day's peak must pass.
        top: Instead, how many daily peaks it must be among.
        since: With `top`: a day, a day of each year such as "06-01", or "month".
        day: The partition at whose end the forecast starts. By default, the newest.
        adjusted: Include any adjustments.
        home: The home's folder. By default `$HTS_HOME`, or `~/.hts`.

    Returns:
        One row per series and local day, or longer period: `chance`, the `level` to pass, the
        median `peak` and, for data finer than daily, its `likely_hour` with `hour_chance`.

    Raises:
        HtsError: The question is unclear, or there is no such forecast or series.

    Examples:
        >>> rows = hts.chance("ERCOT", top=1, since="month", home="grid")
        >>> rows.columns[1:7]
        ['series_id', 'day', 'chance', 'level', 'peak', 'likely_hour']
    """
    event = Event(above, top, since)
    issued = IssuedPaths.of(open_dataset(Home.at(home).existing()), day, adjusted=adjusted)
    return labelled_chances(issued, issued.nodes(series), event)


def labelled_chances(issued: IssuedPaths, nodes: Sequence[Node], event: Event) -> pl.DataFrame:
    """The rows of `chances_of`, labelled for a user, who is warned of what they leave out."""
    found = chances_of(issued, nodes, event)
    if found.rows.is_empty():
        raise InputError(f"The forecast from {issued.paths.day} ends before {event.since}.")
    has_hours = issued.dataset.partitions.steps > 1
    rows = found.rows if has_hours else found.rows.drop("likely_hour", "hour_chance")
    for caution in found.cautions:
        logger.warning("%s", caution)
    return issued.labelled(rows)


def monthly_peak_chances(
    dataset: Dataset, day: date, series_ids: Collection[str], adjusted: bool = False
) -> pl.DataFrame:
    """Each coming day's chance of being its month's highest so far.

    Args:
        dataset: The home's.
        day: The partition at whose end the forecast starts. Nothing later counts.
        series_ids: Those that the forecast lacks are left out.
        adjusted: Include any adjustments.

    Returns:
        The columns of `chance`, unlabelled. There are no rows for periods longer than a day, or if
        the paths cannot be had.
    """
    if dataset.partitions.stride != 1:
        return _SCHEMA.to_frame()
    try:
        issued = IssuedPaths.of(dataset, day, adjusted=adjusted)
    except HtsError:
        return _SCHEMA.to_frame()
    nodes = {node["series_id"]: node for node in issued.nodes(None)}
    chosen = [nodes[code] for code in series_ids if code in nodes]
    return chances_of(issued, chosen, Event(top=1, since=MONTH)).rows
