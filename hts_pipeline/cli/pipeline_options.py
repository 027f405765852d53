"""Options that the pipeline's commands share."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hts_pipeline.errors import InputError
from hts_pipeline.forecasting.supplied.names import split_models

Series = Annotated[str, Argument(help="An id or a name: ERCO, ERCOT, Texas; total, store=A.")]
Day = Annotated[
    str | None,
    Option("--day", metavar="DAY", help="The forecast from this partition, not the newest."),
]
Unadjusted = Annotated[bool, Option("--unadjusted", help="Leave out any adjustments.")]
Home = Annotated[
    Path | None,
    Option(metavar="DIR", help="The folder that holds all state. Default: $HTS_HOME, or ~/.hts."),
]
Source = Annotated[
    str | None,
    Option(help="Where to read: for EIA, a folder, a base URL or `eia`. A new home remembers it."),
]
Models = Annotated[str | None, Option(help="Comma-separated, such as ensemble,ets,seasonal_naive.")]
Methods = Annotated[str | None, Option(help="Comma-separated, such as bottom_up,ols,mint_shrink.")]
Horizon = Annotated[
    int | None, Option(help="Steps ahead. Default: the home's. For EIA, 96 hours of up to 168.")
]
Weather = Annotated[
    str | None,
    Option(help="`auto`, `noaa`, `none`, a file of covariates, or `open-meteo` (non-commercial)."),
]


def overrides(
    source: str | None,
    models: str | None,
    methods: str | None,
    horizon: int | None,
    weather: str | None,
) -> dict[str, Any]:
    """The options as settings for one run."""
    lists = {"models": models, "methods": methods}
    return {"source": source, "horizon": horizon, "weather": weather} | {
        name: split_models(text, ", ") for name, text in lists.items() if text is not None
    }


def day(text: str, option: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise InputError(f"{option} must be a day like 2023-01-31, not {text!r}.") from None
