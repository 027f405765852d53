"""A published forecast as it would be if its covariates were higher or lower."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from typing import cast

import numpy as np

from hts_pipeline.arrays import Floats
from hts_pipeline.datasets.own.dataset import OwnDataset
from hts_pipeline.errors import InputError
from hts_pipeline.explaining.covariates import future_covariates, with_future_covariates
from hts_pipeline.explaining.parent_share import ParentShare
from hts_pipeline.explaining.replay import IssuedForecast, Replay
from hts_pipeline.forecasting.covariates import covariate_of
from hts_pipeline.forecasting.panel import node_covariate
from hts_pipeline.pipeline.dataset import Dataset
from hts_pipeline.threads import one_thread

_AMOUNT = re.compile(r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*(%?)\s*", re.IGNORECASE)


def shifted(
    dataset: Dataset, day: date, series_id: str, shifts: Mapping[str, float | str]
) -> Floats:
    """Replay a forecast with other covariates over its whole horizon. Nothing is written.

    Args:
        dataset: A home's dataset.
        day: The partition from whose end the forecast was made.
        series_id: One of the series that it covers.
        shifts: For each covariate, the amount to add, or a percentage such as "-10%".

    Returns:
        (horizon,): the series' published forecast, plus the change that the shifts make.
    """
    amounts = {name: _parsed(name, amount) for name, amount in shifts.items()}
    issue = IssuedForecast(dataset, day, may_fit=True, may_keep=False)
    _check_names(issue, list(amounts))
    part = ParentShare.of(issue, series_id)
    (row,) = issue.run.hierarchy.rows([part.parent_id if part else series_id])
    place = int(issue.members(day).searchsorted(row))
    with one_thread():
        replay = Replay.of(issue, day)
        inputs, ahead = replay.inputs, future_covariates(replay.inputs)
        moved = {}
        for name, (amount, is_share) in amounts.items():
            change = amount * (ahead[name] / 100 if is_share else np.isfinite(ahead[name]))
            # Weather is not local, and the models read the neighbours' too.
            if name not in inputs.vintages:
                change = _spread_to_leaves(replay, place, name, change, is_share)
            moved[name] = ahead[name] + change
        # An operator's forecast was made for the weather as it was, and would undo the shift.
        inputs = replace(inputs, guidance=None)
        change = (replay(with_future_covariates(inputs, moved)) - replay(inputs))[row]
    published = issue.published[row, 1]
    # An item that has ended sells nothing at any price.
    change[(published == 0) & (issue.reconciled[row, 1] > 0)] = 0
    values = np.maximum(published + change, np.minimum(inputs.floors[place], published))
    return values * part.now if part else values


def _parsed(name: str, amount: float | str) -> tuple[float, bool]:
    found = _AMOUNT.fullmatch(str(amount))
    if not found or not np.isfinite(float(found[1])):
        raise InputError(f"The shift of {name} must be like 3, -0.5 or 10%, not {amount!r}.")
    return float(found[1]), bool(found[2])


def _check_names(issue: IssuedForecast, names: list[str]) -> None:
    if not names:
        raise InputError("Name a covariate to shift, such as temperature_c=3.")
    columns = list(future_covariates(issue.panel))
    if not (known := dict.fromkeys(map(covariate_of, columns))):
        raise InputError(
            f"The forecast from {issue.day}, by {issue.variant[0]}, used no covariates, so there "
            "is nothing to shift."
        )
    for name in names:
        if name not in known:
            raise InputError(f"Unknown covariate {name!r}. This forecast has {', '.join(known)}.")
        if name not in columns:
            raise InputError(f"{name} is a category, and only numbers can be shifted.")


def _spread_to_leaves(
    replay: Replay, place: int, name: str, change: Floats, is_share: bool
) -> Floats:
    """The `change` at the bottom series under one member only, and what it does to each total."""
    hierarchy = replay.inputs.hierarchy
    is_summed = cast(OwnDataset, replay.issue.run.dataset).request.covariates[name]
    known = np.isfinite(future_covariates(replay.inputs)[name][hierarchy.n_uppers :])
    is_under = (hierarchy.summing[[place]].toarray().T > 0) & known
    leaves = np.where(is_under, change[hierarchy.n_uppers :], 0)
    if is_summed and not is_share:
        leaves /= np.maximum(is_under.sum(axis=0), 1)
    return np.nan_to_num(node_covariate(hierarchy, np.where(known, leaves, np.nan), is_summed))
