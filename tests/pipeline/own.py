"""Small simulated datasets of a user's own, and homes for them."""

from datetime import date, datetime

import numpy as np
import polars as pl
from typer.testing import CliRunner

from hts_pipeline.cli.main import app
from hts_pipeline.errors import HtsError

SHOPS = pl.DataFrame({"region": ["N", "N", "S", "S"], "shop": ["a", "b", "c", "d"]})


def simulated(times, season, keys=SHOPS, counts=False):
    """A cycle and a slow trend for each row of keys, in the columns `date` and `units`."""
    random, steps = np.random.default_rng(0), np.arange(len(times))
    shape = (1 + 0.3 * np.sin(2 * np.pi * steps / season)) * (1 + steps / (9 * len(steps)))
    means = np.outer(np.arange(1, keys.height + 1), shape)
    values = (
        random.poisson(means / 2) if counts else 100 * means * random.normal(1, 0.03, means.shape)
    )
    rows = keys.join(pl.DataFrame({"date": times}), how="cross", maintain_order="left_right")
    return rows.with_columns(units=values.ravel().astype(float))


def monthly(months=40):
    """From January 2020. Products cross the shops."""
    times = pl.date_range(date(2020, 1, 1), date(2030, 1, 1), "1mo", eager=True)[:months]
    return simulated(times, 12, SHOPS[:3].join(pl.DataFrame({"product": ["x", "y"]}), how="cross"))


def daily(days=70):
    """From 2 January 2023, with many zeros."""
    times = pl.date_range(date(2023, 1, 2), date(2024, 1, 1), eager=True)[:days]
    return simulated(times, 7, counts=True)


def meters(days=12, time_zone=None):
    """From 20 March 2023, so that Europe's clocks change on the seventh day."""
    first = datetime(2023, 3, 20)
    times = pl.datetime_range(first, datetime(2023, 6, 1), "15m", time_zone=time_zone, eager=True)
    return simulated(times[: 96 * days], 96)


def command(*arguments):
    """Runs `hts` in this process. A failure raises its cause."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    if result.exit_code:
        raise HtsError(result.stderr)
    return result


def init(folder, rows, horizon=3, *options, levels="region/shop", quick=True):
    """A home in the folder, for the rows saved beside it, or for a source that is named."""
    if isinstance(rows, pl.DataFrame):
        rows.write_parquet(folder.with_suffix(".parquet"))
        rows = folder.with_suffix(".parquet")
    few = ("--models", "ensemble,seasonal_naive", "--methods", "wls_var,bottom_up") * quick
    described = ("--time", "date", "--value", "units", "--levels", levels, "--horizon", horizon)
    command("init", "--data", rows, *described, "--jobs", 1, *few, *options, "--home", folder)
    return folder
