"""Each day's demand against its temperature, and the structural model's response."""

from dataclasses import replace

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.days import DayRange, end_of, start_of
from hts_pipeline.pipeline.arrays import LEAD
from hts_pipeline.report.content import Response, Responses, Section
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
    from hts_pipeline.pipeline.shapes.covariates import read_covariates

    # The stored weather counts, whatever today's settings are. An origin's own day comes first.
    as_stored = {"weather": newest.item(), "horizon": 0, "levels": {}}
    run = replace(window.run, settings=window.run.settings.model_copy(update=as_stored))
    temperatures = read_covariates(run, demand)[0][_TEMPERATURE]
    loads = window.observed[:, -len(demand.days) :]
    responses = [
        _response(f"{code} · {name}", demand.days, np.stack([loads[row], temperatures[row]]))
        for row, (code, name, level) in enumerate(run.nodes["series_id", "name", "level"].rows())
        if level != "authority" and np.isfinite(temperatures[row] + loads[row]).all(axis=1).any()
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


def _response(name: str, span: DayRange, hourly: Floats) -> Response:
    """`hourly` is (2, days, 24): demand, and then temperature."""
    from hts_pipeline.report.responses import fitted_curves

    days, daily = pl.Series(list(span)), hourly.mean(axis=2)
    hours = pl.datetime_range(
        start_of(span.first), end_of(span.last), "1h", closed="left", eager=True
    )
    (curve,) = fitted_curves((days, daily), (hours, hourly.reshape(2, -1)), sweeps=12)
    weekend, pairs = (days.dt.weekday() >= _SATURDAY).to_numpy(), daily[::-1]
    points = {"Weekdays": pairs[:, ~weekend], "Weekends": pairs[:, weekend]}
    return Response(name, "Mean temperature, °C", "Mean demand, MW", points, curve)
