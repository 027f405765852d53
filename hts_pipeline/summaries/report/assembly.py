"""The whole report, from its sections."""

from datetime import date
from pathlib import Path

from hts_pipeline.days import DayRange, end_of
from hts_pipeline.errors import InputError
from hts_pipeline.home import Home
from hts_pipeline.pipeline.freshness import STALE_HOURS
from hts_pipeline.pipeline.run import Run
from hts_pipeline.report.content import Freshness, Report, Series
from hts_pipeline.report.html import check_destination, write_page
from hts_pipeline.settings import load_settings
from hts_pipeline.summaries.latest import newest_origin_day
from hts_pipeline.summaries.report.accuracy import accuracy
from hts_pipeline.summaries.report.forecasts import fans, methods, timeline
from hts_pipeline.summaries.report.glance import glance
from hts_pipeline.summaries.report.quality import quality
from hts_pipeline.summaries.report.weather import weather
from hts_pipeline.summaries.report.window import FORESIGHT, SIMULATED, Window, origin_text
from hts_pipeline.warehouse.store import Store

MOST_DAYS = 3660
_CAVEATS = {
    SIMULATED: "These are not real demand figures.",
    FORESIGHT: "The model saw the weather that happened, not a forecast of it, so its accuracy "
    "here is an upper bound.",
}


def write_report(
    home: Home, out: Path | None = None, *, days: int = 365, until: date | None = None
) -> Path:
    """Write the page to `out`, or else in the home, and return where it is.

    It is about the newest forecast, or the newest up to partition `until`. Scores and data quality
    cover the `days` that end with it.
    """
    if not 1 <= days <= MOST_DAYS:
        raise InputError(f"The report covers from 1 to {MOST_DAYS:,} days, not {days:,}.")
    last = newest_origin_day(Store(home.tables), until)
    out = out or home.report
    check_destination(out)
    run = Run(home, load_settings(home), DayRange(last, last).with_lookback(days - 1))
    write_page(_report(Window(run), is_newest=until is None), out)
    return out


def _report(window: Window, is_newest: bool) -> Report:
    model, method = window.newest.select("model", "method").row(0)
    origin = end_of(window.last)
    first, second, third = glance(window), fans(window), methods(window)
    fourth, fifth, sixth = accuracy(window), quality(window), weather(window)
    labels = {label for part in (first, second, third, fourth) for label in part.labels}
    simulated = window.run.settings.simulated
    advice = (
        "A new run will fetch newer data." if is_newest else "This report was asked to end there."
    )
    return Report(
        title="US electricity demand" + (" (simulated)" if simulated else ""),
        subtitle=f"Forecast by {model} with {method}, from the data to {origin_text(origin)}",
        unit="MW",
        step="hour",
        series=[
            Series(code, name, level, [window.positions[parent]] if parent else [], time_zone)
            for code, name, level, parent, time_zone in window.nodes.select(
                "series_id", "name", "level", "parent_id", "time_zone"
            ).iter_rows()
        ],
        timeline=timeline(window),
        glance=first,
        fans=second,
        methods=third,
        accuracy=fourth,
        quality=fifth,
        responses=sixth,
        caveats={label: meaning for label, meaning in _CAVEATS.items() if label in labels},
        freshness=None if simulated else Freshness(origin, STALE_HOURS, advice),
        credit="" if simulated else "Demand: U.S. Energy Information Administration, Form EIA-930.",
    )
