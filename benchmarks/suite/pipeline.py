"""The US pipeline, on the real archive. Later cases read the homes that the backfill leaves."""

import shutil
from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path

from benchmarks.measure import hts
from benchmarks.suite import Case, Prepare, Setup, Work
from hts_pipeline.days import DAY, DayRange
from hts_pipeline.home import Home

# An ordinary day: the ensemble is refitted on a quarter's last.
TODAY = date(2023, 12, 30)
_TENTH_OF_EIGHT_YEARS = 292
_SHORT_HISTORY = DayRange(date(2021, 7, 2), date(2021, 10, 31))
_SHORT_SCORED = DayRange(date(2021, 10, 1), _SHORT_HISTORY.last)


def _emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def _home(setup: Setup) -> Path:
    return setup.folder / f"home_{setup.scale}"


def _backfilled_days(setup: Setup) -> DayRange:
    return DayRange(TODAY - setup.scale * _TENTH_OF_EIGHT_YEARS * DAY, TODAY - DAY)


def _backfill_command(home: Path, source: Path, days: DayRange) -> Work:
    options = ("--home", home, "--source", source)
    return hts("backfill", "--start", days.first, "--end", days.last, *options)


def _archive_until_today(setup: Setup) -> Path:
    import polars as pl

    folder = _emptied(setup.folder / "archive")
    folder.mkdir()
    *earlier, last = sorted((setup.data / "eia930").glob("EIA930_BALANCE_*"))
    for file in earlier:
        (folder / file.name).symlink_to(file)
    rows = pl.read_csv(last, infer_schema=False)
    rows.filter(pl.col("Data Date").str.to_date("%m/%d/%Y") <= TODAY).write_csv(folder / last.stem)
    return folder


def backfill(setup: Setup) -> Work:
    source = _archive_until_today(setup)
    return _backfill_command(_emptied(_home(setup)), source, _backfilled_days(setup))


def recipe(days: Callable[[Setup], DayRange], setup: Setup) -> Work:
    from benchmarks.pipeline_speed import recipe_timing

    return partial(recipe_timing, Home.at(_home(setup)), days(setup))


def _copy_of_home(setup: Setup) -> Home:
    return Home.at(shutil.copytree(_home(setup), _emptied(setup.folder / "copy")))


def daily_run(setup: Setup) -> Work:
    return hts("run", "--home", _copy_of_home(setup).folder)


def daily_job(setup: Setup) -> Work:
    from hts_pipeline.orchestration.launch import launch

    return partial(launch, _copy_of_home(setup), DayRange(TODAY, TODAY), live=True)


def many_series(setup: Setup) -> Work:
    """Each authority, and at ten times the size nine copies of it with simulated noise."""
    import numpy as np
    import polars as pl

    from hts_pipeline.grid.authorities import demand_authorities
    from hts_pipeline.settings import remember
    from hts_pipeline.sources.eia import EiaSource
    from hts_pipeline.sources.sample import write_eia_files

    archive = EiaSource(str(setup.data / "eia930"), setup.folder)
    real = archive.read(DayRange(_SHORT_HISTORY.first, _SHORT_HISTORY.last + DAY))
    random = np.random.default_rng(0)
    copies = [
        real.with_columns(
            pl.col("series_id") + f"{copy}",
            (pl.col("reported_mw") * random.lognormal(copy / 10, 0.01, real.height)).round(),
        )
        for copy in range(1, setup.scale)
    ]
    source, home = _emptied(setup.folder / "wide_source"), _emptied(setup.folder / "wide_home")
    write_eia_files(pl.concat([real, *copies]), source)
    members = demand_authorities().join(real, on="series_id", how="semi")
    placements = {
        f"{code}{copy}": region
        for code, region in members.select("series_id", "region").iter_rows()
        for copy in range(1, setup.scale)
    }
    remember(Home.at(home), placements=placements)
    return _backfill_command(home, source, _SHORT_SCORED)


def demo(setup: Setup) -> Work:
    return hts("demo", "--home", _emptied(setup.folder / "demo"))


def reading(*arguments: str) -> Prepare:
    return lambda setup: hts(*arguments, "--home", _home(setup))


def status(setup: Setup) -> Work:
    """The archive is years old, so the command ends with 1, for stale."""
    return ["sh", "-c", '"$@"; test $? = 1', "sh", *hts("status", "--home", _home(setup))]


_HELD = "292 days of forecasts held"
_MONTHLY_ERROR = (
    "select date_trunc('month', day), level, model, method, avg(mase) "
    "from forecast_metrics group by all"
)

CASES = [
    Case("demo", "CLI", "67 simulated series, 31 days", demo, grows=False, target_s=60),
    Case(
        "backfill",
        "CLI",
        "292 days of 67 series, from an empty home",
        backfill,
        partial(recipe, _backfilled_days),
        peer_scale=10,
    ),
    Case("run", "CLI", _HELD, daily_run, target_s=30),
    Case("run", "Dagster job", _HELD, daily_job, target_s=30),
    Case("wide backfill", "CLI", "53 authorities, 31 days, from an empty home", many_series),
    Case("status", "CLI", _HELD, status, repeats=3, target_s=2),
    Case("show", "CLI", _HELD, reading("show", "ERCO"), repeats=3, target_s=2),
    Case("sql", "CLI", _HELD, reading("sql", _MONTHLY_ERROR), repeats=3, target_s=2),
    Case("report", "CLI", _HELD, reading("report"), repeats=3, target_s=5),
]
