"""Weather and other covariates from a user's files."""

import logging
from collections.abc import Collection
from pathlib import Path

import polars as pl

from hts_pipeline.errors import InputError
from hts_pipeline.files import NUMBER, TEXT, TIME, read_table
from hts_pipeline.grid.authorities import STAMP, reference
from hts_pipeline.grid.regions import NATION, REGIONS

logger = logging.getLogger(__name__)

TEMPERATURE = "temperature_c"

_PLAUSIBLE_CELSIUS = (-70, 60)
_SUFFIXES = (".csv", ".csv.gz", ".parquet")
_TARGET = ["covariate", "series_id", "hour_ending"]


def read_weather_files(
    source: Path, series_ids: Collection[str], wanted: pl.DataFrame
) -> pl.DataFrame:
    """For each `origin` and `hour_ending` in `wanted`, the latest values known at its `issue`.

    A covariate that has no `issued_at` in any file is taken as known in advance.
    """
    kept = [*series_ids, *REGIONS, NATION]
    values = pl.concat(_read_file(path, kept) for path in _files(source))
    dated = values.filter("has_vintages")["covariate"].unique().to_list()
    values = values.filter(
        pl.col("series_id").is_in(kept),
        pl.col("hour_ending").is_in(wanted["hour_ending"].implode()),
    )
    values = _without_repeats(values.drop("has_vintages"), source)

    # Beside dated forecasts, an undated value is an observation, known once its hour has ended.
    known_from = pl.when(pl.col("covariate").is_in(dated)).then(
        pl.coalesce("issued_at", "hour_ending")
    )
    values = values.with_columns(known_from=known_from)
    if dated:
        values = values.sort(*_TARGET, "known_from", "issued_at", nulls_last=True)
    replaced_at = pl.when(_same_as_next(_TARGET)).then(pl.col("known_from").shift(-1))
    issue = pl.col("issue")
    return (
        values.lazy()
        .with_columns(replaced_at=replaced_at)
        .join(wanted.lazy(), on="hour_ending", maintain_order="left_right")
        .filter(
            (pl.col("known_from") <= issue).fill_null(True),
            (pl.col("replaced_at") > issue).fill_null(True),
        )
        .select(
            "origin",
            *_TARGET,
            "value",
            is_foresight=pl.col("known_from").is_null() & (pl.col("lead") > 0),
        )
        .collect()
    )


def _files(source: Path) -> list[Path]:
    if not source.exists():
        raise InputError(
            f'The weather source {source} is not a file, a folder, "noaa" or "open-meteo".'
        )
    if not source.is_dir():
        return [source]
    paths = [
        path
        for path in sorted(source.iterdir())
        if path.name.lower().endswith(_SUFFIXES) and not path.name.startswith((".", "~"))
    ]
    if not paths:
        raise InputError(f"The weather folder {source} has no CSV or Parquet files.")
    return paths


def _read_file(path: Path, kept: list[str]) -> pl.DataFrame:
    """A file's values, one to a row."""
    table = read_table(
        path,
        {"series_id": TEXT, "hour_ending": TIME, "issued_at": TIME, TEMPERATURE: NUMBER},
        optional=["issued_at", TEMPERATURE],
        may_be_empty=["issued_at"],
        others=NUMBER,
        notify=logger.warning,
    )
    has_vintages = "issued_at" in table.columns
    table = table.with_columns(
        pl.col("series_id").str.to_uppercase(),
        hour_ending=_in_utc(table["hour_ending"], path),
        issued_at=_in_utc(table["issued_at"], path) if has_vintages else pl.lit(None, STAMP),
    )
    keys = ["series_id", "hour_ending", "issued_at"]
    if table.width == len(keys):
        raise InputError(f"{path} has no column of numbers, such as {TEMPERATURE!r}.")
    _check(table, kept, path)
    return (
        table.unpivot(index=keys, variable_name="covariate")
        .drop_nulls("value")
        .with_columns(has_vintages=has_vintages)
    )


def _in_utc(times: pl.Series, path: Path) -> pl.Series:
    if times.is_null().all():
        return times.cast(STAMP)
    if times.dtype != pl.Datetime:
        raise InputError(f"{path}: {times.name!r} needs a time of day, like 2024-01-31T13:00Z.")
    return times.dt.convert_time_zone("UTC")


def _check(table: pl.DataFrame, kept: list[str], path: Path) -> None:
    if not table["series_id"].is_in([*kept, *reference()["series_id"]]).any():
        raise InputError(
            f"{path}: 'series_id' holds {table['series_id'][0]!r}, and none of EIA's codes, "
            f"such as ERCO, CAL or {NATION}."
        )
    hours = table["hour_ending"]
    if (uneven := hours != hours.dt.truncate("1h")).any():
        raise InputError(f"{path}: {hours.filter(uneven)[0]} is not the end of an hour.")
    if TEMPERATURE in table.columns:
        odd = table.filter(~pl.col(TEMPERATURE).is_between(*_PLAUSIBLE_CELSIUS))
        for row in odd.head(1).iter_rows(named=True):
            raise InputError(
                f"{path}: {TEMPERATURE} is {row[TEMPERATURE]:g} for {row['series_id']} at "
                f"{row['hour_ending']:%Y-%m-%d %H:%M}. Give degrees Celsius, and leave missing "
                "values empty."
            )


def _without_repeats(values: pl.DataFrame, source: Path) -> pl.DataFrame:
    """Sorted, with each value once. Two different values for one hour and issue are an error."""
    values = values.sort(*_TARGET, "issued_at")
    repeated = _same_as_next([*_TARGET, "issued_at"])
    clashes = values.filter(repeated & ~_same_as_next(["value"]))
    for row in clashes.head(1).iter_rows(named=True):
        raise InputError(
            f"{source} has two values of {row['covariate']} for {row['series_id']} at "
            f"{row['hour_ending']:%Y-%m-%d %H:%M} UTC. Give times in UTC, and tell forecasts of "
            "one hour apart by 'issued_at'."
        )
    return values.filter(~repeated)


def _same_as_next(names: list[str]) -> pl.Expr:
    return pl.all_horizontal(pl.col(name).eq_missing(pl.col(name).shift(-1)) for name in names)
