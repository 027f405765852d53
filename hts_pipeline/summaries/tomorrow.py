"""The headline of hourly demand: how tomorrow was forecast, and how that compares with operators.

Each function takes the published rows of `read_scores`, and gives errors as shares of demand.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import polars as pl

from hts_pipeline.summaries.scores import by_level, step_weighted_mean

# Each authority weighs the same, so one needs this share of the hours that the best covered has.
_LEAST_COVERED = 0.25


def tomorrows_errors(scores: pl.DataFrame, keys: Sequence[str] = ()) -> pl.DataFrame:
    """By `keys` and level: `mape`, `naive_mape` and `peak_error`, and their hours as `steps`."""
    rows = scores.lazy().with_columns(steps="tomorrow_hours").drop_nulls("steps")
    return by_level(
        rows,
        keys,
        mape=step_weighted_mean("tomorrow_mape"),
        naive_mape=step_weighted_mean("tomorrow_naive_mape"),
        peak_error=pl.col("tomorrow_peak_error").abs().mean(),
    ).collect()


@dataclass(frozen=True)
class OperatorComparison:
    """`authorities` has each one's `series_id`, `ours`, `theirs`, their `ratio`, and `hours`."""

    authorities: pl.DataFrame

    @classmethod
    def of(cls, scores: pl.DataFrame) -> "OperatorComparison | None":
        """None if no operator's forecast can be compared."""
        hours = "tomorrow_operator_hours"
        rows = (
            scores.drop_nulls(hours)
            .group_by("series_id")
            .agg(
                ours=step_weighted_mean("tomorrow_mape_on_operator_hours", hours),
                theirs=step_weighted_mean("tomorrow_operator_mape", hours),
                hours=pl.sum(hours),
            )
            # An operator without any error has copied its demand.
            .filter(pl.col("theirs") > 0, pl.col("hours") >= _LEAST_COVERED * pl.max("hours"))
            .with_columns(ratio=pl.col("ours") / pl.col("theirs"))
        )
        return cls(rows.sort("series_id")) if rows.height else None

    @property
    def ratio(self) -> float:
        """Our MAPE over the operator's, in the geometric mean."""
        return float(self.authorities.select(pl.col("ratio").log().mean().exp()).item())

    @property
    def beaten(self) -> int:
        return int((self.authorities["ratio"] < 1).sum())

    @property
    def compared(self) -> int:
        return self.authorities.height

    def __str__(self) -> str:
        return (
            f"{self.ratio:.2f} times the error of the operators' own forecasts, with "
            f"{self.beaten} of {self.compared} beaten"
        )


def headline(scores: pl.DataFrame, levels: Sequence[str]) -> pl.DataFrame:
    """A `score` in each row and a column for each level. Empty if tomorrow was never scored."""
    errors = {row["level"]: row for row in tomorrows_errors(scores).rows(named=True)}
    hours = sum(row["steps"] for row in errors.values())
    rows = [
        {"score": title, "hours": hours}
        | {level: row[name] and 100 * row[name] for level, row in errors.items()}
        for name, title in (
            ("mape", "MAPE %"),
            ("peak_error", "peak error %"),
            ("naive_mape", "naive MAPE %"),
        )
        if errors
    ]
    if versus := OperatorComparison.of(scores):
        hours = int(versus.authorities["hours"].sum())
        rows += [
            {"score": title, "authority": value, "hours": hours}
            for title, value in (
                ("ratio to operators", versus.ratio),
                ("operators beaten", versus.beaten),
                ("operators compared", versus.compared),
            )
        ]
    schema = {"score": pl.String, **dict.fromkeys(levels, pl.Float64), "hours": pl.Int64}
    return pl.DataFrame(rows, pl.Schema(schema))


def daily_metadata(scores: pl.DataFrame) -> dict[date, dict[str, float | int | str]]:
    """For each partition: its hours, as they were forecast on the local day before."""
    days: dict[date, dict[str, float | int | str]] = {}
    for row in tomorrows_errors(scores, ["period"]).sort("level").rows(named=True):
        days.setdefault(row["period"], {}).update(
            (f"{row['level']}_tomorrow_{name}_pct", 100 * row[name])
            for name in ("mape", "peak_error")
            if row[name] is not None
        )
    for (day,), rows in scores.drop_nulls("tomorrow_hours").group_by("period"):
        figures, versus = days[day], OperatorComparison.of(rows)
        said = [
            f"{figures[key]:.2f}% {where}"
            for level, where in (("national", "for the nation"), ("authority", "per authority"))
            if (key := f"{level}_tomorrow_mape_pct") in figures
        ]
        # The UI lists metadata by name, and this one comes first.
        figures["accuracy_tomorrow"] = f"MAPE {', '.join(said)}" + f"; {versus}" * bool(versus)
        if versus:
            figures["tomorrow_ratio_to_operators"] = versus.ratio
            figures["tomorrow_operators_beaten"] = versus.beaten
            figures["tomorrow_operators_compared"] = versus.compared
    return days
