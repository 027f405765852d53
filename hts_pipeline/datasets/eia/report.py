"""What EIA's report has beyond any other: its words, tomorrow, the operators and the weather."""

from dataclasses import replace

import numpy as np
import polars as pl

from hts_pipeline.datasets.eia.report_peaks import peaks_at_a_glance
from hts_pipeline.datasets.eia.tables import LEAD
from hts_pipeline.datasets.eia.weather import WEATHER, with_weather
from hts_pipeline.days import HOUR, DayRange
from hts_pipeline.evaluation import metrics
from hts_pipeline.forecasting.panel import Panel
from hts_pipeline.grid.regions import LEVELS
from hts_pipeline.pipeline.run import Run
from hts_pipeline.report.builder import Builder
from hts_pipeline.report.content import (
    Accuracy,
    LevelScores,
    Methods,
    Report,
    Response,
    Responses,
    Rivals,
    Section,
)
from hts_pipeline.report.responses import fit_responses
from hts_pipeline.report.tables import Cell, Column, Table, Tile, amount, counted, score
from hts_pipeline.report.wording import Wording, span_text

_SIMULATED, _FORESIGHT = "Simulated data", "Perfect-foresight weather"
_LEVEL_NAMES = dict(zip(LEVELS, ("Nation", "Regions", "Authorities"), strict=True))
_FIRST_SHOWN, _TEMPERATURE = "BANC", "temperature_c"
_MOST_WEATHER_DAYS, _SATURDAY = 365, 6
# From an origin at 00:00 UTC, tomorrow's local day ends during the third lead day.
_TOMORROW = 3


def wording(run: Run) -> Wording:
    meaning = (
        "The model saw the weather that happened, not a forecast of it, so its accuracy here is an "
        "upper bound."
    )
    titles = run.nodes["name"].to_list()
    return Wording(run.dataset.unit, "hour", "demand", "Authority", titles, (_FORESIGHT, meaning))


def on_local_clocks(run: Run, panel: Panel) -> Panel:
    return replace(panel, time_zones=tuple(run.nodes["time_zone"]))


def amend(report: Report, run: Run, builder: Builder, scores: pl.DataFrame) -> Report:
    """`scores` are the published forecast's, under the names that all datasets share."""
    methods, accuracy, codes = report.methods, report.accuracy, [s.name for s in report.series]
    if isinstance(methods, Methods):
        first = codes.index(_FIRST_SHOWN) if _FIRST_SHOWN in codes else methods.series
        methods = replace(methods, title="One forecast at three levels", series=first)
    if isinstance(accuracy, Accuracy):
        accuracy = replace(
            accuracy,
            levels=[_level(level, scores) for level in accuracy.levels],
            rivals=_operators(run, builder.panel, scores),
            rivals_note=_operators_note(run, accuracy),
        )
    fans = replace(report.fans, summary=f"{report.fans.summary} Times mark the end of each hour.")
    sections = {
        "glance": peaks_at_a_glance(report, run, builder),
        "fans": fans,
        "methods": methods,
        "accuracy": accuracy,
        "quality": report.quality,
        "responses": _weather(run, builder.panel),
    }
    if not run.settings.simulated:
        credit = "Demand: U.S. Energy Information Administration, Form EIA-930."
        return replace(report, credit=credit, **sections)  # type: ignore[arg-type]
    for name, section in sections.items():
        if type(section) is not Section:
            sections[name] = replace(section, labels=[_SIMULATED, *section.labels])
    caveats = {_SIMULATED: "These are not real demand figures.", **report.caveats}
    return replace(report, title=f"{report.title} (simulated)", caveats=caveats, **sections)  # type: ignore[arg-type]


def _level(level: LevelScores, scores: pl.DataFrame) -> LevelScores:
    tiles = list(level.tiles)
    days = scores.filter(level=level.name, lead=_TOMORROW).drop_nulls("local_day_mae")
    if days.height:
        ratio = pl.sum("local_day_mae") / pl.sum("local_day_naive_mae")
        ratios = days.drop_nulls("local_day_naive_mae").group_by("series_id").agg(ratio=ratio)
        mean = ratios.filter(pl.col("ratio").is_finite()).select(pl.mean("ratio")).item()
        detail = f"Its local day · {counted(24 * days.height, 'hour')}"
        tiles.insert(1, Tile("Relative MAE, tomorrow", score(mean), "", detail))
    by_lead = replace(level.by_lead, note=f"{level.by_lead.note} Lead 1 ends at 01:00 UTC.")
    return replace(level, name=_LEVEL_NAMES[level.name], tiles=tiles, by_lead=by_lead)


def _operators(run: Run, panel: Panel, scores: pl.DataFrame) -> list[Rivals]:
    """Lead day 2 comes first, since it is the fair one."""
    days, hours = DayRange.spanning(scores["period"].unique()), pl.col("operator_hours")
    observed = panel.window(run.partitions.origin(days.last), 24 * len(days)).observed
    rows = (
        scores.drop_nulls("operator_hours")
        .group_by("lead", "series_id")
        .agg(
            ours=hours.dot("mae_on_operator_hours") / hours.sum(),
            theirs=hours.dot("operator_mae") / hours.sum(),
            hours=hours.sum(),
        )
        .join(run.nodes.select("series_id", size=metrics.mean(observed)), on="series_id")
        .with_columns(ratio=pl.col("ours") / pl.col("theirs"))
        .sort("lead", "size", descending=True)
    )
    return list(map(_rivals, rows.partition_by("lead")))


def _rivals(rows: pl.DataFrame) -> Rivals:
    lead_day, wins = rows["lead"][0], (rows["ours"] < rows["theirs"]).sum()
    figures = rows["series_id", "ours", "theirs", "ratio", "hours"].rows()
    cells = [
        [Cell(code), Cell(amount(ours)), Cell(amount(theirs)), Cell(score(ratio)), Cell(f"{n:,}")]
        for code, ours, theirs, ratio, n in figures
    ]
    columns = map(Column, ("Our MAE, MW", "Theirs", "Ratio", "Hours"))
    return Rivals(
        name=f"Lead day {lead_day}",
        verdict=f"On lead day {lead_day}, ours is closer for {wins} of {rows.height} authorities, "
        f"on the same {rows['hours'].sum():,} hours. The median ratio of our error to theirs is "
        f"{np.median(rows['ratio']):.2f}.",
        series=rows["series_id"].to_list(),
        ours=(100 * rows["ours"] / rows["size"]).to_numpy(),
        theirs=(100 * rows["theirs"] / rows["size"]).to_numpy(),
        counts=rows["hours"].to_numpy(),
        table=Table([Column("Authority", is_number=False), *columns], cells),
    )


def _operators_note(run: Run, accuracy: Accuracy) -> str:
    if run.settings.simulated:
        return (
            "The simulated operators forecast the truth plus errors the size of real operators'. "
            "Who wins here says nothing about real data."
        )
    foresight = "We saw the weather that happened and they did not, which flatters us at any lead. "
    return foresight * (_FORESIGHT in accuracy.labels) + (
        "Operators forecast during the day before, so lead day 2 is the closer match and lead day "
        "1 flatters us. Their clock offsets are corrected and their gross faults dropped. Those "
        "who forecast other load than they report are left out."
    )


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
