"""Line up the times of tables at several grains."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy import Periods, from_calendar, from_factors
from hts_pipeline.hierarchy.calendar import Grain, parse_grains
from hts_pipeline.hierarchy.grids import Grid, on_one_clock
from hts_pipeline.hierarchy.naming import first_few
from hts_pipeline.hierarchy.opening import Opening
from hts_pipeline.reconciliation.past import (
    StampedValues,
    actual_column,
    at_times,
    checked_history,
    times_of,
)


def stamped_at_last_step(
    grid: Grid,
    grain: str,
    periods: Periods,
    factors: Mapping[str, int] | None,
    week_start: str | None,
) -> Grid:
    """A period's residual is known only once its last step is, so that is its time for a fold."""
    times, finest = times_of(grid), periods.grains[-1]
    if grain == finest or not len(periods.starts[grain]):
        return grid
    if factors is None:
        coarse = Grain.named(grain, week_start)
        ends = coarse.next(coarse.floor(times))
        inside = ends.dt.offset_by("-1d" if ends.dtype == pl.Date else "-1us")
        return grid.at(Grain.named(finest, week_start).floor(inside))
    # A little short of the last step, since steps such as months differ in length.
    span = np.diff(on_one_clock(periods.starts[finest])[0]).mean() * (factors[grain] - 1.25)
    if times.dtype.is_numeric():
        return grid.at(times + span)
    stamps = times.cast(pl.Datetime("us")) if times.dtype == pl.Date else times
    return grid.at(stamps.dt.offset_by(f"{int(span)}us"))


def opening_of(
    folds: Sequence[Mapping[str, Grid]],
    residuals: Mapping[str, Grid],
    history: Grid | None,
    week_start: str | None,
    closed: Iterable[date],
) -> Opening:
    """The steps of the finest grain that are open. One with a past is never taken for closed."""
    finest = parse_grains(list(folds[0]), week_start)[-1]
    if any(parse_grains(list(grids), week_start)[-1] != finest for grids in folds):
        raise InputError(f"Every fold needs the same finest grain; the first has {finest.name}")
    steps = finest.floor(pl.concat(times_of(grids[finest.name]) for grids in folds))
    pasts = (grid.times for grid in (residuals.get(finest.name), history) if grid is not None)
    seen = [finest.floor(own) for own in pasts if own is not None and own.dtype == steps.dtype]
    return Opening.seen_in(finest, pl.concat([steps, *seen]), closed)


def periods_of(
    grids: Mapping[str, Grid], spacing: Opening | Mapping[str, int], week_start: str | None
) -> Periods:
    """The periods of the finest forecasts, which must be just those of the other forecasts.

    They follow the calendar's open steps, or have a fixed number of steps for each grain.
    """
    times = {grain: times_of(grid) for grain, grid in grids.items()}
    if isinstance(spacing, Opening):
        grains = parse_grains(list(grids), week_start)
        times = {g.name: g.starts(times[g.name]) for g in grains}
        steps = times[grains[-1].name]
        started = [grain for grain, own in times.items() if (own[:1] < steps[:1]).item()]
        until = spacing.after(steps).item()
        periods = from_calendar(
            steps, list(grids), week_start=week_start, keep_started=started, until=until
        )
    else:
        factors = spacing
        if factors.keys() != grids.keys() or 1 not in factors.values():
            raise InputError(f"Give a factor, 1 for the finest, for each of {first_few(grids)}")
        steps = times[min(factors, key=factors.__getitem__)]
        periods = from_factors(len(steps), factors)
        periods = replace(periods, starts={g: steps.gather(s) for g, s in periods.starts.items()})
    for grain, own in times.items():
        given, expected = on_one_clock(own, periods.starts[grain])
        if (extra := own.filter(~np.isin(given, expected))).len():
            raise InputError(
                f"The forecasts by {periods.grains[-1]} do not reach the end of the {grain} of "
                f"{first_few(extra)}; extend them, or drop those rows"
            )
        if (lacking := periods.starts[grain].filter(~np.isin(expected, given))).len():
            raise InputError(f"Missing from the forecasts: the {grain} of {first_few(lacking)}")
    return periods


def elapsed_parts(
    periods: Periods, history: Grid | None, model: str, models: list[str], opening: Opening
) -> dict[str, Floats]:
    """For each grain whose first period is under way, (series, periods) of what has happened."""
    finest = opening.grain
    first = periods.starts[finest.name][:1]
    elapsed = {}
    for grain, starts in periods.starts.items():
        if not (starts[:1] < first).all() or starts.is_empty():
            continue
        steps, _ = opening.between(starts[:1], first)
        if steps.is_empty():
            continue
        problem = f"The {grain} of {starts[0]} began before the first {finest.name} forecast"
        if history is None:
            raise InputError(f"{problem}; give the history since, or drop its rows")
        series = history.hierarchy
        stamped = history.at(finest.starts(times_of(history)))
        values = checked_history(history, actual_column(history, model, models))
        leaves = at_times(StampedValues(stamped, values), steps)[series.n_uppers :]
        if (lacking := np.flatnonzero(np.isnan(leaves).any(axis=1))).size:
            offenders = series.name(series.n_uppers + lacking)
            raise InputError(f"{problem}, and the history since is incomplete for {offenders}")
        elapsed[grain] = np.zeros((series.n_nodes, len(starts)))
        elapsed[grain][:, 0] = series.aggregate(leaves.sum(axis=1))
    return elapsed
