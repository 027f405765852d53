"""How good the forecasts have been, at each level."""

import numpy as np
import polars as pl

from hts_pipeline.arrays import Floats
from hts_pipeline.days import DayRange
from hts_pipeline.evaluation.alignment import by_origin, naive_by_origin
from hts_pipeline.grid.regions import LEVELS
from hts_pipeline.pipeline.arrays import LEAD, blank, scatter, with_positions
from hts_pipeline.report.content import Accuracy, Coverage, LevelScores, Section
from hts_pipeline.report.curves import Errors
from hts_pipeline.report.tables import Tile, amount, counted, percent, score
from hts_pipeline.summaries.report.leaderboard import leaderboard_table
from hts_pipeline.summaries.report.operators import operators, operators_note
from hts_pipeline.summaries.report.window import Window, days_pooled, span_text
from hts_pipeline.summaries.scores import TOMORROW, by_level, over_hours, relative
from hts_pipeline.summaries.study import comparison
from hts_pipeline.warehouse.tables import FORECAST_METRICS, INTERVALS, PUBLISHED_FORECASTS

_TITLE = "Accuracy"
_LEVEL_NAMES = dict(zip(LEVELS, ("Nation", "Regions", "Authorities"), strict=True))
_FIRST_DAY = pl.col("lead_day") == 1


def accuracy(window: Window) -> Accuracy | Section:
    store = window.run.store
    published = store.scan(FORECAST_METRICS, window.run.days).filter("is_published").collect()
    if published.filter(_FIRST_DAY).is_empty():
        return Section(title=_TITLE, summary="No forecast has been scored in these days yet.")
    days = DayRange.spanning(published["day"].unique())
    board = comparison(store, days)
    origins = days.with_lookback(1)
    actuals, forecasts = _by_origin(window, origins)
    pooled, point = days_pooled(days)
    # An origin's first lead day is the partition after its own.
    aimed_at = [day.isoformat() for day in days]
    levels = []
    for (level,), rows in published.sort(pl.col("level").cast(pl.Enum(LEVELS))).group_by(
        "level", maintain_order=True
    ):
        members = np.flatnonzero(window.run.nodes["level"] == level)
        errors = Errors.of(actuals, forecasts, members)
        measure = "Absolute error as a share of demand, on {:,} hours"
        first_day = f"{measure.format(errors.counts[:, :24].sum())} of lead day 1, by {point}."
        levels.append(
            LevelScores(
                _LEVEL_NAMES[str(level)],
                _tiles(rows),
                leaderboard_table(board.filter(level=level), rows.filter(_FIRST_DAY)),
                errors.over_time(aimed_at, slice(24), pooled, first_day),
                errors.by_lead(
                    1, f"{measure.format(errors.counts.sum())}. Lead 1 ends at 01:00 UTC."
                ),
                _coverage(rows),
            )
        )
    labels = window.labels([*published["weather"].unique(), *board["weather"]])
    return Accuracy(
        title=_TITLE,
        summary=f"{span_text(days)}, on hours that were reported and passed screening. Lead day 1 "
        "is the first 24 hours of a forecast. Relative MAE is 1 for seasonal naive, which "
        "repeats the last known day.",
        labels=labels,
        levels=levels,
        rivals=operators(window, published, days),
        rivals_note=operators_note(labels),
    )


def _by_origin(window: Window, origins: DayRange) -> tuple[Floats, dict[str, Floats]]:
    """Actuals and forecasts as (nodes, origins, horizon), without the last origin."""
    run = window.run
    stored = with_positions(run.store.scan(PUBLISHED_FORECASTS, origins), run, origins, LEAD - 1)
    rows = stored.select("node", "offset", "step", "forecast_mw").collect()
    horizon = int(rows["step"].to_numpy().max()) + 1
    start = (origins.first - window.demand.first_day).days
    held = slice(start, start + len(origins) - 1)
    return by_origin(window.observed, horizon)[:, held], {
        "Published": scatter(blank(run, origins, horizon), rows, "forecast_mw")[:, :-1],
        "Seasonal naive": naive_by_origin(window.demand.values[:, held], horizon),
    }


def _tiles(rows: pl.DataFrame) -> list[Tile]:
    """The published forecast's headline scores at one level."""
    scores = {"relative": relative(), "mae": over_hours("mae")}
    tiles = []
    for first in by_level(rows.lazy().filter(_FIRST_DAY), [], **scores).collect().rows(named=True):
        hours = counted(first["hours"], "hour")
        covered = rows.filter(_FIRST_DAY).select(over_hours("coverage_94")).item()
        tiles += [
            Tile("Published: relative MAE", score(first["relative"]), "", f"Lead day 1 · {hours}"),
            Tile("MAE per series", amount(first["mae"]), "MW", f"Lead day 1 · {hours}"),
            Tile("Inside the 94% interval", percent(covered), "", f"Lead day 1 · {hours}"),
        ]
    tomorrow = rows.lazy().filter(lead_day=TOMORROW).drop_nulls("local_day_mae")
    local = relative("local_day_mae", "local_day_naive_mae")
    whole_days = tomorrow.with_columns(hours=24)
    for row in by_level(whole_days, [], relative=local).collect().rows(named=True):
        detail = f"Its local day · {counted(row['hours'], 'hour')}"
        tiles.insert(1, Tile("Relative MAE, tomorrow", score(row["relative"]), "", detail))
    return tiles


def _coverage(rows: pl.DataFrame) -> list[Coverage]:
    shares = (over_hours(f"coverage_{width}") for width in INTERVALS)
    by_lead_day = rows.group_by("lead_day").agg(pl.col("hours").sum(), *shares).sort("lead_day")
    return [
        Coverage(f"Lead day {lead_day}", dict(zip(INTERVALS, covered, strict=True)), hours)
        for lead_day, hours, *covered in by_lead_day.fill_nan(None).drop_nulls().iter_rows()
    ]
