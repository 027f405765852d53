"""Joint reconciliation across series and time grains (Di Fonzo and Girolimetto, 2023)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from hts_pipeline.arrays import Floats
from hts_pipeline.errors import InputError, TooLittleEvidenceError
from hts_pipeline.hierarchy import CrossTemporal
from hts_pipeline.reconciliation.covariance import Covariance
from hts_pipeline.reconciliation.least_squares import EstimatedWeights, GivenWeights
from hts_pipeline.reconciliation.reconciler import Reconciler, check_structure, checked_past, fit
from hts_pipeline.reconciliation.registry import get_method
from hts_pipeline.threads import one_thread

MAX_BLOCK_ENTRIES = 20_000_000

ByGrain = Mapping[str, ArrayLike]


@dataclass(frozen=True)
class GrainReconciler:
    """A method fitted to series at several grains."""

    structure: CrossTemporal
    joint: Reconciler

    def apply(
        self,
        base: ByGrain,
        *,
        nonnegative: bool = False,
        pin: Iterable[tuple[str, str]] = (),
    ) -> dict[str, Floats]:
        """Coherent (series, periods, ...) arrays by grain. `pin` holds (id, grain) pairs."""
        structure = self.structure
        pinned = []
        for name, grain in pin:
            if grain not in structure.periods.grains:
                raise InputError(f"Cannot pin {name!r} at the unknown grain {grain!r}")
            own = structure.rows[structure.series.rows([name])[0]]
            pinned += [structure.hierarchy.ids[row] for row in own[_levels(structure)[grain]]]
        stacked = structure.stack(base, "base forecasts")
        return structure.split(self.joint.apply(stacked, nonnegative=nonnegative, pin=pinned))


@one_thread()
def fit_grains(
    structure: CrossTemporal,
    method: str,
    *,
    residuals: ByGrain | None = None,
    history: ByGrain | None = None,
    fitted: ByGrain | None = None,
    middle_level: str | None = None,
) -> GrainReconciler:
    """Fit a method to all series and grains at once.

    Residuals of (series, times) are pooled: each grain's covariance across series serves all its
    periods, and periods are independent. Evidence of (series, periods, origins), from earlier
    forecasts of the same periods ahead, gives each period its own weight and ties it to the others.

    Args:
        structure: The series and the periods.
        method: A name in `METHODS`.
        residuals: Actual values minus earlier base forecasts, as an array for each grain.
        history: Actual values, likewise.
        fitted: Earlier base forecasts of the times in `history`.
        middle_level: The level that middle-out keeps.

    Returns:
        The fitted method, whose `apply` reconciles any base forecasts.

    Examples:
        >>> periods = hts.from_factors(2, {"day": 1, "both": 2})
        >>> structure = hts.CrossTemporal(hts.Hierarchy.flat(["shop"]), periods)
        >>> coherent = hts.fit_grains(structure, "ols").apply({"both": [[10]], "day": [[4, 3]]})
        >>> coherent["day"].round(6).tolist()
        [[5.0, 4.0]]
    """
    chosen = get_method(method, middle_level=middle_level)
    check_structure(structure.hierarchy, chosen, method)
    is_pooled = all(np.ndim(values) == 2 for values in (residuals or {}).values())
    if isinstance(chosen, EstimatedWeights) and residuals and is_pooled:
        weights = _pooled(structure, chosen, residuals)
        joint = fit(structure.hierarchy, GivenWeights(), covariance=weights)
        return GrainReconciler(structure, joint)
    given = {"residuals": residuals, "history": history, "fitted": fitted}
    stacked = {
        name: structure.stack(values, name)
        for name, values in given.items()
        if values is not None and name in chosen.needs
    }
    return GrainReconciler(structure, fit(structure.hierarchy, chosen, **stacked))


def _levels(structure: CrossTemporal) -> Mapping[str, np.ndarray]:
    return structure.periods.hierarchy.levels


def _pooled(structure: CrossTemporal, method: EstimatedWeights, residuals: ByGrain) -> Covariance:
    series = structure.series
    diagonal = np.empty(structure.rows.size)
    blocks, rows, entries = [], [], 0
    for grain, periods in _levels(structure).items():
        if not periods.size:
            continue
        try:
            own = checked_past(series, residuals.get(grain, [[]] * series.n_nodes), "residuals")
            covariance = method.estimate(series, own)
        except TooLittleEvidenceError as error:
            raise TooLittleEvidenceError(f"At the grain {grain}: {error}") from None
        diagonal[structure.rows[:, periods]] = covariance.diagonal[:, None]
        factor = covariance.factor
        if factor.size:
            entries += len(periods) * series.n_nodes**2
        if entries > MAX_BLOCK_ENTRIES:
            raise InputError(
                f"Correlations of {series.n_nodes:,} series in every period exceed the limit of "
                f"{MAX_BLOCK_ENTRIES:,} entries; use wls_var"
            )
        if factor.shape[1] > len(factor):
            factor = np.transpose(np.linalg.qr(factor.T, mode="r"))
        blocks += [sparse.csr_array(factor)] * len(periods)
        rows.append(structure.rows[:, periods].T.ravel())
    if not entries:
        return Covariance.independent(diagonal)
    stacked = sparse.block_diag(blocks, format="csr")
    return Covariance(diagonal, stacked[np.argsort(np.concatenate(rows))])
