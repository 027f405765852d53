"""The report's section on why the newest forecast differs from a typical one."""

from dataclasses import replace

import polars as pl

from hts_pipeline.explaining import drivers
from hts_pipeline.explaining.typical import typical_steps
from hts_pipeline.pipeline.run import Run
from hts_pipeline.report.builder import Builder
from hts_pipeline.report.content import Listing, Report
from hts_pipeline.report.glossary import explain_drivers
from hts_pipeline.report.tables import Cell, Column, Table, amount, signed
from hts_pipeline.report.wording import length_text, time_text

_MOST_SERIES = 80


def with_drivers(report: Report, run: Run, builder: Builder) -> Report:
    """The `report` with the drivers of `builder`'s largest series, if the fit behind them is kept.

    `run` ends with the forecast's partition.
    """
    series, partitions = builder.largest(_MOST_SERIES), run.partitions
    found = drivers(run.dataset, run.days.last, list(series))
    if found.is_empty():
        return report
    frequency, step = partitions.frequency, builder.wording.step
    whole = "Mean" if run.dataset.is_demand else "Total" if partitions.steps > 1 else "Amount"
    columns = {"": Column(f"{whole}, {report.unit}"), "_at_peak": Column("At the peak")}
    if partitions.steps == 1:
        del columns["_at_peak"]
    by_series = found.partition_by("series_id", as_dict=True)
    listing = Listing(
        name="Drivers",
        title="What drives it",
        summary=f"The forecast for {time_text(frequency, found['period'][0])} against a typical "
        f"{partitions.noun}, which is the mean of the last "
        f"{length_text(frequency, typical_steps(frequency), step)}. The drivers sum to the "
        "difference.",
        labels=builder.issued.labels,
        terms=explain_drivers(found["driver"]),
        tables={series[code].full_name: _table(own, columns) for (code,), own in by_series.items()},
        chooser="Series",
    )
    return replace(report, listings=[*report.listings, listing])


def _table(parts: pl.DataFrame, columns: dict[str, Column]) -> Table:
    """`columns` are by the suffix of their figures' names in `parts`."""

    def cells(suffix: str) -> list[Cell]:
        reference, forecast = parts.select(f"reference{suffix}", f"forecast{suffix}").row(0)
        amounts = parts[f"amount{suffix}"].to_numpy()
        # Bars go left or right from the middle of the cell.
        ends = 0.5 + amounts / (2 * abs(amounts).max() or 1)
        bars = [(min(end, 0.5), 0.5, max(end, 0.5)) for end in ends]
        # What is only rounding beside the forecast would be written with an exponent.
        amounts = amounts * (abs(amounts) > 1e-6 * abs(forecast))
        steps = [Cell(signed(x), whisker=bar) for x, bar in zip(amounts, bars, strict=True)]
        return [Cell(amount(reference)), *steps, Cell(amount(forecast))]

    names = map(Cell, ["Typical", *parts["driver"], "Forecast"])
    rows = list(zip(names, *map(cells, columns), strict=True))
    return Table([Column("Driver", is_number=False), *columns.values()], rows)
