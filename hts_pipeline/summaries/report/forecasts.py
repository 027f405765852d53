"""Recent forecasts against what happened: the published fans, and each method from one origin."""

from datetime import date

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.days import DAY, DayRange, end_of
from hts_pipeline.pipeline.arrays import FORESIGHT, blank, read_forecasts, scatter
from hts_pipeline.report.content import Fans, Methods, Timeline
from hts_pipeline.summaries.report.window import RECENT_DAYS, Window, origin_text, wall_clock
from hts_pipeline.warehouse.table import PARTITION_DAY
from hts_pipeline.warehouse.tables import BASE_FORECASTS, RECONCILED_FORECASTS

# These bound the page's size, whatever the horizon.
_FAN_HOURS, _MOST_ORIGINS, _METHOD_HOURS = 1008, 14, 72
_FAN_LOOKBACK_HOURS = 120
_FIRST_SHOWN = "BANC"


def timeline(window: Window) -> Timeline:
    first, hours = window.recent(RECENT_DAYS).first, 24 * RECENT_DAYS + _horizon(window)
    observed, demand = (
        values[window.shown, -RECENT_DAYS:].reshape(window.nodes.height, -1)
        for values in (window.observed, window.demand.values)
    )
    zones = window.nodes["time_zone"].unique(maintain_order=True)
    clocks = {zone: wall_clock(first, hours, zone) for zone in zones}
    return Timeline(clocks, observed, np.where(np.isnan(observed), demand, np.nan))


def fans(window: Window) -> Fans:
    horizon = _horizon(window)
    origins = _origins(window).tail(min(_FAN_HOURS // horizon, _MOST_ORIGINS))

    def values(column: str) -> Floats:
        empty = blank(window.run, window.recent(RECENT_DAYS), horizon)
        return scatter(empty, window.published, column)[window.shown][:, origins["offset"]]

    return Fans(
        title="Forecasts against actuals",
        summary="Go down the hierarchy to any series, or back in time to see how a forecast fared. "
        "Times mark the end of each hour.",
        labels=window.labels(window.published["weather"].unique()),
        origins=[_position(window, day) for day in origins[PARTITION_DAY]],
        captions=[
            f"By {model} with {method}, from the data to {origin_text(end_of(day))}."
            for day, model, method in origins.select(PARTITION_DAY, "model", "method").iter_rows()
        ],
        values={name: values(f"{name}_mw") for name in ("forecast", "q03", "q25", "q75", "q97")},
        lookback=_FAN_LOOKBACK_HOURS,
    )


def methods(window: Window) -> Methods:
    """From the newest origin whose hours have all been seen, or else the oldest."""
    horizon, origins = min(_horizon(window), _METHOD_HOURS), _origins(window)
    seen = origins.filter(pl.col(PARTITION_DAY) <= window.last + (-horizon // 24) * DAY)
    chosen = seen.tail(1) if seen.height else origins.head(1)
    day, published_model = chosen.select(PARTITION_DAY, "model").row(0)
    forecasts: dict[str, dict[str, Floats]] = {published_model: {}}
    foresight = False
    for table in (BASE_FORECASTS, RECONCILED_FORECASTS):
        stored = read_forecasts(window.run, table, DayRange(day, day), horizon)
        for variant, held in sorted(stored.items()):
            model, method = (*variant, "base")[:2]
            forecasts.setdefault(model, {})[method] = held.mw[window.shown, 0]
            foresight |= bool((held.weather == FORESIGHT).any())
    return Methods(
        title="One forecast at three levels",
        summary=f"From the data to {origin_text(end_of(day))}.",
        labels=window.labels(["perfect_foresight"] * foresight),
        origin=_position(window, day),
        series=window.positions.get(_FIRST_SHOWN, window.nodes.height - 1),
        forecasts={model: by_method for model, by_method in forecasts.items() if by_method},
    )


def _horizon(window: Window) -> int:
    return window.published["step"].n_unique()


def _origins(window: Window) -> pl.DataFrame:
    return (
        window.published.select(PARTITION_DAY, "offset", "model", "method").unique().sort("offset")
    )


def _position(window: Window, day: date) -> int:
    """Of the first hour after that partition's origin, on the timeline."""
    return 24 * (RECENT_DAYS - (window.last - day).days)
