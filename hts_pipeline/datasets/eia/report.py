"""What EIA's report has beyond any other: its words, tomorrow's peaks and the weather."""

from dataclasses import replace

import numpy as np
import polars as pl

from hts_pipeline.datasets.eia.report_peaks import with_peaks
from hts_pipeline.datasets.eia.tables import LEAD
from hts_pipeline.datasets.eia.weather import WEATHER, with_weather
from hts_pipeline.days import HOUR
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.grid.regions import LEVELS
from hts_pipeline.pipeline.run import Run
from hts_pipeline.report.builder import Builder
from hts_pipeline.report.content import (
    Accuracy,
    Methods,
    Report,
    Response,
    Responses,
    Section,
)
from hts_pipeline.report.responses import fit_responses
from hts_pipeline.report.wording import Wording, span_text

CREDIT = "Demand: U.S. Energy Information Administration, Form EIA-930."
_FORESIGHT = "Perfect-foresight weather"
_LEVEL_NAMES = dict(zip(LEVELS, ("Nation", "Regions", "Authorities"), strict=True))
_FIRST_SHOWN, _TEMPERATURE = "BANC", "temperature_c"
_MOST_WEATHER_DAYS, _SATURDAY, _WEEK_HOURS = 365, 6, 168


def wording(run: Run) -> Wording:
    meaning = (
        "The model saw the weather that happened, not a forecast of it, so its accuracy here is an "
        "upper bound."
    )
    titles = run.nodes["name"].to_list()
    foresight = _FORESIGHT, meaning
    return Wording(run.dataset.unit, "hour", "demand", "Authority", titles, foresight, _WEEK_HOURS)


def on_local_clocks(run: Run, panel: Panel) -> Panel:
    return replace(panel, time_zones=tuple(run.nodes["time_zone"]))


def with_eia_sections(report: Report, run: Run, builder: Builder) -> Report:
    report = with_peaks(report, run, builder)
    methods, accuracy, codes = report.methods, report.accuracy, [s.name for s in report.series]
    if isinstance(methods, Methods):
        first = codes.index(_FIRST_SHOWN) if _FIRST_SHOWN in codes else methods.series
        methods = replace(methods, title="One forecast at three levels", series=first)
    if isinstance(accuracy, Accuracy):
        levels = [replace(level, name=_LEVEL_NAMES[level.name]) for level in accuracy.levels]
        accuracy = replace(accuracy, levels=levels)
    fans = replace(report.fans, summary=f"{report.fans.summary} Times mark the end of each hour.")
    weather = _weather(run, builder.panel)
    return replace(report, fans=fans, methods=methods, accuracy=accuracy, responses=weather)


def _weather(run: Run, panel: Panel) -> Section:
    """For the nation and the regions, since each fit takes a share of the page's time."""
    days = run.partitions.back(run.days.last, min(len(run.days), _MOST_WEATHER_DAYS) - 1)
    stored = run.store.scan(WEATHER, days).filter(LEAD <= 0, covariate=_TEMPERATURE)
    source = stored.select(pl.col("source").top_k_by("origin", 1)).collect()
    if source.is_empty():
        return Section(
            title="Weather",
            summary="The home holds no temperatures for these days. With the weather setting, "
            "this shows how demand responds to them.",
        )
    # The stored weather counts, whatever today's settings allow each level.
    dataset = type(run.dataset)(run.dataset.home, run.settings.model_copy(update={"levels": {}}))
    panel = panel.window(panel.stop, 24 * len(days))
    temperatures = with_weather(Run(dataset, days), panel, source.item(), 0)[0].vintages
    starts, responses = panel.frequency.stamps(range(panel.start, panel.stop)) - HOUR, []
    for row, (code, name) in enumerate(run.nodes["series_id", "name"].rows()):
        hourly = np.stack([panel.observed[row], temperatures[_TEMPERATURE][row].ravel()])
        has_a_day = np.isfinite(hourly.reshape(2, -1, 24)).all(axis=(0, 2)).any()
        if has_a_day and row < panel.hierarchy.n_uppers:
            times, daily, (curve,) = fit_responses(starts, hourly, panel.frequency.days, sweeps=12)
            weekend = (times.dt.weekday() >= _SATURDAY).to_numpy()
            points = {"Weekdays": daily[::-1, ~weekend], "Weekends": daily[::-1, weekend]}
            axes = "Mean temperature, °C", "Mean demand, MW"
            responses.append(Response(f"{code} · {name}", *axes, points, curve))
    if not responses:
        summary = "No region has a whole day of demand and temperature."
        return Section(title="Weather", summary=summary)
    kind = "observed" if source.item() == "file" else "as forecast"
    return Responses(
        title="Weather",
        summary=f"{span_text(panel.frequency, days.first, days.last)}. Each point is a UTC day, at "
        f"its load-weighted temperature ({kind}). The curve is the structural model's demand at a "
        "steady temperature, net of the weekday and of slow changes in level.",
        responses=responses,
    )
