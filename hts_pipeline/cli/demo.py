"""`hts demo`."""

import os
import shlex
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument

from hts_pipeline.cli import pipeline_options as options
from hts_pipeline.days import DayRange

if TYPE_CHECKING:
    from hts_pipeline.home import Home

_GRID_HISTORY = DayRange(date(2025, 4, 1), date(2025, 7, 31))
_GRID_SCORED = DayRange(date(2025, 7, 1), date(2025, 7, 31))
_RETAIL_HORIZON, _RETAIL_SCORED_WEEKS = 8, 26


def command(
    sample: Annotated[
        Literal["grid", "retail"],
        Argument(help="Hourly US electricity demand, or weekly sales with prices and promotions."),
    ] = "grid",
    home: options.Home = None,
) -> None:
    """Run the whole pipeline on a simulated sample. It needs no network and no key.

    It uses the home that you name if that holds no other data, and otherwise `demo` or
    `demo-retail` inside it. It ends with the address of its report.

    `hts demo`

    `hts demo retail`
    """
    from hts_pipeline.console import say
    from hts_pipeline.sources.simulated import mark_simulated

    is_retail = sample == "retail"
    where = _demo_home(home, is_retail)
    source = where.folder / "simulated_sample"
    mark_simulated(source)
    suggestions = (_run_retail if is_retail else _run_grid)(where, source)
    say("\nNext:\n" + "\n".join(f"  {line}" for line in suggestions))
    say(f"\nOpen the report in a browser: {where.report.as_uri()}")


def _demo_home(folder: Path | None, is_retail: bool) -> "Home":
    from hts_pipeline.home import HOME_VARIABLE, Home
    from hts_pipeline.settings import is_simulated, stored_dataset

    home = Home.at(folder)
    is_named = folder is not None or os.environ.get(HOME_VARIABLE)
    in_use = home.settings_file.exists() or home.tables.exists()
    if is_named and (
        not in_use or (is_simulated(home) and (stored_dataset(home) is not None) == is_retail)
    ):
        return home
    return Home(home.folder / ("demo-retail" if is_retail else "demo"))


def _run_grid(home: "Home", source: Path) -> list[str]:
    """Returns the commands to try next."""
    from hts_pipeline.cli.pipeline_output import emit_scores
    from hts_pipeline.console import say
    from hts_pipeline.home import Home
    from hts_pipeline.orchestration.launch import launch
    from hts_pipeline.sources.sample import simulate, write_eia_files

    say(f"Simulating {_GRID_HISTORY} in {home.folder}")
    write_eia_files(simulate(_GRID_HISTORY), source)
    emit_scores(launch(home, _GRID_SCORED, source=str(source)), _GRID_SCORED)

    at = f"--home {shlex.quote(str(home.folder))}"
    real = " --home ANOTHER_FOLDER" if home == Home.at() else ""
    return [
        f"hts show ERCO {at}   # a forecast with intervals",
        f"hts ui {at}   # the pipeline in Dagster",
        f"hts run{real}   # real data from EIA",
    ]


def _run_retail(home: "Home", source: Path) -> list[str]:
    """What `hts init` and `hts backfill` do with any sales file. Returns the commands to try."""
    from hts_pipeline.cli.pipeline_output import emit_scores
    from hts_pipeline.console import say
    from hts_pipeline.datasets.own.setup import initialise
    from hts_pipeline.orchestration.launch import launch
    from hts_pipeline.sources.retail_sample import LEVELS, simulate_sales

    file = source / "sales.csv"
    say(f"Simulating three years of weekly sales in {file}")
    simulate_sales(planned_weeks=_RETAIL_HORIZON).write_csv(file)
    columns = {"time": "week", "value": "units", "covariates": ["price", "promotion"]}
    dataset = initialise(home, str(file), columns | {"levels": LEVELS}, [], horizon=_RETAIL_HORIZON)
    scored = dataset.partitions.back(dataset.source.newest_day(), _RETAIL_SCORED_WEEKS - 1)
    emit_scores(launch(home, scored), scored)

    at = f"--home {shlex.quote(str(home.folder))}"
    return [
        f"hts show Leeds {at}   # a forecast with intervals",
        f"hts what-if tea --shift price=-10% {at}   # the effect of a price cut",
        f"hts ui {at}   # the pipeline in Dagster",
    ]
