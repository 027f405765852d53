"""The US pipeline, on the real archive. Later cases read the homes that the backfill leaves."""

import shutil
from contextlib import ExitStack
from datetime import date
from functools import partial
from pathlib import Path

from benchmarks.home_cases import HomeCases, call, command, emptied, home_of
from benchmarks.measure import hts, timed
from benchmarks.suite import Case, Setup, Timing, Work
from hts_pipeline.days import DAY, DayRange
from hts_pipeline.grid.regions import FIRST_DAY
from hts_pipeline.home import Home

# An ordinary day: the ensemble is refitted on a quarter's last.
TODAY = date(2023, 12, 30)
_BACKFILLED = 110
_SHORT_HISTORY = DayRange(date(2021, 7, 2), date(2021, 10, 31))
_SHORT_SCORED = DayRange(date(2021, 10, 1), _SHORT_HISTORY.last)


def _backfilled_days(setup: Setup) -> DayRange:
    return DayRange(TODAY - setup.scale * _BACKFILLED * DAY, TODAY - DAY)


def _backfill_command(home: Path, source: Path, days: DayRange) -> Work:
    options = ("--home", home, "--source", source, "--weather", "none")
    return hts("backfill", "--start", days.first, "--end", days.last, *options)


def _archive(setup: Setup) -> Path:
    return setup.folder / "archive"


def _cut_archive(setup: Setup, days: DayRange, folder: Path) -> Path:
    """The files of authorities and zones that cover these days, as they stood on the last."""
    import polars as pl

    from hts_pipeline.sources.eia_balance import HalfYear

    emptied(folder).mkdir()
    for half in {HalfYear.of(day) for day in days}:
        for file in (setup.data / "eia930").glob(half.file_name.replace("BALANCE", "*") + ".gz"):
            if half.days.last <= days.last:
                shutil.copyfile(file, folder / file.name)
            else:
                is_out = pl.col("Data Date").str.to_date("%m/%d/%Y") <= days.last
                pl.read_csv(file, infer_schema=False).filter(is_out).write_csv(folder / file.stem)
    return folder


def backfill(setup: Setup) -> Work:
    source = _cut_archive(setup, DayRange(FIRST_DAY, TODAY), _archive(setup))
    return _backfill_command(emptied(home_of(setup)), source, _backfilled_days(setup))


def recipe(setup: Setup) -> Work:
    from benchmarks.pipeline_speed import recipe_timing

    return partial(recipe_timing, Home.at(home_of(setup)), _backfilled_days(setup))


def _weather_home(setup: Setup) -> Path:
    return setup.folder / "weather_home"


def first_run(setup: Setup) -> Work:
    """With real weather forecasts. `benchmarks.first_run` has all nine years, and the downloads."""
    source = _cut_archive(setup, _SHORT_HISTORY, setup.folder / "short_archive")
    options = ("--source", source, "--weather", setup.data / "weather-forecasts")
    return hts("run", *options, "--home", emptied(_weather_home(setup)))


def ui(setup: Setup) -> Work:
    """It is asked at growing intervals, so the time may be up to a second too long."""
    from tests.deployment.ui import running_ui

    home = _HOME.copy(setup)

    def start_up() -> Timing:
        with ExitStack() as stack:
            return timed(lambda: stack.enter_context(running_ui(home)))

    return start_up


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
    source, home = emptied(setup.folder / "wide_source"), emptied(setup.folder / "wide_home")
    write_eia_files(pl.concat([real, *copies]), source)
    members = demand_authorities().join(real, on="series_id", how="semi")
    placements = {
        f"{code}{copy}": region
        for code, region in members.select("series_id", "region").iter_rows()
        for copy in range(1, setup.scale)
    }
    remember(Home.at(home), placements=placements)
    return _backfill_command(home, source, _SHORT_SCORED)


def _new_home(setup: Setup) -> Path:
    return emptied(setup.folder / "demo")


def status(setup: Setup) -> Work:
    """The archive is years old, so the command ends with 1, for stale."""
    return ["sh", "-c", '"$@"; test $? = 1', "sh", *hts("status", "--home", home_of(setup))]


_HELD = f"{_BACKFILLED} days of forecasts held"
_HOME = HomeCases(_HELD, _archive, TODAY, "ERCO")
_SHORT = "4 months with zones and weather"
_MONTHLY_ERROR = (
    "select date_trunc('month', day), level, model, method, avg(mase) "
    "from forecast_metrics group by all"
)

CASES = [
    Case(
        "demo",
        "CLI",
        "67 simulated series, 31 days",
        command("demo", home=_new_home),
        grows=False,
        target_s=60,
    ),
    Case(
        "demo retail",
        "CLI",
        "9 simulated items, 26 weeks",
        command("demo", "retail", home=_new_home),
        grows=False,
        target_s=60,
    ),
    Case(
        "backfill",
        "CLI",
        f"{_BACKFILLED} days of 67 series and their zones, from an empty home",
        backfill,
        recipe,
        peer_scale=10,
    ),
    *_HOME.cases(),
    Case("status", "CLI", _HELD, status, repeats=3, target_s=2),
    Case("sql", "CLI", _HELD, command("sql", _MONTHLY_ERROR), repeats=3, target_s=2),
    Case("show a zone", "CLI", _HELD, command("show", "ERCOT Coast"), repeats=3, target_s=2),
    Case("chance", "CLI", _HELD, command("chance", "ERCO", "--top=1", "--since=month")),
    Case("chance", "library", _HELD, call("chance", "ERCO", top=1, since="month"), repeats=2),
    Case("paths of all series", "library", _HELD, call("paths"), repeats=2),
    Case("definitions", "library", _HELD, call("build_definitions"), grows=False, repeats=2),
    Case("ui", "CLI", f"{_HELD}, until it lists the assets", ui, grows=False),
    Case("first run", "CLI", f"{_SHORT}, from an empty home", first_run, grows=False),
    Case(
        "what-if",
        "CLI",
        _SHORT,
        command("what-if", "ERCO", "--shift=temperature_c=3", home=_weather_home),
        grows=False,
    ),
    Case(
        "what-if",
        "library",
        _SHORT,
        call("what_if", "ERCO", {"temperature_c": 3}, home=_weather_home),
        grows=False,
        repeats=2,
    ),
    Case("wide backfill", "CLI", "53 authorities, 31 days, from an empty home", many_series),
]
