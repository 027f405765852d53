"""Split totals down in time, such as years into months or months into days."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import date
from functools import partial

import numpy as np
import polars as pl

from hts_pipeline.arrays import Bools, Floats
from hts_pipeline.errors import InputError, TooLittleEvidenceError
from hts_pipeline.hierarchy.calendar import Grain, seasons
from hts_pipeline.hierarchy.grids import MAX_CELLS, NIXTLA, Columns, Grid, long_table
from hts_pipeline.hierarchy.inputs import series_of
from hts_pipeline.hierarchy.keys import TOTAL
from hts_pipeline.hierarchy.opening import Opening
from hts_pipeline.hierarchy.tables import Frame, as_text, like, to_polars
from hts_pipeline.reconciliation.allocation import ShareRule, amounts, as_given, in_order_of
from hts_pipeline.reconciliation.column_roles import column_roles
from hts_pipeline.reconciliation.denton import smooth_ratios
from hts_pipeline.reconciliation.past import (
    StampedValues,
    actual_column,
    at_times,
    checked_history,
    known_slots,
    matching_column,
    times_of,
)
from hts_pipeline.reconciliation.rounding import nearest_units, round_parts
from hts_pipeline.reconciliation.shares import Groups

_USUAL_SEASON = {
    "hour": ("weekday", "hour"),
    "day": ("weekday",),
    "month": ("month",),
    "quarter": ("quarter",),
}


def allocate_in_time(
    totals: Frame,
    grain: str,
    to: str,
    *,
    history: Frame | None = None,
    forecasts: Frame | None = None,
    by: str | Sequence[str] = (),
    proportions: str = "prop_avg",
    window: int | None = None,
    whole: bool = False,
    smooth: bool | None = None,
    week_start: str | None = None,
    closed: Collection[date] = (),
    columns: Columns = NIXTLA,
    notify: Callable[[str], None] = lambda message: None,
) -> Frame:
    """Each series' totals, split into the steps of a finer grain.

    From history, a step weighs what steps alike in `by` did within the whole periods there.
    Weekdays and hours that the history or forecasts always skip get no step.

    Args:
        totals: The time and values, with an id unless there is one series.
        grain: The totals' grain, such as `month`.
        to: The finer grain, such as `day`.
        history: Actual values at the finer grain, whose shares are used.
        forecasts: Or forecasts at the finer grain, for the totals' periods.
        by: As for `allocate`. By default the same month or quarter of the year, the same weekday,
            or the same hour of the week.
        proportions: As for `allocate`.
        window: As for `allocate`.
        whole: Round to whole units that keep each total.
        smooth: Whether the level moves gradually across adjacent totals, by Denton's method. That
            is the default for months and quarters.
        week_start: The day on which weeks begin, if not Monday.
        closed: Dates that get no step.
        columns: The names of the tables' columns.
        notify: Is told which columns were copied, and which steps were taken as closed.

    Returns:
        A row for each series and step, in the same kind of frame.

    Examples:
        >>> budget = pl.DataFrame({"ds": [2025], "plan": [100]})
        >>> quarters = ["2024Q1", "2024Q2", "2024Q3", "2024Q4"]
        >>> sales = pl.DataFrame({"ds": quarters, "y": [1, 2, 3, 4]})
        >>> hts.allocate_in_time(budget, "year", "quarter", history=sales)["plan"].round().to_list()
        [10.0, 20.0, 30.0, 40.0]
    """
    rule = ShareRule.checked(history, forecasts, by, proportions, window)
    coarse, fine = (Grain.named(name.lower(), week_start) for name in (grain, to))
    if fine.seconds >= coarse.seconds:
        raise InputError(f"Cannot split the grain {grain} into {to}, which is not finer")
    if history is not None and not rule.by:
        rule = replace(rule, by=_usual_season(coarse, fine))
    what, frame = ("history", history) if forecasts is None else ("forecasts", forecasts)
    plan, table = to_polars(totals, "totals", [columns.time]), to_polars(frame, what)
    if is_single := columns.id not in plan and columns.id not in table:
        plan, table = (t.with_columns(pl.lit(TOTAL).alias(columns.id)) for t in (plan, table))
    if coarse.name == "year" and _are_years(plan[columns.time]):
        plan = plan.with_columns(pl.col(columns.time).cast(pl.String).str.to_date("%Y"))
    series = series_of(plan, "totals", columns.id)
    grid = Grid.of(plan, series, "totals", columns)
    table = to_polars(table, what, [columns.id])
    source = Grid.of(
        table.filter(as_text(table[columns.id]).is_in(series.ids)), series, what, columns
    )
    if grid.cutoffs is not None or source.cutoffs is not None:
        raise InputError(f"Allocation in time takes one fold at a time; drop {columns.cutoff!r}")
    observed = fine.starts(times_of(source))
    starts = coarse.starts(times_of(grid))
    if starts.dtype == pl.Date and observed.dtype != pl.Date:
        zone = getattr(observed.dtype, "time_zone", None)
        starts = starts.cast(pl.Datetime("us")).dt.replace_time_zone(zone)
    fine.check_fits(coarse, pl.concat([starts, coarse.next(starts)]))
    if series.n_nodes * len(starts) * (coarse.seconds // fine.seconds) > MAX_CELLS:
        raise InputError(f"The result would be over the limit of {MAX_CELLS:,} values")
    opening = Opening.seen_in(fine, observed, closed)
    if opening.description:
        notify(f"Taken as closed: {opening.description}")
    steps, groups = _steps(starts, coarse, opening)
    if (shut := np.setdiff1d(np.arange(len(starts)), groups.of)).size:
        raise InputError(f"The {grain} of {starts[int(shut[0])]} is closed; drop its total")
    source = source.at(observed)
    keep = grid.present[:, groups.of]

    if smooth is None:
        smooth = fine.name in ("month", "quarter")
    adjacent = _adjacent(starts, coarse) & smooth
    roles = column_roles(grid)
    roles.report(notify)

    results: dict[str, np.ndarray] = {}
    for name, model, given in amounts(grid, roles):
        if forecasts is None:
            past = checked_history(source, actual_column(source, model, grid.value_names))
            known = next(known_slots(source, None, window))
            profile = partial(
                _profile, observed[known], past[:, known], steps, coarse, opening, rule
            )
            weights = profile(detrend=False)
            problem = f"The history has no whole {grain} that shows the share of"
        else:
            values = source.values(matching_column(source, model, grid.value_names))
            weights = at_times(StampedValues(source, values), steps)
            problem = "Missing from the forecasts:"
        if (lacking := np.argwhere(np.isnan(weights) & keep)).size:
            row, step = lacking[0].tolist()
            raise TooLittleEvidenceError(f"{problem} {series.ids[row]!r} at {steps[step]}")
        sums = np.nan_to_num(given.T)
        shares = groups.shares(np.nan_to_num(weights.T))
        if adjacent.any():
            # Growth within the history's years would come back as a fall at each New Year.
            indicator = np.nan_to_num((profile(detrend=True) if forecasts is None else weights).T)
            smoothed = indicator * smooth_ratios(indicator, groups, grid.values(model).T, adjacent)
            shares = np.where(np.isnan(smoothed), shares, groups.shares(np.nan_to_num(smoothed)))
        if whole:
            units = nearest_units(sums)
            results[name] = round_parts(groups, shares * units[groups.of], units).T
        else:
            results[name] = (shares * sums[groups.of]).T
    result = long_table(series, steps.to_frame(columns.time), results, keep, columns.id)
    result = result.with_columns(
        as_given(grid, name, grid.values(name)[:, groups.of][keep]) for name in roles.attributes
    )
    return like(totals, in_order_of(grid, result.drop(columns.id) if is_single else result))


def _are_years(times: pl.Series) -> bool:
    return times.dtype.is_integer() and bool(times.is_between(1000, 9999).all())


def _adjacent(starts: pl.Series, grain: Grain) -> Bools:
    """Whether each period but the last ends where the next begins."""
    return (grain.next(starts)[:-1] == starts[1:]).to_numpy()


def _usual_season(coarse: Grain, fine: Grain) -> tuple[str, ...]:
    if fine.name not in _USUAL_SEASON:
        raise InputError(f"Say which steps of {fine.name} are alike, such as by hour or by month")
    if coarse.name in ("quarter", "year") and fine.name in ("hour", "day"):
        return ("month", *_USUAL_SEASON[fine.name])
    return ("hour",) if coarse.name == "day" else _USUAL_SEASON[fine.name]


def _steps(starts: pl.Series, coarse: Grain, opening: Opening) -> tuple[pl.Series, Groups]:
    """The open steps of the periods that begin at `starts`, and the period of each."""
    steps, period = opening.between(starts, coarse.next(starts))
    return steps, Groups(period, len(starts))


def _profile(
    times: pl.Series,
    past: Floats,
    steps: pl.Series,
    coarse: Grain,
    opening: Opening,
    rule: ShareRule,
    detrend: bool,
) -> Floats:
    """(series, steps): what steps of the same season weighed, NaN where none was seen."""
    floors = coarse.floor(times)
    starts = floors.unique(maintain_order=True)
    whole_steps, periods = _steps(starts, coarse, opening)
    values = np.full((len(whole_steps), len(past)), np.nan)
    values[whole_steps.search_sorted(times).to_numpy()] = past.T
    usable = ~np.isnan(periods.sums(values))[periods.of]
    values = np.where(usable, values, 0.0)
    if detrend:
        sums, flat = periods.sums(values), np.ones(values.shape)
        trend = smooth_ratios(flat, periods, sums, _adjacent(starts, coarse))
        values *= np.nan_to_num((sums / periods.sums(flat))[periods.of] / trend, nan=1.0)
    if rule.average:
        values = periods.fractions(values) * np.bincount(periods.of)[periods.of, None]
    codes = np.concatenate([seasons(whole_steps, rule.by), seasons(steps, rule.by)])
    distinct, season = np.unique(codes, return_inverse=True)
    alike = Groups(season[: len(whole_steps)], len(distinct))
    counts = alike.sums(usable.astype(np.float64))
    means = alike.sums(values) / np.where(counts > 0, counts, np.nan)
    return means[season[len(whole_steps) :]].T
