"""`condition`: from distributions by id to conditioned ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from hts_pipeline.arrays import Floats, Ints
from hts_pipeline.conditioning.accumulator import Request
from hts_pipeline.conditioning.dependence import (
    Dependence,
    inverse_wishart,
    shrunk,
    with_dependence,
)
from hts_pipeline.conditioning.diagnostics import diagnose
from hts_pipeline.conditioning.distributions import Distribution, from_mapping
from hts_pipeline.conditioning.forecasts import Forecasts
from hts_pipeline.conditioning.methods import METHODS, run_method
from hts_pipeline.conditioning.result import Conditioned
from hts_pipeline.conditioning.tables import covariance_of, from_frames, residuals_of
from hts_pipeline.errors import InputError
from hts_pipeline.hierarchy.grids import NIXTLA, Columns
from hts_pipeline.hierarchy.inputs import as_hierarchy
from hts_pipeline.hierarchy.tables import Frame, like
from hts_pipeline.threads import one_thread

LEVELS = (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97)
MIN_PARTICLES = 1_000


@one_thread()
def condition(
    distributions: Mapping[Any, Distribution] | Frame | Sequence[Frame],
    hierarchy: Any,
    method: str | None = None,
    *,
    covariance: Frame | None = None,
    residuals: Frame | None = None,
    keep_sd: bool = False,
    dof: float | None = None,
    draws: int = 0,
    particles: int = 20_000,
    quantiles: Sequence[float] = LEVELS,
    continuous: bool = False,
    nonnegative: bool = False,
    seed: int = 0,
    columns: Columns = NIXTLA,
    notify: Callable[[str], None] = lambda message: None,
) -> Conditioned:
    """The joint base forecast, restricted to the values that add up. Each time stands alone.

    Args:
        distributions: {id: `Normal`, `Poisson`, `NegativeBinomial`, `Pmf` or `Samples`}, or one
            or more frames with `unique_id` and optionally `ds`. Parameters are `distribution`
            (normal, poisson, nbinom), `mean`, and `sd` or `size`. Pmfs are `value` and
            `probability`. Samples are `value`, and optionally their number, `sample`.
        hierarchy: A `Hierarchy`, or a frame or list of (parent, child) edges.
        method: A name in `METHODS`. By default the most exact that fits.
        covariance: The id and a column for each id, for all nodes or for all totals.
        residuals: The id, `ds` and actual minus forecast, from which to estimate the covariance.
        keep_sd: Take only correlations from those. Otherwise they replace the stated sds too.
        dof: For `t`, the degrees of freedom. By default they are learnt from the residuals.
        draws: How many joint draws to return.
        particles: The Monte Carlo size of the methods that sample.
        quantiles: The levels of the quantiles, between 0 and 1.
        continuous: Read samples as continuous even if they are whole numbers.
        nonnegative: For `project` and `bootstrap`, allow no draw below zero.
        seed: The same seed gives the same draws.
        columns: The names of the tables' columns.
        notify: Is told the method, and each of the result's `notes`.

    Returns:
        Every node's moments, quantiles and pmf, and the joint draws.

    Examples:
        >>> base = {"T": hts.Normal(10, 1), "A": hts.Normal(4, 1), "B": hts.Normal(3, 1)}
        >>> hts.condition(base, {"T": ["A", "B"]}).summary()["mean"].round(6).to_list()
        [9.0, 5.0, 4.0]
    """
    structure = as_hierarchy(hierarchy, columns.id)
    if not structure.n_uppers:
        raise InputError("The hierarchy has no totals")
    method = "t" if method is None and dof is not None else method
    _check_options(method, covariance is not None, residuals is not None, dof, nonnegative)
    if keep_sd and method == "bootstrap":
        raise InputError("bootstrap takes its spread from the residuals; to keep sds, use project")
    request = replace(_request(draws, particles, quantiles, seed), dof=dof, nonnegative=nonnegative)
    frames: Sequence[Frame] = []
    if isinstance(distributions, Mapping):
        forecasts = from_mapping(distributions, structure, continuous)
    else:
        frames = distributions if isinstance(distributions, list | tuple) else [distributions]
        forecasts = from_frames(frames or [None], structure, columns, continuous)

    notes: list[str] = []
    if covariance is not None or residuals is not None:
        # Only Gaussians can be conditioned jointly. The linear methods correlate anything.
        linear = method is not None and METHODS[method].is_linear
        joinable = np.asarray(forecasts.is_normal.all(axis=1)) | linear
        if residuals is None:
            source, whole = "covariance", covariance_of(covariance, structure, columns)
            rows, dependence = whole.rows, whole.among(joinable)
        else:
            source, (rows, values, notes) = "residuals", residuals_of(residuals, forecasts, columns)
            dependence, request = _learn(rows, values, forecasts, joinable, method, request)
        forecasts, replaced = with_dependence(forecasts, dependence, keep_sd, source)
        notes += replaced
        if (unused := rows[~joinable[rows]]).size:
            notes.append(
                f"Only normal forecasts can be correlated, so nothing is taken from the {source} "
                f"for {structure.name(unused)}"
            )
    forecasts.layout.refuse(np.flatnonzero(np.isnan(forecasts.moments[1])), "An sd is missing")

    method, results = run_method(forecasts, method, request)
    notes += results.notes + diagnose(forecasts, results)
    size = results.ess.min()
    effort = f"; effective sample size {size:,.0f}" if np.isfinite(size) else ""
    for message in (f"Method: {method} ({METHODS[method].description}{effort})", *notes):
        notify(message)
    return Conditioned(
        method,
        forecasts.layout,
        results.mean,
        results.variance,
        request.levels,
        results.quantiles,
        results.draws,
        results.ess,
        tuple(notes),
        results.pmfs,
        columns.id,
        partial(like, frames[0].head(0)) if frames else lambda table: table,
    )


def _learn(
    rows: Ints,
    values: Floats,
    forecasts: Forecasts,
    joinable: np.ndarray,
    method: str | None,
    request: Request,
) -> tuple[Dependence, Request]:
    # Residuals of the totals alone leave the leaves independent.
    needed = np.flatnonzero(joinable)
    if method not in ("t", "bootstrap") and rows[-1] < forecasts.hierarchy.n_uppers:
        needed = needed[needed < forecasts.hierarchy.n_uppers]
    if (lacking := np.setdiff1d(needed, rows)).size:
        raise InputError(f"No residuals for {forecasts.hierarchy.name(lacking)}")
    if method == "t" and request.dof is None:
        dependence, dof = inverse_wishart(needed, values)
        return dependence, replace(request, dof=dof)
    return shrunk(forecasts.hierarchy, needed, values), replace(request, residuals=values)


def _check_options(
    method: str | None, covariance: bool, residuals: bool, dof: float | None, nonnegative: bool
) -> None:
    if method is not None and method not in METHODS:
        raise InputError(f"Unknown method {method!r}; use {', '.join(METHODS)}")
    if covariance and residuals:
        raise InputError("Give either a covariance or residuals")
    if method == "bootstrap" and not residuals:
        raise InputError("bootstrap needs residuals")
    if method == "t" and dof is None and not residuals:
        raise InputError("t needs residuals or dof")
    if dof is not None and (method != "t" or not 2 < dof < np.inf):
        raise InputError("dof is for the method t, and must be over 2")
    if nonnegative and method not in ("project", "bootstrap"):
        raise InputError("nonnegative is for project and bootstrap; counts are never negative")


def _request(draws: int, particles: int, quantiles: Sequence[float], seed: int) -> Request:
    wholes = {"draws": (draws, 0), "particles": (particles, MIN_PARTICLES), "seed": (seed, 0)}
    for name, (value, least) in wholes.items():
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} must be a whole number of at least {least:,}, not {value}")
    levels: Floats = np.unique(np.asarray(quantiles, dtype=np.float64))
    if not ((levels > 0) & (levels < 1)).all():
        raise InputError("Quantiles must lie between 0 and 1")
    return Request(int(draws), int(particles), levels, np.random.default_rng(seed))
