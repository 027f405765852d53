"""Each day's demand against its temperature, and the structural model's response."""

from dataclasses import replace

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.errors import InputError
from hts_pipeline.report.content import Response, Responses, Section
from hts_pipeline.stages.shapes.layout import LEAD
from hts_pipeline.summaries.report.window import Window, span_text
from hts_pipeline.warehouse.tables import WEATHER

_TITLE = "Weather"
_TEMPERATURE = "temperature_c"
_MOST_DAYS = 365
_SATURDAY = 6


def weather(window: Window) -> Responses | Section:
    """For the nation and the regions, since each fit takes a share of the page's time."""
    demand = window.demand.window(window.last, min(len(window.run.days), _MOST_DAYS))
    stored = window.run.store.scan(WEATHER, demand.days).filter(LEAD <= 0, covariate=_TEMPERATURE)
    newest = stored.select(pl.col("source").top_k_by("origin", 1)).collect()
    if newest.is_empty():
        return Section(
            title=_TITLE,
            summary="The home holds no temperatures for these days. With the weather setting, "
            "this shows how demand responds to them.",
        )
    # Imported here, as is the model below, to spare a home without weather the time it takes.
    from hts_pipeline.stages.shapes.covariates import read_covariates

    # The stored weather counts, whatever today's settings are. An origin's own day comes first.
    as_stored = {"weather": newest.item(), "horizon": 0, "levels": {}}
    run = replace(window.run, settings=window.run.settings.model_copy(update=as_stored))
    temperatures = read_covariates(run, demand)[0][_TEMPERATURE].mean(axis=2)
    loads = window.observed[:, -len(demand.days) :].mean(axis=2)
    days = pl.Series(list(demand.days))
    responses = [
        _response(f"{code} · {name}", days, temperatures[row], loads[row])
        for row, (code, name, level) in enumerate(run.nodes["series_id", "name", "level"].rows())
        if level != "authority" and np.isfinite(temperatures[row] + loads[row]).any()
    ]
    if not responses:
        return Section(title=_TITLE, summary="No region has a whole day of demand and temperature.")
    kind = "observed" if newest.item() == "file" else "as forecast"
    return Responses(
        title=_TITLE,
        summary=f"{span_text(demand.days)}. Each point is a UTC day, at its load-weighted "
        f"temperature ({kind}). The curve is the structural model's demand at a steady "
        "temperature, net of the weekday and of slow changes in level.",
        labels=window.labels(),
        responses=responses,
    )


def _response(name: str, days: pl.Series, temperatures: Floats, loads: Floats) -> Response:
    from hts_pipeline.forecasting.structural import fit_structural

    try:
        fit = fit_structural(loads, days, {_TEMPERATURE: temperatures}, sweeps=12, draws=400)
        curve = fit.response(_TEMPERATURE).to_numpy().T
    except InputError:
        curve = None
    weekend, pairs = (days.dt.weekday() >= _SATURDAY).to_numpy(), np.stack([temperatures, loads])
    points = {"Weekdays": pairs[:, ~weekend], "Weekends": pairs[:, weekend]}
    return Response(name, "Mean temperature, °C", "Mean demand, MW", points, curve)
