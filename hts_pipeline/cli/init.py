"""`hts init`."""

import shlex
from typing import Annotated

from typer import Option

from hts_pipeline.cli import forecast_options as described
from hts_pipeline.cli import pipeline_options as options
from hts_pipeline.cli.options import Decimal, Encoding, Sheet, Subtotals, TimeFormat, TimeZone


def command(
    data: Annotated[
        str, Option(metavar="SOURCE", help="A file, a folder of files, or a database's URL.")
    ],
    horizon: described.Horizon,
    query: Annotated[str, Option(help="With a database: the SQL that selects the history.")] = "",
    time: described.Time = "ds",
    value: described.Value = "y",
    levels: described.Levels = None,
    covariates: described.Covariates = "",
    holidays: described.Holidays = None,
    models: described.Models = "",
    methods: described.Methods = "",
    season: described.Season = None,
    missing: described.Missing = "auto",
    screen: described.Screen = True,
    time_format: TimeFormat = None,
    time_zone: TimeZone = None,
    sum_by: described.SumBy = None,
    subtotals: Subtotals = "refuse",
    sheet: Sheet = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    life_cycles: described.LifeCycles = None,
    seed: described.Seed = 0,
    jobs: described.Jobs = None,
    home: options.Home = None,
) -> None:
    """Make a home that screens, forecasts and scores your own data, on a schedule.

    It reads the source once, and writes the home's settings. The other commands then work on it.
    If it refuses, no home is made, and they would start one for EIA's data.

    `hts init --data sales.csv --time date --value units --levels store --horizon 28 --home shop`

    `hts init --data sqlite:///shop.db --query "select * from sales" --horizon 12 --home shop`
    """
    from hts_pipeline.autoforecast.request import split_names
    from hts_pipeline.console import say
    from hts_pipeline.datasets.own.setup import initialise
    from hts_pipeline.forecasting.supplied.names import split_models
    from hts_pipeline.home import Home

    reading = {
        "time_format": time_format,
        "time_zone": time_zone,
        "sum_by": sum_by,
        "subtotals": subtotals,
        "sheet": sheet,
        "decimal": decimal,
        "encoding": encoding,
    }
    dataset = initialise(
        Home.at(home),
        data,
        {
            "query": query,
            "time": time,
            "value": value,
            "levels": levels or "",
            "covariates": split_names(covariates),
            "holidays": holidays,
            "season": season,
            "missing": missing,
            "screen": screen,
            "seed": seed,
            "life_cycles": str(life_cycles.expanduser().resolve()) if life_cycles else "",
            "reading": {name: given for name, given in reading.items() if given},
        },
        split_models(models),
        horizon=horizon,
        methods=list(split_names(methods)),
        workers=jobs,
    )
    partitions, newest = dataset.partitions, dataset.source.newest_day()
    start = max(partitions.shift(newest, -11), dataset.first_forecastable_day)
    at = f"--home {shlex.quote(str(dataset.home.folder))}"
    say(
        f"The source has {partitions.frequency.name} data, with {partitions.number(newest) + 1:,} "
        f"whole {partitions.noun}s from {partitions.first_day} to {newest}.\n"
        f"Wrote {dataset.home.settings_file}\n\nNext:\n"
        f"  hts backfill --start {start} --end {newest} {at}   # forecast and score the past\n"
        f"  hts run {at}   # forecast from the newest {partitions.noun}\n"
        f"  hts ui {at}   # Dagster, and the schedule"
    )
