"""The pipeline on simulated daily sales. Later cases read the homes that the first leaves."""

import shlex
from datetime import timedelta
from pathlib import Path

from benchmarks.home_cases import HomeCases, call, command, emptied, home_of, on_dask
from benchmarks.measure import hts, run
from benchmarks.reconciliation_cases import FIRST_DAY
from benchmarks.suite import Case, Setup, Work
from benchmarks.suite.forecast import simulated_sales, with_prices

_DAYS, _BACKFILLED = 730, 28
_TODAY = FIRST_DAY + timedelta(_DAYS - 1)


def _file(setup: Setup) -> Path:
    return setup.folder / f"sales_{setup.scale}.csv"


def _init(setup: Setup, home: Path) -> list[str]:
    case = simulated_sales(10 * setup.scale, _DAYS, 7, "d")
    with_prices(case).write_csv(_file(setup))
    options = ("--levels", case.levels, "--horizon", case.horizon, "--covariates", "price")
    return hts("init", "--data", _file(setup), *options, "--home", emptied(home))


def _backfill(setup: Setup, home: Path) -> list[str]:
    days = ("--start", _TODAY - timedelta(_BACKFILLED), "--end", _TODAY - timedelta(1))
    return hts("backfill", *days, "--source", _file(setup), "--home", home)


def init_and_backfill(setup: Setup) -> Work:
    """One shell runs both commands, so that both are timed from start-up to exit."""
    commands = (_init(setup, home_of(setup)), _backfill(setup, home_of(setup)))
    return ["sh", "-c", " && ".join(map(shlex.join, commands))]


def backfill_on_dask(setup: Setup) -> Work:
    from hts_pipeline.home import Home
    from hts_pipeline.settings import remember

    run(_init(setup, home := setup.folder / "dask_home"))

    def work(address: str) -> Work:
        remember(Home.at(home), dask_scheduler=address)
        return _backfill(setup, home)

    return on_dask(work)


_SIZE = f"13 simulated series with prices, {_BACKFILLED} of {_DAYS} days"
_HELD = f"13 simulated series, {_BACKFILLED} days of forecasts held"
CASES = [
    Case("init and backfill", "CLI", f"{_SIZE}, from an empty home", init_and_backfill),
    *HomeCases(_HELD, _file, _TODAY, "total").cases(),
    Case("what-if", "CLI", _HELD, command("what-if", "total", "--shift=price=-10%")),
    Case("what-if", "library", _HELD, call("what_if", "total", {"price": "-10%"}), repeats=2),
    Case("backfill on Dask", "CLI", f"{_SIZE}, 2 workers", backfill_on_dask, grows=False),
]
