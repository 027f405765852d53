"""What was missing or failed screening, and what was put in its place."""

import numpy as np
import polars as pl

from hts_pipeline.report.builder import Builder
from hts_pipeline.report.content import Curves, Episode, Quality, Section
from hts_pipeline.report.glossary import explain_reasons
from hts_pipeline.report.tables import Cell, Column, Table, counted, percent
from hts_pipeline.report.wording import axis_days, axis_times, pooling

TITLE = "Data quality"
_MOST_LISTED, _MOST_EPISODE_STEPS = 10, 12_000
_DAYS_AROUND, _LEAST_AROUND, _MOST_AROUND = 4, 48, 400


def quality(builder: Builder, imputed: pl.DataFrame, start: int, span: str = "") -> Section:
    """From step `start`. `imputed` has each such value's `row`, `step`, `reason` and `reported`."""
    panel, step, every = builder.panel, builder.wording.step, builder.every_series
    held = np.isfinite(panel.values[:, start - panel.start :])
    held[: panel.hierarchy.n_uppers] = False
    values, opening = f"the {counted(held.sum(), 'value')}", f"{span}. " if span else ""
    if imputed.is_empty():
        return Section(title=TITLE, summary=f"{opening}None of {values} was imputed.")
    used = panel.values[imputed["row"], imputed["step"] - panel.start]
    fault = (pl.col("reported") - pl.col("used")).abs().fill_null(-1)
    affected = (
        imputed.with_columns(used=used)
        .group_by("row")
        .agg(
            count=pl.len(),
            mostly=pl.col("reason").mode().min(),
            worst=pl.col("step").sort_by(fault, "step").last(),
        )
        .with_columns(total=pl.lit(pl.Series(held.sum(axis=1))).gather("row"))
        .with_columns(share=pl.col("count") / pl.col("total"))
        .sort("share", "row", descending=[True, False])
    )
    cells = [
        [
            every[row].cell("fault", "episode"),
            Cell(percent(share), bar=share / affected["share"][0]),
            Cell(f"{count:,}", f"of {total:,}"),
            Cell(mostly),
        ]
        for row, count, mostly, _, total, share in affected.head(_MOST_LISTED).rows()
    ]
    first, last = (Column(name, is_number=False) for name in (builder.wording.bottom, "Mostly"))
    counts = Column(f"{step.capitalize()}s", on_phones=False)
    around = int(np.clip(_DAYS_AROUND * panel.frequency.per_day, _LEAST_AROUND, _MOST_AROUND))
    shown = affected.head(_MOST_EPISODE_STEPS // (2 * around)).select("row", "worst").rows()
    return Quality(
        title=TITLE,
        summary=f"{opening}{imputed.height:,} of {values} ({percent(imputed.height / held.sum())}) "
        "were missing or failed screening. They were imputed, and are never scored.",
        terms=explain_reasons(imputed["reason"].unique()),
        flagged=_flagged(builder, imputed, start, held.sum(axis=0)),
        table=Table([first, Column("Imputed"), counts, last], cells),
        episodes=[
            _episode(builder, row, range(max(at - around, start), at + around + 1), imputed)
            for row, at in shown
        ],
    )


def _flagged(builder: Builder, imputed: pl.DataFrame, start: int, held: np.ndarray) -> Curves:
    frequency, step = builder.panel.frequency, builder.wording.step
    pooled, point = pooling(frequency, len(held), step)
    starts = range(0, len(held), pooled * frequency.per_day)
    reasons = imputed["reason"].value_counts().sort("count", "reason", descending=True)["reason"]
    bars = {name: (imputed.filter(reason=name)["step"] - start) // starts.step for name in reasons}
    return Curves(
        axis_days(frequency, [start + offset for offset in starts]),
        {name: np.bincount(bar, minlength=len(starts)).astype(float) for name, bar in bars.items()},
        np.add.reduceat(held, starts),
        f"Values imputed in each {point}, by reason.",
    )


def _episode(builder: Builder, row: int, around: range, imputed: pl.DataFrame) -> Episode:
    """The steps around a series' largest fault, or else its last gap."""
    panel, one = builder.panel, builder.every_series[row]
    steps = np.arange(around.start, min(around.stop, panel.stop))
    used = panel.values[row, steps - panel.start]
    found = pl.DataFrame({"step": steps}).join(
        imputed.filter(row=row), on="step", how="left", maintain_order="left"
    )
    reported = np.where(found["reason"].is_null(), used, found["reported"].to_numpy())
    times = axis_times(panel.frequency, steps, one.clock)
    return Episode(one, times, reported, used, found["reason"].to_list())
