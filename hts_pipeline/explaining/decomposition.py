"""A published forecast less a reference, in parts that sum to the difference.

Inputs are swapped in one after another, and each driver gets the change that it makes to the
reconciled forecast. No part looks inside a model.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.datasets.eia.local_days import tomorrow_of, whole_local_days
from hts_pipeline.errors import InputError
from hts_pipeline.explaining.covariates import (
    CovariateValues,
    by_driver,
    future_covariates,
    with_future_covariates,
)
from hts_pipeline.explaining.parent_share import ParentShare
from hts_pipeline.explaining.replay import FitGoneError, IssuedForecast, Replay
from hts_pipeline.explaining.shapley import shapley_values
from hts_pipeline.explaining.typical import calendar_forecast, typical_covariates, typical_values
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.pipeline.run import Run
from hts_pipeline.threads import one_thread

TYPICAL, PREVIOUS = "typical", "previous"
CALENDAR, RECENT, OPERATOR = "calendar", "recent level", "operator's view"
CHOICE, REVISED, OTHER = "change of model", "revised data", "other"
OUTSIDE = "outside forecast"
SCHEMA = pl.Schema(
    {"series_id": pl.String, "period": pl.Date, "against": pl.String, "driver": pl.String}
    | {
        name + suffix: pl.Float64
        for suffix in ("", "_at_peak")
        for name in ("amount", "reference", "forecast")
    }
)
# Below this share of the forecast, one of the occasional parts is only rounding.
_ROUNDING = 1e-10

Parts = list[tuple[str, Floats]]


@dataclass(frozen=True)
class _Comparison:
    """A reference and the drivers' parts, each (the run's series, horizon).

    `occasional` parts are listed only where they are not zero. What is left over is `OTHER`.
    """

    against: str
    reference: Floats
    parts: Parts
    occasional: Parts


@dataclass(frozen=True)
class _Target:
    """A series and the period to explain. A zone has a `part`, and its parent's `row`."""

    series_id: str
    row: int
    period: date
    leads: slice
    part: ParentShare | None


def explained(
    dataset: Dataset,
    day: date,
    series_ids: Sequence[str],
    against: Sequence[str] = (TYPICAL, PREVIOUS),
    may_fit: bool = True,
) -> pl.DataFrame:
    """The drivers of tomorrow's forecast or, for a user's data, the coming partition's.

    Args:
        dataset: A home's dataset.
        day: The partition from whose end the forecast was made.
        series_ids: Those of them that the forecast covers are explained.
        against: `TYPICAL`, `PREVIOUS` or both. An earlier forecast that falls short is left out.
        may_fit: Whether a fit that is not kept is made again. Otherwise that raises.

    Returns:
        `SCHEMA`: a row for each series, reference and driver. Amounts are the mean of demand's
        hours, or the total of other data's steps. The last three are at the forecast's peak.
    """
    issue = IssuedForecast(dataset, day, may_fit, may_keep=may_fit)
    run = issue.run
    members = set(run.members(issue.members(day)).ids)
    asked = []
    for one in series_ids:
        part = None if one in members else ParentShare.of(issue, one)
        if one in members or part:
            (row,) = run.hierarchy.rows([part.parent_id if part else one]).tolist()
            if coming := _period_to_explain(run, day, row):
                asked.append(_Target(one, row, *coming, part))
    if not asked:
        return SCHEMA.to_frame()
    # One thread, as in the pipeline: their number changes how sums are rounded.
    with one_thread():
        now, comparisons = _Forecast.of(issue, day), []
        if TYPICAL in against:
            comparisons.append(_against_typical(now, np.unique([one.row for one in asked])))
        if PREVIOUS in against and (earlier := _against_previous(now)):
            comparisons.append(earlier)
    table = [cells for one in asked for each in comparisons for cells in _rows(issue, each, one)]
    return pl.DataFrame(table, SCHEMA, orient="row")


def drivers(dataset: Dataset, day: date, series_ids: Sequence[str]) -> pl.DataFrame:
    """`explained` against a typical day, for a caller that cannot wait: empty if a fit is gone."""
    try:
        return explained(dataset, day, series_ids, [TYPICAL], may_fit=False)
    except (FitGoneError, InputError):
        return SCHEMA.to_frame()


@dataclass(frozen=True)
class _Forecast:
    """A replayed forecast: `whole` from all its inputs, `unguided` without the operators'."""

    replay: Replay
    whole: Floats
    unguided: Floats
    is_guided: bool

    @classmethod
    def of(cls, issue: IssuedForecast, day: date) -> "_Forecast":
        replay = Replay.of(issue, day)
        inputs, whole = replay.inputs, replay(replay.inputs)
        if inputs.guidance is None or np.isnan(inputs.guidance[:, -1]).all():
            return cls(replay, whole, whole, is_guided=False)
        return cls(replay, whole, replay(replace(inputs, guidance=None)), is_guided=True)

    def from_covariates(self, other: CovariateValues) -> tuple[Floats, Parts]:
        """The unguided forecast under `other` covariates, and each driver's part of the change."""
        inputs = replace(self.replay.inputs, guidance=None)
        own, groups = future_covariates(inputs), by_driver(inputs)
        differing = [
            driver
            for driver, names in groups.items()
            if not all(np.array_equal(own[name], other[name], equal_nan=True) for name in names)
        ]

        @cache
        def swapped(some: frozenset[str]) -> Floats:
            ahead = {name: other[name] for driver in some for name in groups[driver]}
            return self.replay(with_future_covariates(inputs, ahead)) if some else self.unguided

        shares = {name: np.zeros_like(self.whole) for name in groups}
        shares |= shapley_values(differing, swapped)
        return swapped(frozenset(differing)), list(shares.items())


def _against_typical(now: _Forecast, rows: Ints) -> _Comparison:
    issue = now.replay.issue
    typical, calendar = typical_values(issue.panel, issue.horizon), np.zeros_like(now.whole)
    calendar[rows], swings = calendar_forecast(now.replay, rows)
    level, covariates = now.from_covariates(typical_covariates(now.replay.inputs))
    recent = level - calendar
    for name, values in covariates if swings else ():
        values[rows] -= swings[name]
        calendar[rows] += swings[name]
    parts = [(CALENDAR, calendar - typical), (RECENT, recent), *covariates]
    parts += [(OPERATOR, now.whole - now.unguided)] * now.is_guided
    return _Comparison(TYPICAL, typical, parts, [(OUTSIDE, _from_outside(issue))])


def _from_outside(issue: IssuedForecast) -> Floats:
    return (issue.published[:, 1] - issue.reconciled[:, 1]) * issue.is_blended


def _against_previous(now: _Forecast) -> _Comparison | None:
    """The earlier forecast is replayed by the newer one's model and method."""
    issue, day = now.replay.issue, now.replay.issue.days.first
    steps = issue.run.partitions.steps
    if day not in issue.choices or issue.horizon <= steps or not issue.members(day).size:
        return None
    then = _Forecast.of(issue, day)

    def aligned(values: Floats) -> Floats:
        return np.pad(values[:, steps:], ((0, 0), (0, steps)), constant_values=np.nan)

    _, ours, theirs = np.intersect1d(
        issue.members(issue.day), issue.members(day), return_indices=True
    )
    known = {name: values.copy() for name, values in future_covariates(now.replay.inputs).items()}
    earlier = future_covariates(then.replay.inputs)
    for name, values in known.items():
        # A level of a category may have been in no plan then.
        values[ours, :-steps] = earlier[name][theirs, steps:] if name in earlier else 0
    level, covariates = now.from_covariates(known)
    published, stored = aligned(issue.published[:, 0]), aligned(issue.reconciled[:, 0])
    parts = [(RECENT, level - aligned(then.unguided)), *covariates]
    if now.is_guided or then.is_guided:
        parts.append((OPERATOR, now.whole - now.unguided - aligned(then.whole - then.unguided)))
    occasional = [(REVISED, aligned(then.whole) - stored)]
    if issue.choices[day][:2] != issue.choices[issue.day][:2]:
        occasional += [(CHOICE, stored - published), (OUTSIDE, _from_outside(issue))]
    elif issue.is_blended:
        occasional.append((OUTSIDE, _from_outside(issue) + stored - published))
    return _Comparison(PREVIOUS, published, parts, occasional)


def _period_to_explain(run: Run, day: date, row: int) -> tuple[date, slice] | None:
    """The period to explain and its leads. None if the forecast ends before tomorrow does."""
    horizon, partitions = run.settings.horizon, run.partitions
    if not run.dataset.is_demand:
        return partitions.shift(day, 1), slice(0, min(partitions.steps, horizon))
    zone = run.nodes["time_zone"][row]
    tomorrow = tomorrow_of(run.dataset, day, zone)
    leads = whole_local_days(partitions.end(day), zone, horizon).get(tomorrow)
    return (tomorrow, leads) if leads else None


def _rows(
    issue: IssuedForecast, comparison: _Comparison, asked: _Target
) -> Iterator[tuple[object, ...]]:
    row, leads, now, then = asked.row, asked.leads, np.ones(1), np.ones(1)
    if part := asked.part:
        now = part.now[leads]
        then = (part.typical if comparison.against == TYPICAL else part.previous)[leads]
    forecast, reference = issue.published[row, 1, leads], comparison.reference[row, leads]
    parts, occasional = (
        [(name, then * values[row, leads]) for name, values in some]
        for some in (comparison.parts, comparison.occasional)
    )
    parts += [(f"share of {part.parent_id}", (now - then) * forecast)] if part else []
    forecast, reference = now * forecast, then * reference
    rest = forecast - reference - sum(values for _, values in (*parts, *occasional))
    if np.isnan(rest).any():
        return
    least = _ROUNDING * np.abs([forecast, reference]).max()
    parts += [one for one in (*occasional, (OTHER, rest)) if abs(one[1]).max() > least]
    whole, peak = np.mean if issue.run.dataset.is_demand else np.sum, forecast.argmax()
    head = (asked.series_id, asked.period, comparison.against)
    for name, values in parts:
        figures = np.array([values, reference, forecast])
        yield (*head, name, *map(whole, figures), *figures[:, peak])
