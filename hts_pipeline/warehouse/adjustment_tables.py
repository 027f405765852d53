"""The tables of what people enter, and of the forecasts that honour it."""

from dataclasses import replace

import polars as pl

from hts_pipeline.warehouse.table import INPUT_KEY, PARTITION_DAY, Column, Table

CHANGES, BAD, OUTSIDE = ("add", "scale", "set"), "bad", "outside"
_TEXT, _NUMBER, _COUNT, _DAY = pl.String(), pl.Float64(), pl.Int32(), pl.Date()
_STAMP = pl.Datetime("us", "UTC")


def adjustments_table(time: Column) -> Table:
    """Declare the list of adjustments, given the dataset's column of times."""
    kinds, when = (*CHANGES, BAD, OUTSIDE), time.dtype
    return Table(
        "adjustments",
        "What people have entered with `hts adjust`, revoked or not. One row per adjustment.",
        ("id",),
        (
            Column("id", _COUNT, "Its number."),
            Column("series_id", _TEXT, "Null for a file of several.", nullable=True),
            Column("kind", _TEXT, f"One of {', '.join(kinds)}.", allowed=kinds),
            Column("amount", _NUMBER, "The amount, factor or value.", nullable=True),
            Column("first_time", when, f"The first `{time.name}` that it covers."),
            Column("last_time", when, "The last; null if it has no end.", nullable=True),
            Column("fade", _COUNT, "The partitions over which it is phased out.", nullable=True),
            Column("reason", _TEXT, "As it was given."),
            Column("made_by", _TEXT, "Who entered it."),
            Column("made_at", _STAMP, "When."),
            Column("made_on_day", _DAY, "The partition of the newest forecast then."),
            Column("known_until", when, "The last time known then, up to which it is not scored."),
            Column("is_replay", pl.Boolean(), "Whether all of that forecast had passed by then."),
            Column("revoked_by", _TEXT, "Who revoked it.", nullable=True),
            Column("revoked_at", _STAMP, "When.", nullable=True),
            Column("revoked_on_day", _DAY, "As made_on_day, for that.", nullable=True),
            Column("scored_until", when, "As known_until, for that.", nullable=True),
        ),
    )


def outside_table(published: Table, time: str, forecast: str) -> Table:
    """Declare the supplied forecasts, given the published table and two of its columns."""
    return Table(
        "outside_forecasts",
        "Forecasts that people have supplied. One row per file, issue, series and time.",
        ("adjustment", "usable_from", "series_id", time),
        (
            Column("adjustment", _COUNT, "The `id` of its row in `adjustments`."),
            Column("usable_from", _DAY, "The first partition whose forecast may use it."),
            *map(published.column, ("series_id", time)),
            Column(forecast, _NUMBER, "As it was supplied."),
            *map(published.column, (PARTITION_DAY, INPUT_KEY)),
        ),
    )


def adjusted_table(published: Table, name: str, forecast: str | None = None) -> Table:
    """Declare a published table's adjusted twin. Any `forecast` column gains two companions."""
    more = {
        f"untouched_{forecast}": "The published forecast.",
        f"scored_{forecast}": "With the adjustments that stood when this time became known.",
    }
    return replace(
        published,
        name=name,
        description=f"`{published.name}` with people's adjustments, for the origins that have any.",
        # A remainder among the series may be negative.
        columns=tuple(replace(column, minimum=None) for column in published.columns),
    ).plus(*(Column(own, _NUMBER, said) for own, said in more.items() if forecast))


def score_columns(steps: str) -> list[Column]:
    """What `forecast_metrics` says of adjustments, given its name for the values scored."""
    counts = {
        f"adjusted_{steps}": "Those that an adjustment moved before they were known.",
        f"outside_{steps}": "Those for which an outside forecast had been supplied.",
    }
    scores = {
        "adjusted_mae": "The adjusted forecast's MAE on the values that were moved.",
        "untouched_mae": "The published forecast's MAE on them.",
        "adjusted_crps": "The adjusted forecast's CRPS on them.",
        "untouched_crps": "The published forecast's CRPS on them.",
        "outside_mae": "The outside forecast's MAE on the values that it covers.",
        f"mae_on_outside_{steps}": "The published forecast's MAE on those.",
    }
    return [
        Column(name, kind, said, nullable=True, minimum=0)
        for kind, columns in ((_COUNT, counts), (_NUMBER, scores))
        for name, said in columns.items()
    ]
