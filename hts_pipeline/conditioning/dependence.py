"""Correlation between the base forecasts, from a covariance or from residuals."""

from dataclasses import dataclass, replace
from math import lgamma

import numpy as np
import scipy

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.conditioning.families import Gaussians
from hts_pipeline.conditioning.forecasts import Forecasts
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy import Hierarchy
from hts_pipeline.reconciliation import Covariance, TooLittleEvidenceError
from hts_pipeline.reconciliation.covariance import MIN_RESIDUALS, shrunk_covariance


@dataclass(frozen=True)
class Dependence:
    """The covariance of some nodes. The others are independent."""

    rows: Ints
    covariance: Covariance

    def among(self, keep: np.ndarray) -> "Dependence":
        own = keep[self.rows]
        kept = Covariance(self.covariance.diagonal[own], self.covariance.factor[own])
        return Dependence(self.rows[own], kept)


def part_of(hierarchy: Hierarchy, rows: Ints) -> Hierarchy:
    whole = len(rows) == hierarchy.n_nodes
    return hierarchy if whole else Hierarchy.flat(hierarchy.ids[row] for row in rows)


def shrunk(hierarchy: Hierarchy, rows: Ints, residuals: Floats) -> Dependence:
    return Dependence(rows, shrunk_covariance(part_of(hierarchy, rows), residuals[rows]))


def inverse_wishart(rows: Ints, residuals: Floats) -> tuple[Dependence, float]:
    """The covariance and degrees of freedom of the Student-t that predicts the next residual.

    Carrara, Corani, Azzimonti and Zambon (2025), "Modeling the uncertainty on the covariance matrix
    for probabilistic forecast reconciliation". Here the prior's mean is the diagonal of the
    residuals' mean squares. Its weight, in observations, maximises the leave-one-out likelihood.
    """
    complete = residuals[rows][:, ~np.isnan(residuals[rows]).any(axis=0)]
    times = complete.shape[1]
    if times < MIN_RESIDUALS:
        raise TooLittleEvidenceError(f"t needs {MIN_RESIDUALS} times with a residual for every id")
    variances = np.square(complete).mean(axis=1)
    unit = complete[variances > 0] / np.sqrt(variances[variances > 0, None])
    _, singular, directions = np.linalg.svd(unit, full_matrices=False)
    series, squares = len(unit), singular**2

    def loss(log_weight: float) -> float:
        weight = np.exp(log_weight)
        freedom = weight + series + 1 + times
        leverage = (squares / (squares + weight)) @ directions**2
        volume = np.log1p(squares / weight).sum() + series * log_weight
        constant = lgamma(freedom / 2) - lgamma((freedom - series) / 2)
        return -(constant - volume / 2 + (freedom - 1) / 2 * np.log1p(-leverage).mean())

    bounds = (0, np.log(max(4 * series, times)))
    weight = np.exp(scipy.optimize.minimize_scalar(loss, bounds=bounds, method="bounded").x)
    total = weight + times
    covariance = Covariance(variances * weight / total, complete / np.sqrt(total))
    return Dependence(rows, covariance), float(total + 2)


def with_dependence(
    forecasts: Forecasts, dependence: Dependence, keep_sd: bool, source: str
) -> tuple[Forecasts, list[str]]:
    """Unless `keep_sd`, the covariance is the first slot's, and later ones grow as their sds do.

    A known value stays known. `source` names where the covariance came from, for the notes.
    """
    layout, rows, covariance = forecasts.layout, dependence.rows, dependence.covariance
    if not rows.size:
        raise InputError(
            "A covariance or residuals can correlate only normal forecasts, and none of theirs is; "
            "leave them out, or use the method project"
        )
    given = np.sqrt(covariance.variances)
    stated = np.sqrt(forecasts.moments[1])
    own = stated[rows]
    first = np.take_along_axis(own, (own > 0).argmax(axis=1, keepdims=True), axis=1)
    growth = np.nan_to_num(own / np.where(first > 0, first, 1), nan=1)
    sd = stated.copy()
    sd[rows] = np.where(keep_sd & ~np.isnan(own), own, given[:, None] * growth)
    changed = forecasts.is_normal & (abs(sd - stated) > 1e-3 * stated)
    notes = []
    if changed.any():
        later = ", and later times grow as their sds do" if (growth[own > 0] != 1).any() else ""
        name = layout.hierarchy.name(np.flatnonzero(changed.any(axis=1)))
        cell = np.flatnonzero(changed)[abs(sd[changed] / stated[changed] - 1).argmax()]
        notes.append(
            f"The stated sd of {name} is replaced from the {source}{later}: for "
            f"{layout.name_cells(np.array([cell]))}, {stated.flat[cell]:.4g} becomes "
            f"{sd.flat[cell]:.4g}. To take only correlations, use --keep-sd (keep_sd=True)"
        )
    parts = tuple(
        (cells, replace(family, sd=sd.ravel()[cells]) if isinstance(family, Gaussians) else family)
        for cells, family in forecasts.parts
    )
    scale = np.where(given > 0, given, np.inf)
    unit = covariance.factor / scale[:, None]
    if unit.shape[1] > len(unit):
        unit = np.asarray(np.linalg.qr(unit.T, mode="r")).T
    diagonal, factor = np.ones(len(sd)), np.zeros((len(sd), unit.shape[1]))
    diagonal[rows] = np.where(given > 0, covariance.diagonal / scale**2, 1)
    factor[rows] = unit
    correlation = Covariance(diagonal, factor) if len(rows) > 1 and unit.any() else None
    return replace(forecasts, parts=parts, correlation=correlation), notes
