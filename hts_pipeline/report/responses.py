"""A series against its covariates: the points to draw, and the structural model's curves."""

from contextlib import suppress

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.report.content import Response, Responses, Section
from hts_pipeline.report.wording import Wording

_TITLE = "Covariates"
_MOST_POINTS, _MOST_COVARIATES = 1000, 12


def covariate_responses(panel: Panel, wording: Wording) -> Section:
    """The grand total against each of the panel's covariates."""
    if not panel.covariates:
        return Section(title=_TITLE, summary="This forecast was given no covariates.")
    names, steps = list(panel.covariates)[:_MOST_COVARIATES], range(panel.start, panel.stop)
    values = np.stack([panel.observed[0], *(panel.covariates[n][0, : len(steps)] for n in names)])
    days = panel.frequency.days
    _, values, curves = fit_responses(panel.frequency.stamps(steps), values, days, sweeps=40)
    point = "Days" if days < 1 else f"{wording.step.capitalize()}s"
    value = f"{wording.unit}, daily mean" if days < 1 else wording.unit
    return Responses(
        title=_TITLE,
        summary="The total against each covariate. The curve is the structural model's response, "
        "net of the seasons, the other covariates and slow changes in level.",
        responses=[
            Response(f"Total against {name}", name, value, {point: values[[index, 0]]}, curve)
            for index, (name, curve) in enumerate(zip(names, curves, strict=True), 1)
        ],
    )


def fit_responses(
    stamps: pl.Series, steps: Floats, days: float, sweeps: int
) -> tuple[pl.Series, Floats, list[Floats | None]]:
    """The points' times and values, and each covariate's `Response.curve` over their range.

    `steps` is (1 + covariates, stamps) with the series first, and each step lasts `days`.
    """
    # Imported here, to spare a page without covariates the time that it takes.
    from hts_pipeline.forecasting.structural import fit_structural
    from hts_pipeline.forecasting.structural.design import FEWEST_FOR_CURVES

    # Within a day, the daily cycle would hide the response. Working days need their gaps put in.
    times, values = _means(stamps.dt.date(), steps, "1d") if days < 2 else (stamps, steps)
    times, values = times.tail(_MOST_POINTS), values[:, -_MOST_POINTS:]
    samples = [(times, values)]
    # The model draws a straight line through few points, which would hide a U. Hours are more.
    if days < 1 and np.isfinite(values).all(axis=0).sum() < FEWEST_FOR_CURVES:
        recent = stamps.dt.date() >= times[0]
        samples.insert(0, _means(stamps.filter(recent), steps[:, recent], "1h"))
    for sampled, (series, *known) in samples:
        # Users' names could clash with those of the fit's own columns.
        covariates = {f"x{index}": cells for index, cells in enumerate(known)}
        with suppress(InputError):
            fit = fit_structural(series, sampled, covariates, sweeps=sweeps, draws=400)
            curves = (fit.response(name).to_numpy().T for name in covariates)
            return times, values, list(map(_over, curves, values[1:]))
    return times, values, [None] * (len(values) - 1)


def _means(times: pl.Series, values: Floats, every: str) -> tuple[pl.Series, Floats]:
    """For every day or hour in the span. NaN for one that lacks a value, or has no periods."""
    frame = pl.DataFrame(values, orient="col").with_columns(time=times.dt.truncate(every))
    frame = frame.group_by("time").mean().sort("time").upsample("time", every=every)
    return frame["time"], frame.drop("time").to_numpy().T


def _over(curve: Floats, seen: Floats) -> Floats | None:
    if np.isnan(seen).all():
        return None
    grid = np.linspace(np.nanmin(seen), np.nanmax(seen), curve.shape[1])
    return np.array([np.interp(grid, curve[0], line) for line in curve])
