"""A series against its covariates: the points to draw, and the structural model's curves."""

from contextlib import suppress

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.structural import fit_structural
from hts_pipeline.forecasting.structural.design import FEWEST_FOR_CURVES

Sample = tuple[pl.Series, Floats]
"""Times, and (1 + covariates, times) values with the series first."""


def means(times: pl.Series, values: Floats, every: str) -> Sample:
    """For every day or hour in the span. NaN for one that lacks a value, or has no periods."""
    frame = pl.DataFrame(values, orient="col").with_columns(time=times.dt.truncate(every))
    frame = frame.group_by("time").mean().sort("time").upsample("time", every=every)
    return frame["time"], frame.drop("time").to_numpy().T


def fitted_curves(points: Sample, periods: Sample | None, sweeps: int) -> list[Floats | None]:
    """Each covariate's `Response.curve`, over the range of the points.

    The model draws a straight line through few points, which would hide a U. So if they are the
    daily means of shorter `periods`, it is fitted to their hours.
    """
    times, values = points
    samples = [points]
    if periods is not None and np.isfinite(values).all(axis=0).sum() < FEWEST_FOR_CURVES:
        recent = periods[0].dt.date() >= times.dt.date()[0]
        samples.insert(0, means(periods[0].filter(recent), periods[1][:, recent], "1h"))
    for times, (series, *known) in samples:
        # Users' names could clash with those of the fit's own columns.
        covariates = {f"x{index}": cells for index, cells in enumerate(known)}
        with suppress(InputError):
            fit = fit_structural(series, times, covariates, sweeps=sweeps, draws=400)
            curves = (fit.response(name).to_numpy().T for name in covariates)
            return [_over(curve, seen) for curve, seen in zip(curves, values[1:], strict=True)]
    return [None] * (len(values) - 1)


def _over(curve: Floats, seen: Floats) -> Floats | None:
    if np.isnan(seen).all():
        return None
    grid = np.linspace(np.nanmin(seen), np.nanmax(seen), curve.shape[1])
    return np.array([np.interp(grid, curve[0], line) for line in curve])
