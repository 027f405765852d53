"""The fits behind the newest forecasts, kept by day so that those can be replayed at once.

The cache of fits is keyed by years of training data, which take long to read and may since have
been revised. These files are as disposable as that cache.
"""

import pickle
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.forecasting import fit_cache
from hts_pipeline.forecasting.code_version import code_version
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.forecasting.rolling import Weights
from hts_pipeline.pipeline.keys import digest
from hts_pipeline.pipeline.run import Run

DAYS = 2
"""A forecast is compared with the one before it."""


@dataclass(frozen=True)
class KeptFit:
    """A pickled `Forecaster` of these series, and each covariate's (series, horizon) as it saw it.

    A user's table of covariates holds only their newest values.
    """

    series: tuple[str, ...]
    fit: bytes
    ahead: dict[str, Floats]


def save(run: Run, day: date, model: str, rows: Ints, fit: bytes, panel: Panel) -> None:
    """Keep the `fit` of `model` that served `day`, for those `rows` of the `panel` that it saw."""
    start = run.partitions.origin(day) - panel.start
    leads = slice(start, start + run.settings.horizon)
    ahead = {name: values[rows, leads] for name, values in panel.covariates.items()}
    kept = KeptFit(run.members(rows).ids, fit, ahead)
    fit_cache.save(_file(run, day, run.models[model]), pickle.dumps(kept))


def load(run: Run, day: date, model: str) -> KeptFit | None:
    """The fit of `model` that served `day`. None if it is gone, damaged or from other code."""
    content = fit_cache.load(_file(run, day, run.models[model]), touch=False)
    return pickle.loads(content) if content else None


def save_weights(run: Run, day: date, model: str, weights: Weights) -> None:
    """Keep the `weights` of `day`, if that value of the `model` column is an ensemble."""
    if any(len(own) > 1 for own in weights.values()):
        fit_cache.save(_file(run, day, run.recipes[model]), pickle.dumps(weights))


def load_weights(run: Run, day: date, model: str) -> Weights | None:
    """Those of `day` for that value of the `model` column. None if they are gone."""
    recipe = run.recipes[model]
    if all(len(own) == 1 for own in recipe.values()):
        return dict.fromkeys(recipe, np.ones(1))
    content = fit_cache.load(_file(run, day, recipe), touch=False)
    return pickle.loads(content) if content else None


def trim(run: Run) -> None:
    """Forget all but those of the newest days, and of the days with which the run ends."""
    files = list(run.dataset.home.kept_fits.glob("*.gz"))
    own = run.partitions.days(run.partitions.back(run.days.last, DAYS - 1))
    wanted = (*sorted({file.name[:10] for file in files})[-DAYS:], *map(str, own))
    for file in files:
        if not file.name.startswith(wanted):
            file.unlink(missing_ok=True)


def _file(run: Run, day: date, model: object) -> Path:
    key = digest(code_version(), model, run.settings.horizon)
    return run.dataset.home.kept_fits / f"{day}_{abs(key):x}.gz"
