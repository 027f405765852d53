"""Every candidate's base forecasts, from past origins and from the end of the history."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.evaluation.backtest import Backtest, backtest_origins
from hts_pipeline.evaluation.combination import Evidence
from hts_pipeline.evaluation.weights import fit_on_errors
from hts_pipeline.forecasting.model import SPREAD_SCORES, OwnSpread
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.registry import MODELS, Recipe, load_model
from hts_pipeline.forecasting.rolling import Fold, Task, blend, distinct_series
from hts_pipeline.forecasting.workers import completed_where_quickest
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.reconciliation import Reconciler
from hts_pipeline.reconciliation.covariance import MIN_RESIDUALS

Progress = Callable[[str, int, int], None]
"""Told a stage's name, the steps done and their total."""

FOLDS = 4
# Large hierarchies get fewer residuals, so that each model keeps about this many.
_RESIDUAL_CELLS = 2_000_000
# A large history gets fewer folds, so that their fits read about this many values in all.
_FOLD_CELLS = 30_000_000
# Beyond that, models of one series read only so many steps, or cycles, before the first origin.
_STEPS_WHEN_LARGE, _CYCLES_WHEN_LARGE = 1000, 6
_SERIES_A_TASK, _SLOW_SERIES_A_TASK = 48, 2
_STRUCTURAL = ("structural_rich", "structural_plain")
# The share of a model's own quantiles in its intervals, unless it has less weight than that in an
# ensemble. The rest comes from the backtest's errors.
_SPREAD_SHARES = {"pooled": 0.5} | dict.fromkeys(_STRUCTURAL, 1.0)


@dataclass(frozen=True)
class Plan:
    """Models are refitted at each fold's first origin, and run on to its others."""

    panel: Panel
    horizon: int
    reach: int
    """The steps forecast from past origins: the horizon, unless the history is too short."""
    folds: tuple[Ints, ...]
    residuals: int

    @classmethod
    def of(cls, panel: Panel, horizon: int, whole_days: bool) -> "Plan":
        frequency, nodes = panel.frequency, panel.hierarchy.n_nodes
        origins, reach = backtest_origins(frequency, panel.stop, horizon, nodes, whole_days)
        residuals = int(np.clip(_RESIDUAL_CELLS // nodes, 50, max(4 * frequency.season, 240)))
        count = np.clip(_FOLD_CELLS // panel.values.size, 1, min(FOLDS, len(origins)))
        folds = np.array_split(origins, count)
        return cls(panel, horizon, reach, tuple(folds), residuals)

    def folds_of(self, name: str) -> list[Fold]:
        """The last is the end of the history alone. A slow model has one for all the others."""
        model, end = load_model(name), self.panel.stop
        past = [np.concatenate(self.folds)] if MODELS[name].is_slow else self.folds
        last = load_model(name, with_spread=True) if name in _SPREAD_SHARES else model
        return [
            *(Fold(model, int(origins[0]), origins, self.reach) for origins in past),
            Fold(last, end, np.array([end]), self.horizon),
        ]


@dataclass(frozen=True)
class Candidate:
    """One model's output, or a blend of several."""

    plan: Plan
    past: Floats
    """(series, past origins, reach)"""
    future: Floats
    """(series, horizon)"""
    residuals: Floats
    """(series, folds and the end, steps): one-step errors before each fit; NaN if none."""
    spreads: Mapping[str, tuple[Floats, Floats]]
    """By model, its `Forecasts.spread` and its weight in each series."""

    def own_spread(self, without: Ints) -> OwnSpread | None:
        """The models' own quantiles, but for the series `without`."""
        quantiles = np.zeros((*self.future.shape, len(SPREAD_SCORES)))
        shares = np.zeros(len(quantiles))
        for name, (spread, weights) in self.spreads.items():
            rows = np.isfinite(spread).all(axis=(1, 2)) & (weights > 0)
            quantiles[rows], shares[rows] = (
                spread[rows],
                weights[rows].clip(max=_SPREAD_SHARES[name]),
            )
        shares[without] = 0
        return OwnSpread(quantiles, self.future, shares) if shares.any() else None

    def backtest(self) -> Backtest:
        return Backtest.of(self.plan.panel, np.concatenate(self.plan.folds), self.past)

    def reconciler(self, method: str, fold: int) -> Reconciler | None:
        """`method` fitted on what was known at the fold's first origin; -1 is the history's end."""
        panel = self.plan.panel
        cutoff = panel.stop if fold < 0 else self.plan.folds[fold][0]
        recent = panel.window(cutoff, self.plan.residuals)
        residuals = self.residuals[:, fold, -recent.values.shape[1] :]
        residuals = np.where(np.isnan(recent.observed), np.nan, residuals)
        return fit_on_errors(panel.hierarchy, method, recent.values, residuals, MIN_RESIDUALS)

    def reconciled(self, method: str) -> Floats | None:
        """In the shape of `past`. None if the method lacks the evidence that it needs."""
        ends, parts = np.cumsum([len(origins) for origins in self.plan.folds]), []
        for fold, base in enumerate(np.split(self.past, ends[:-1], axis=1)):
            if (reconciler := self.reconciler(method, fold)) is None:
                return None
            parts.append(reconciler.apply(base))
        return np.concatenate(parts, axis=1)


def base_forecasts(
    plan: Plan, recipes: Mapping[str, Recipe], jobs: int | str | None, progress: Progress
) -> tuple[dict[str, Candidate], dict[str, Ints]]:
    """Each recipe's candidate, and the series at which each model's forecast is the naive one."""
    panel, nodes = plan.panel, plan.panel.hierarchy.n_nodes
    needed: dict[str, np.ndarray] = {}
    for recipe in recipes.values():
        for level, rows in panel.hierarchy.levels.items():
            for name in recipe[level]:
                needed.setdefault(name, np.zeros(nodes, bool))[rows] = True
    shapes = {
        "past": (nodes, sum(map(len, plan.folds)), plan.reach),
        "future": (nodes, plan.horizon),
        "residuals": (nodes, len(plan.folds) + 1, plan.residuals),
    }
    made = {
        part: {name: np.full(shape, np.nan) for name in needed} for part, shape in shapes.items()
    }
    made["spread"] = {
        name: np.full((nodes, plan.horizon, len(SPREAD_SCORES)), np.nan)
        for name in needed.keys() & _SPREAD_SHARES
    }
    fell_back = {name: np.zeros(nodes, bool) for name in needed}
    joint, separate = _shares(plan, needed)
    shares, origins = [*joint, *separate], np.concatenate(plan.folds)
    # A task holds a copy of its series, so each is made only when its turn comes.
    tasks = (share.task(plan, tag) for tag, share in enumerate(shares))
    large = list(islice(tasks, len(joint)))
    done, total = 0, sum(share.size for share in shares)
    for tag, outcomes in completed_where_quickest(tasks, len(separate), jobs, large):
        _, fits, rows, places, size = shares[tag]
        for (name, fold), outcome in zip(fits, outcomes, strict=True):
            own, residuals = outcome.forecasts, np.asarray(outcome.forecasts.residuals)[places]
            if fold.fitted_at == panel.stop:
                made["future"][name][rows] = own.values[places, 0]
                made["residuals"][name][rows, -1] = residuals
                if own.spread is not None:
                    made["spread"][name][rows] = own.spread[places]
                fell_back[name][rows] = outcome.fallbacks[places, 0] > 0
            else:
                served = np.flatnonzero([one[0] in fold.origins for one in plan.folds])
                at = origins.searchsorted(fold.origins)
                made["past"][name][rows[:, None], at] = own.values[places]
                made["residuals"][name][rows[:, None], served] = residuals[:, None]
        progress(f"Fitting {panel.frequency.name} series", done := done + size, total)
    candidates = {name: _combined(plan, recipe, made) for name, recipe in recipes.items()}
    return candidates, {
        name: np.flatnonzero(rows & needed[name]) for name, rows in fell_back.items()
    }


def _combined(plan: Plan, recipe: Recipe, made: Mapping[str, Mapping[str, Floats]]) -> Candidate:
    """Each origin has the weights that were known at it."""
    panel, origins = plan.panel, np.concatenate(plan.folds)
    names = {name for own in recipe.values() for name in own}
    evidence = Evidence.of(recipe, panel, origins, made["past"])
    mix, last = partial(blend, recipe, panel.hierarchy.levels), evidence.weights(panel.stop)
    ones = np.ones(panel.hierarchy.n_nodes)
    spreads = {
        name: (made["spread"][name], mix({other: ones * (other == name) for other in names}, last))
        for name in sorted(names & made["spread"].keys())
    }
    if len(names) == 1:
        past, future, residuals = (made[x][min(names)] for x in ("past", "future", "residuals"))
        return Candidate(plan, past, future, residuals, spreads)

    def by_origin(part: str, issued: Iterable[int]) -> Floats:
        columns = (
            mix({name: made[part][name][:, place] for name in names}, evidence.weights(origin))
            for place, origin in enumerate(issued)
        )
        return np.stack(list(columns), axis=1)

    residuals = by_origin("residuals", [*(fold[0] for fold in plan.folds), panel.stop])
    return Candidate(
        plan, by_origin("past", origins), mix(made["future"], last), residuals, spreads
    )


class _Share(NamedTuple):
    """One task. It serves the plan's `rows`, which have these `places` in the panel that it reads.

    `size` is how many series' worth of progress it is.
    """

    read: Callable[[], Panel]
    fits: list[tuple[str, Fold]]
    rows: Ints
    places: Ints
    size: int

    def task(self, plan: Plan, tag: int) -> Task:
        return Task(self.read(), tag, [fold for _, fold in self.fits], residuals=plan.residuals)


def _shares(plan: Plan, needed: Mapping[str, np.ndarray]) -> tuple[list[_Share], list[_Share]]:
    """A task for each fold of a model that sees all series, and one for each chunk of series."""
    panel, folds = plan.panel, {name: plan.folds_of(name) for name in needed}
    joint = [name for name in needed if MODELS[name].is_hourly or MODELS[name].is_pooled]
    whole, separate = [], []
    if joint:
        kept, places = distinct_series(panel.hierarchy)
        distinct = panel if len(kept) == len(places) else panel.select(kept)
    for name in joint:
        for fold in folds[name]:
            last = int(fold.origins[-1])
            span = last - fold.fitted_at + max(fold.model.windows(panel.frequency))
            # An hourly model counts its days from the panel's start.
            length = last if MODELS[name].is_hourly else span
            read, size = (
                partial(distinct.window, last, length, fold.horizon),
                len(kept) // len(folds[name]),
            )
            whole.append(_Share(read, [(name, fold)], np.arange(len(places)), places, size))

    # The other models see one series at a time, so identical series are fitted once.
    if panel.values.size > _FOLD_CELLS:
        before = max(_STEPS_WHEN_LARGE, _CYCLES_WHEN_LARGE * panel.frequency.season)
        panel = panel.window(panel.stop, panel.stop - plan.folds[0][0] + before, plan.horizon)
    alike: dict[tuple[str, ...], dict[bytes, list[int]]] = {}
    for row, values in enumerate(panel.values):
        names = tuple(n for n, rows in needed.items() if rows[row] and n not in joint)
        content = b"".join(
            x.tobytes() for x in (values, *(x[row] for x in panel.covariates.values()))
        )
        alike.setdefault(names, {}).setdefault(blake2b(content).digest(), []).append(row)
    for names, by_content in alike.items():
        is_slow = any(MODELS[name].is_slow or name in _STRUCTURAL for name in names)
        groups, size = list(by_content.values()), _SLOW_SERIES_A_TASK if is_slow else _SERIES_A_TASK
        for chunk in (
            groups[start : start + size] for start in range(0, len(groups), size) if names
        ):
            firsts = np.array([rows[0] for rows in chunk])
            read = partial(
                panel.select, firsts, Hierarchy.flat(panel.hierarchy.ids[row] for row in firsts)
            )
            fits = [(name, fold) for name in names for fold in folds[name]]
            places = np.repeat(np.arange(len(chunk)), [len(rows) for rows in chunk])
            separate.append(_Share(read, fits, np.concatenate(chunk), places, len(chunk)))
    return whole, separate
