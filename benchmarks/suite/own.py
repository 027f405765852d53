"""The pipeline on a user's own data, which here is simulated daily sales."""

import shlex
import shutil
from datetime import timedelta

from benchmarks.measure import hts
from benchmarks.reconciliation_cases import FIRST_DAY
from benchmarks.suite import Case, Setup, Work
from benchmarks.suite.forecast import simulated_sales

_DAYS, _BACKFILLED = 730, 28


def init_and_backfill(setup: Setup) -> Work:
    """One shell runs both commands, so that both are timed from start-up to exit."""
    case = simulated_sales(10 * setup.scale, _DAYS, 7, "d")
    file, home = setup.folder / "sales.csv", setup.folder / "home"
    case.data.write_csv(file)
    shutil.rmtree(home, ignore_errors=True)
    start, end = (FIRST_DAY + timedelta(_DAYS - back) for back in (_BACKFILLED, 1))
    init = ("init", "--data", file, "--levels", case.levels, "--horizon", case.horizon)
    backfill = ("backfill", "--start", start, "--end", end)
    commands = (hts(*words, "--home", home) for words in (init, backfill))
    return ["sh", "-c", " && ".join(map(shlex.join, commands))]


CASES = [
    Case(
        "init and backfill",
        "CLI",
        "13 simulated series, the last 28 of 730 days, from an empty home",
        init_and_backfill,
    )
]
