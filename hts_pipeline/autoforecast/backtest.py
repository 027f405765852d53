"""Every candidate's base forecasts, from past origins and from the end of the history."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.evaluation.backtest import Backtest, backtest_origins
from hts_pipeline.evaluation.combination import Evidence
from hts_pipeline.evaluation.weights import fit_on_errors
from hts_pipeline.forecasting.model import SPREAD_SCORES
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
_CELLS_FOR_ONE_FOLD = 10_000_000
_SERIES_A_TASK, _SLOW_SERIES_A_TASK = 48, 2
_WITH_SPREAD = ("structural_rich", "structural_plain")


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
        folds = np.array_split(origins, min(FOLDS, len(origins)))
        return cls(panel, horizon, reach, tuple(folds), residuals)

    def folds_of(self, name: str) -> list[Fold]:
        """The last is the end of the history alone. A slow model has one for all the others."""
        model, end = load_model(name), self.panel.stop
        is_dear = MODELS[name].is_pooled and self.panel.values.size > _CELLS_FOR_ONE_FOLD
        past = [np.concatenate(self.folds)] if MODELS[name].is_slow or is_dear else self.folds
        last = load_model(name, with_spread=True) if name in _WITH_SPREAD else model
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
    spread: Floats
    """As `Forecasts.spread`, but with no steps if no model has one."""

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
    plan: Plan, recipes: Mapping[str, Recipe], jobs: int | None, progress: Progress
) -> tuple[dict[str, Candidate], dict[str, Ints]]:
    """Each recipe's candidate, and the series at which each model's forecast is the naive one."""
    panel, nodes = plan.panel, plan.panel.hierarchy.n_nodes
    needed: dict[str, np.ndarray] = {}
    for recipe in recipes.values():
        for level, rows in panel.hierarchy.levels.items():
            for name in recipe[level]:
                needed.setdefault(name, np.zeros(nodes, bool))[rows] = True
    spread_steps = plan.horizon if needed.keys() & _WITH_SPREAD else 0
    shapes = {
        "past": (nodes, sum(map(len, plan.folds)), plan.reach),
        "future": (nodes, plan.horizon),
        "residuals": (nodes, len(plan.folds) + 1, plan.residuals),
        "spread": (nodes, spread_steps, len(SPREAD_SCORES)),
    }
    made = {
        part: {name: np.full(shape, np.nan) for name in needed} for part, shape in shapes.items()
    }
    fell_back = {name: np.zeros(nodes, bool) for name in needed}
    work, folds = list(_shares(panel, needed)), {name: plan.folds_of(name) for name in needed}
    tasks = [
        Task(read, tag, [fold for name in names for fold in folds[name]], residuals=plan.residuals)
        for tag, (read, names, _, _) in enumerate(work)
    ]
    done, total = 0, sum(len(task.panel.values) for task in tasks)
    for tag, outcomes in completed_where_quickest(tasks, jobs):
        read, names, rows, places = work[tag]
        for name in names:
            count = len(folds[name])
            (*past, last), outcomes = outcomes[:count], outcomes[count:]
            fits = [*past * (len(plan.folds) // len(past)), last]
            arrays = {
                "past": np.concatenate([one.forecasts.values for one in past], axis=1),
                "future": last.forecasts.values[:, 0],
                "residuals": np.stack([np.asarray(one.forecasts.residuals) for one in fits], 1),
                "spread": last.forecasts.spread,
            }
            for part, array in arrays.items():
                if array is not None:
                    made[part][name][rows] = array[places]
            fell_back[name][rows] = last.fallbacks[places, 0] > 0
        progress(f"Fitting {panel.frequency.name} series", done := done + len(read.values), total)
    candidates = {name: _combined(plan, recipe, made) for name, recipe in recipes.items()}
    return candidates, {
        name: np.flatnonzero(rows & needed[name]) for name, rows in fell_back.items()
    }


def _combined(plan: Plan, recipe: Recipe, made: Mapping[str, Mapping[str, Floats]]) -> Candidate:
    """Each origin has the weights that were known at it."""
    panel, origins = plan.panel, np.concatenate(plan.folds)
    names = {name for own in recipe.values() for name in own}
    if len(names) == 1:
        return Candidate(plan, **{part: arrays[min(names)] for part, arrays in made.items()})
    evidence = Evidence.of(recipe, panel, origins, made["past"])
    mix, last = partial(blend, recipe, panel.hierarchy.levels), evidence.weights(panel.stop)

    def by_origin(part: str, issued: Iterable[int]) -> Floats:
        columns = (
            mix({name: made[part][name][:, place] for name in names}, evidence.weights(origin))
            for place, origin in enumerate(issued)
        )
        return np.stack(list(columns), axis=1)

    residuals = by_origin("residuals", [*(fold[0] for fold in plan.folds), panel.stop])
    future, spread = (mix(made[part], last) for part in ("future", "spread"))
    return Candidate(plan, by_origin("past", origins), future, residuals, spread)


def _shares(
    panel: Panel, needed: Mapping[str, np.ndarray]
) -> Iterator[tuple[Panel, tuple[str, ...], Ints, Ints]]:
    """Each task's panel and models, the series that it serves, and their places in its panel."""
    joint = [name for name in needed if MODELS[name].is_hourly or MODELS[name].is_pooled]
    for name in joint:
        kept, places = distinct_series(panel.hierarchy)
        yield panel.select(kept), (name,), np.arange(len(places)), places

    # The other models see one series at a time, so identical series are fitted once.
    alike: dict[tuple[str, ...], dict[bytes, list[int]]] = {}
    for row, values in enumerate(panel.values):
        names = tuple(n for n, rows in needed.items() if rows[row] and n not in joint)
        content = b"".join(
            x.tobytes() for x in (values, *(x[row] for x in panel.covariates.values()))
        )
        alike.setdefault(names, {}).setdefault(blake2b(content).digest(), []).append(row)
    for names, by_content in alike.items():
        is_slow = any(MODELS[name].is_slow or name in _WITH_SPREAD for name in names)
        groups, size = list(by_content.values()), _SLOW_SERIES_A_TASK if is_slow else _SERIES_A_TASK
        for chunk in (
            groups[start : start + size] for start in range(0, len(groups), size) if names
        ):
            firsts = np.array([rows[0] for rows in chunk])
            read = panel.select(firsts, Hierarchy.flat(panel.hierarchy.ids[row] for row in firsts))
            places = np.repeat(np.arange(len(chunk)), [len(rows) for rows in chunk])
            yield read, names, np.concatenate(chunk), places
