"""`hts what-if`."""

from typing import Annotated

import typer

from hts_pipeline.cli import pipeline_options as options
from hts_pipeline.cli.explain import say_if_adjusted
from hts_pipeline.cli.options import Out
from hts_pipeline.errors import InputError


def command(
    series: options.Series,
    shift: Annotated[
        list[str],
        typer.Option(metavar="COVARIATE=AMOUNT", help="Add this, or a percentage. Repeatable."),
    ],
    day: options.Day = None,
    out: Out = None,
    home: options.Home = None,
) -> None:
    """What a series' forecast would be with a covariate higher or lower. Nothing is published.

    `hts what-if ERCOT --shift temperature_c=3`

    `hts what-if store=A --shift price=-10% --shift promotion=1`
    """
    from hts_pipeline.cli.output import check_out
    from hts_pipeline.cli.pipeline_output import emit_labelled
    from hts_pipeline.console import say
    from hts_pipeline.datasets import dataset_shape
    from hts_pipeline.home import Home
    from hts_pipeline.summaries.explanations import what_if

    check_out(out)
    shifts: dict[str, str] = {}
    for text in shift:
        name, _, amount = (part.strip() for part in text.rpartition("="))
        if not name or name in shifts:
            raise InputError(f"--shift takes COVARIATE=AMOUNT, once for each covariate: {text!r}.")
        shifts[name] = amount
    asked, where = options.day(day, "--day") if day else None, Home.at(home)
    rows = what_if(series, shifts, home, asked)
    say_if_adjusted(dataset_shape(where), asked)
    forecast, change = (float(rows.to_series(place).sum()) for place in (1, 3))
    if not rows.to_series(3).abs().max():
        say("Nothing changes: the model found no effect, or has none for such values.")
    elif forecast > 0:
        say(f"{change / forecast:+.1%} over the horizon. Nothing was published.")
    emit_labelled(where, rows, out)
