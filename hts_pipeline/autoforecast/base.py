"""Every candidate's base forecasts at every node."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from hashlib import blake2b

import numpy as np
from threadpoolctl import threadpool_limits

from hts_pipeline.arrays import Floats
from hts_pipeline.autoforecast.backtest import SPREAD_SCORES, Plan, Run, run_series
from hts_pipeline.autoforecast.models import ENSEMBLE, STRUCTURAL_FORMS, ensemble_members
from hts_pipeline.hierarchy import Hierarchy

Progress = Callable[[str, int, int], None]
"""Told a stage's name, the steps done and their total."""

# A worker process spends a second or more on imports, so less work than this stays at home.
_WORTH_WORKERS_SECONDS = 5.0
_TRIAL_SECONDS = 0.5

_Job = tuple[Floats, Floats, tuple[str, ...], Plan]


def base_forecasts(
    hierarchy: Hierarchy,
    values: Floats,
    covariates: Floats,
    candidates: Mapping[str, Mapping[str, str]],
    plan: Plan,
    jobs: int | None,
    progress: Progress,
) -> tuple[dict[str, Run], dict[str, list[int]]]:
    """Each candidate's run over all nodes, and the nodes at which each model fell back to naive.

    `covariates` is (nodes, covariates, periods). A candidate names a model for each level.
    """
    members = ensemble_members(plan.frequency.days)

    def parts(model: str) -> tuple[str, ...]:
        return members if model == ENSEMBLE else (model,)

    work: dict[bytes, _Job] = {}
    users: dict[bytes, list[tuple[str, int]]] = {}
    for level, rows in hierarchy.levels.items():
        names = tuple(sorted({p for models in candidates.values() for p in parts(models[level])}))
        for row in rows:
            content = values[row].tobytes() + covariates[row].tobytes() + repr(names).encode()
            key = blake2b(content).digest()
            work.setdefault(key, (values[row], covariates[row], names, plan))
            users.setdefault(key, []).append((level, row))

    runs = {
        candidate: _blank_run(hierarchy.n_nodes, plan, models)
        for candidate, models in candidates.items()
    }
    fallbacks: dict[str, list[int]] = {}
    outcomes = zip(_run_all(list(work.values()), jobs), users.values(), strict=True)
    for done, ((by_model, failed), nodes) in enumerate(outcomes, start=1):
        for level, row in nodes:
            for model in failed:
                fallbacks.setdefault(model, []).append(row)
            for candidate, models in candidates.items():
                for name, array in vars(runs[candidate]).items():
                    each = [getattr(by_model[part], name) for part in parts(models[level])]
                    if each[0] is not None:
                        array[row] = sum(each) / len(each)
        progress(f"Fitting {plan.frequency.name} series", done, len(work))
    return runs, fallbacks


def _blank_run(nodes: int, plan: Plan, models: Mapping[str, str]) -> Run:
    has_spread = any(model in STRUCTURAL_FORMS for model in models.values())
    return Run(
        np.empty((nodes, plan.reach, len(plan.past_origins))),
        np.empty((nodes, plan.horizon)),
        np.empty((nodes, len(plan.folds), plan.residuals)),
        np.full((nodes, plan.horizon, len(SPREAD_SCORES)), np.nan) if has_spread else None,
    )


def _run_one(
    y: Floats, covariates: Floats, names: tuple[str, ...], plan: Plan
) -> tuple[dict[str, Run], set[str]]:
    others = tuple(name for name in names if name not in STRUCTURAL_FORMS)
    runs, failed = run_series(y, covariates, others, plan) if others else ({}, set())
    for name in STRUCTURAL_FORMS.keys() & names:
        from hts_pipeline.autoforecast.structural import run_structural

        runs[name], fell_back = run_structural(STRUCTURAL_FORMS[name], y, covariates, plan)
        failed |= {name} if fell_back else set()
    return runs, failed


def _run_all(work: Sequence[_Job], jobs: int | None) -> Iterator[tuple[dict[str, Run], set[str]]]:
    """Start in this process, and hand the rest to workers once it is clear that they pay."""
    with threadpool_limits(1):
        # The first job pays for its models' imports, so it is not timed.
        yield _run_one(*work[0])
        work, started = work[1:], time.perf_counter()
        for done, job in enumerate(work, start=1):
            yield _run_one(*job)
            spent, left = time.perf_counter() - started, len(work) - done
            worth_it = spent > _TRIAL_SECONDS and spent / done * left > _WORTH_WORKERS_SECONDS
            if worth_it and min(jobs or left, left) > 1:
                break
        else:
            return
    from joblib import Parallel, cpu_count, delayed

    pool = Parallel(min(jobs or cpu_count(), left), return_as="generator")
    yield from pool(delayed(_run_one)(*job) for job in work[done:])
