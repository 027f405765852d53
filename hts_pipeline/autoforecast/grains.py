"""Forecast at coarser grains too, and reconcile all grains with one another."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hts_pipeline.arrays import Bools, Floats, Ints
from hts_pipeline.autoforecast.filling import carry_forward
from hts_pipeline.autoforecast.history import History
from hts_pipeline.autoforecast.request import MAX_HORIZON
from hts_pipeline.autoforecast.single_grain import Choice, Session, choose
from hts_pipeline.errors import InputError
from hts_pipeline.evaluation.weights import apply_above
from hts_pipeline.forecasting.frequency import Frequency, infer_frequency
from hts_pipeline.hierarchy import CrossTemporal, Periods, from_calendar
from hts_pipeline.hierarchy.calendar import WEEKDAYS, Grain
from hts_pipeline.reconciliation import fit

_FEWEST_PERIODS = 4
_CLOCK_GRAINS = {60: "minute", 3600: "hour", 86_400: "day", 604_800: "week"}
_MONTH_GRAINS = {1: "month", 3: "quarter", 12: "year"}
# The longest horizon that suits a grain, and the grain to use beyond it.
_LONGEST_HORIZONS = {
    "hour": (336, "day"),
    "day": (90, "week"),
    "week": (12, "month"),
    "month": (18, "quarter"),
    "quarter": (8, "year"),
}


def own_grain(frequency: Frequency) -> str:
    if frequency.unit == "month":
        return _MONTH_GRAINS.get(frequency.step, f"{frequency.step}mo")
    seconds = frequency.step // 1_000_000
    lengths = ((604_800, "w"), (86_400, "d"), (3600, "h"), (60, "m"), (1, "s"))
    length, unit = next(pair for pair in lengths if seconds % pair[0] == 0)
    return _CLOCK_GRAINS.get(seconds, f"{seconds // length}{unit}")


def coarser_grain_advice(frequency: Frequency, horizon: int) -> str | None:
    grain = "" if frequency.unit == "number" else own_grain(frequency)
    longest, coarser = _LONGEST_HORIZONS.get(grain, (horizon, ""))
    if horizon <= longest:
        return None
    # Weeks do not add up to months.
    how = "from daily data" if grain == "week" else f"with --grains {grain},{coarser}"
    return (
        f"Forecasts by {grain} suit up to {longest} steps, and this horizon is {horizon:,}. "
        f"Consider the coarser grain {coarser}, {how}."
    )


@dataclass(frozen=True)
class Calendar:
    """The periods of all grains over the horizon, and over the history and horizon together."""

    horizon: int
    future: Periods
    whole: Periods


def plan_grains(history: History, grains: tuple[str, ...], horizon: int) -> Calendar:
    """Lay out the grains. The horizon grows if one of them would have no whole period in it."""
    frequency, known = history.frequency, history.periods
    if frequency.unit == "number":
        raise InputError("Grains need dates, and the time column holds plain numbers.")
    finest = Grain.named(own_grain(frequency))
    coarser = [grain for grain in map(Grain.named, grains) if grain.seconds != finest.seconds]
    if finer := [grain.name for grain in coarser if grain.seconds < finest.seconds]:
        raise InputError(f"The grain {finer[0]} is finer than the data, which is {frequency.name}.")
    names = [finest.name, *(grain.name for grain in coarser)]
    # Two of the longest periods, and some slack, always hold a whole one.
    room = 3 * max(grain.seconds for grain in (finest, *coarser)) // finest.seconds
    times = frequency.times(known + max(horizon, min(room, MAX_HORIZON)) + 1)
    week_start = WEEKDAYS[times.dt.weekday()[0] - 1 if finest.every.endswith("w") else 0]

    def periods(start: int, stop: int) -> Periods:
        # A period is whole if the step before lies outside it, even if it opens on a closed day.
        edge = times[max(start - 1, 0) : start + 1]
        fresh = [
            g.name for g in coarser if Grain.named(g.name, week_start).floor(edge).n_unique() > 1
        ]
        return from_calendar(
            times[start:stop], names, week_start=week_start, keep_started=fresh, until=times[stop]
        )

    ahead = periods(known, len(times) - 1)
    for grain in names:
        if not (ends := _ends(ahead, grain)).size:
            raise InputError(f"A whole {grain} takes over {MAX_HORIZON:,} steps, the limit.")
        horizon = max(horizon, int(ends[0]))
    whole = periods(0, known + horizon)
    for grain in names[1:]:
        if (count := np.count_nonzero(_ends(whole, grain) <= known)) < _FEWEST_PERIODS:
            raise InputError(
                f"The grain {grain} needs {_FEWEST_PERIODS} whole periods of history, and there "
                f"are {count}. Leave it out."
            )
    return Calendar(horizon, periods(known, known + horizon), whole)


def reconcile_grains(
    finest: Choice, covariates: Floats, calendar: Calendar, session: Session
) -> tuple[Floats, dict[str, pl.DataFrame]]:
    """The finest grain's forecast once all grains agree, and each grain's comparison.

    A period's own forecast is weighed against the sum of its steps' forecasts by their errors in
    the backtests. Its variance is scaled for the fact that the steps' errors are correlated, which
    a diagonal covariance would otherwise take for precision.
    """
    history, future = finest.history, calendar.future
    *coarser, own = future.grains
    points, comparisons = {own: finest.point}, {own: finest.comparison}
    errors = history.hierarchy.aggregate(finest.errors)
    variances = {own: np.square(errors).mean(axis=2)}
    if_independent = future.aggregate(variances[own])
    summed_errors = sum_periods(future, errors)
    for grain in reversed(coarser):
        choice, lengths, is_novel = _choose_coarser(history, covariates, calendar, grain, session)
        ahead = slice(-len(future.starts[grain]), None)
        points[grain] = choice.point[:, ahead] * lengths[ahead]
        own_errors = history.hierarchy.aggregate(choice.errors[:, ahead])
        direct = np.square(own_errors).mean(axis=2) * lengths[ahead] ** 2
        summed = np.square(summed_errors[grain]).mean(axis=2)
        variances[grain] = np.divide(
            if_independent[grain] * direct, summed, out=direct, where=summed > 0
        )
        # Only the steps have seen what a whole period of promotions, say, would do.
        is_novel = is_novel[:, ahead]
        points[grain] = np.where(is_novel, future.aggregate(finest.point)[grain], points[grain])
        comparisons[grain] = choice.comparison
    structure = CrossTemporal(history.hierarchy, future)
    joint = fit(structure.hierarchy, "mint_custom", covariance=structure.stack(variances))
    floors = finest.backtest.panel.floors[:, None]
    lower = structure.stack({grain: floors + np.zeros_like(points[grain]) for grain in points})
    agreed = apply_above(joint, structure.stack(points), lower[structure.hierarchy.n_uppers :])
    return history.settle(structure.split(agreed)[own]), comparisons


def sum_periods(periods: Periods, steps: Floats) -> dict[str, Floats]:
    """(nodes, periods, draws) at each grain, from (nodes, steps, draws)."""
    nodes, horizon, draws = steps.shape
    totals = periods.aggregate(steps.transpose(0, 2, 1).reshape(-1, horizon))
    return {
        grain: total.reshape(nodes, draws, -1).transpose(0, 2, 1) for grain, total in totals.items()
    }


def _choose_coarser(
    history: History, covariates: Floats, calendar: Calendar, grain: str, session: Session
) -> tuple[Choice, Ints, Bools]:
    """A forecast of the mean per step, so that short months need no explaining; the coming
    periods' lengths; and (nodes, periods) whether their covariates are unlike any before."""
    whole = calendar.whole
    rows = whole.hierarchy.levels[grain]
    summing, lengths = whole.hierarchy.summing[rows], whole.hierarchy.sizes[rows]
    past = int(np.count_nonzero(_ends(whole, grain) <= history.periods))

    def means(steps: Floats, count: int) -> Floats:
        """NaN for a period that a series started in, as it is before."""
        return (summing[:count, : steps.shape[1]] @ steps.T).T / lengths[:count]

    values = means(history.values, past)
    # A series younger than one period has its mean so far.
    young = np.isnan(values[:, -1])
    values[young, -1] = np.nanmean(history.values[young], axis=1)
    averaged = means(carry_forward(covariates).reshape(-1, covariates.shape[2]), len(rows))
    frequency = infer_frequency(whole.starts[grain])[0]
    coarse = replace(
        history,
        frequency=frequency,
        values=values,
        estimated=means(history.estimated.astype(float), past) > 0.5,
    )
    averaged = averaged.reshape(*covariates.shape[:2], len(rows))
    low, high = (f.reduce(averaged[..., :past], axis=2, keepdims=True) for f in (np.fmin, np.fmax))
    is_novel = (abs(averaged[..., past:] - (low + high) / 2) > high - low).any(axis=1)
    is_novel = history.hierarchy.aggregate(is_novel) >= history.hierarchy.sizes[:, None] / 2
    return choose(coarse, averaged, len(rows) - past, session), lengths[past:], is_novel


def _ends(periods: Periods, grain: str) -> Ints:
    """How many steps have passed when each period of `grain` ends."""
    summing = periods.hierarchy.summing[periods.hierarchy.levels[grain]]
    return summing.indices[summing.indptr[1:] - 1].astype(np.int64) + 1
