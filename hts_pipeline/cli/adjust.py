"""`hts adjust`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hts_pipeline.cli import options as files
from hts_pipeline.cli import pipeline_options as options
from hts_pipeline.errors import InputError

if TYPE_CHECKING:
    from hts_pipeline.pipeline.dataset import Dataset

_LISTED = (
    *("id", "series_id", "kind", "amount", "start", "end", "fade", "reason"),
    *("steps", "mae", "untouched_mae", "made_by", "made_at", "revoked_by", "revoked_at"),
    "is_replay",
)
# What each action takes besides --by and --home, with a * where it must have it.
_CHANGE = "SERIES* --reason* --start --end"
_TAKES = {
    "--add": f"{_CHANGE} --fade",
    "--scale": f"{_CHANGE} --fade",
    "--set": _CHANGE,
    "--bad": "SERIES* --reason* --start* --end*",
    "--forecast": "SERIES --reason",
    "--revoke": "",
    "--list": "SERIES --out",
}


def command(
    series: Annotated[str | None, Argument(help="An id or a name, as in `hts show`.")] = None,
    start: Annotated[
        str | None, Option(help="A day or a time on the series' clock. Default: at once.")
    ] = None,
    end: Annotated[
        str | None, Option(help="The last day, or the time at which it ends. Default: never.")
    ] = None,
    add: Annotated[
        float | None, Option(help="Add this to each period; it may be negative.")
    ] = None,
    scale: Annotated[float | None, Option(help="Multiply by this: 1.1 is 10% more.")] = None,
    set_to: Annotated[float | None, Option("--set", help="Make each period this.")] = None,
    reason: Annotated[str | None, Option(help="Why. It is kept with your name.")] = None,
    fade: Annotated[
        int | None,
        Option(
            min=1,
            max=10_000,
            metavar="N",
            help="Phase a lasting change out over its first N days, or periods, of history.",
        ),
    ] = None,
    bad: Annotated[bool, Option("--bad", help="Mark history as bad, to be imputed.")] = False,
    forecast: Annotated[
        Path | None, Option(metavar="FILE", help="Supply an outside forecast, to score and blend.")
    ] = None,
    revoke: Annotated[int | None, Option(metavar="ID", help="Withdraw an adjustment.")] = None,
    list_all: Annotated[
        bool, Option("--list", help="List the adjustments, and whether they have helped.")
    ] = False,
    by: Annotated[str | None, Option(help="Your name. Default: your login.")] = None,
    time_format: files.TimeFormat = None,
    decimal: files.Decimal = None,
    encoding: files.Encoding = None,
    out: files.Out = None,
    home: options.Home = None,
) -> None:
    """Change the forecast at any series, mark history as bad, or supply an outside forecast.

    A change moves the totals above the series and is shared among its parts, in the newest
    forecast and all later ones. The published forecast stays as it is, and both are scored.

    `hts adjust PJM --start 2023-07-11 --add 1000 --fade 3 --reason "A new data centre"`

    `hts adjust store=A --start 2024-03 --end 2024-04 --set 0 --reason "Refit"`

    `hts adjust ERCO --start 2023-07-01 --end 2023-07-02 --bad --reason "A meter fault"`

    `hts adjust --forecast vendor.csv`

    `hts adjust --list`

    `hts adjust --revoke 1`
    """
    from hts_pipeline.cli.output import check_out, emit
    from hts_pipeline.cli.pipeline_output import say_if_simulated
    from hts_pipeline.console import say
    from hts_pipeline.datasets import dataset_shape, open_dataset
    from hts_pipeline.home import Home
    from hts_pipeline.summaries import latest
    from hts_pipeline.summaries.adjustments import list_adjustments

    given = {
        **{"SERIES": series, "--start": start, "--end": end, "--fade": fade, "--out": out},
        **{"--add": add, "--scale": scale, "--set": set_to, "--revoke": revoke},
        **{"--bad": bad or None, "--forecast": forecast, "--list": list_all or None},
        "--reason": (reason or "").strip() or None,
    }
    given = {name: value for name, value in given.items() if value is not None}
    action, where = _action(given), Home.at(home).existing()
    check_out(out)
    dataset = dataset_shape(where) if action == "--list" else open_dataset(where)
    latest.newest_origin_day(dataset)
    node = latest.find_series(dataset, series) if series is not None else None
    if action == "--list":
        rows = list_adjustments(dataset)
        rows = rows.filter(series_id=node["series_id"]) if node else rows
        if (rows["is_replay"] & rows["steps"].is_not_null()).any():
            say("REPLAY: some were made after their times had passed, though not yet in this home.")
    else:
        reading = {"time_format": time_format, "decimal": decimal, "encoding": encoding}
        number = _enter(dataset, action, given, node, by, reading)
        rows = list_adjustments(dataset).filter(id=number)
        _report(dataset, action, rows.row(0, named=True))
        if dataset.settings.destinations:
            say("`hts deliver` sends any change now. So will the daemon, or the next run.")
    say_if_simulated(where)
    emit(rows.select(_LISTED), out)


def _action(given: dict[str, Any]) -> str:
    actions = [name for name in _TAKES if name in given]
    if len(actions) > 1 or (not actions and given.keys() - {"SERIES", "--out"}):
        raise InputError(f"Give one of {', '.join(actions or _TAKES)}.")
    action = actions[0] if actions else "--list"
    takes = {name.rstrip("*"): name.endswith("*") for name in _TAKES[action].split()}
    if lacking := [name for name, is_needed in takes.items() if is_needed and name not in given]:
        raise InputError(f"{action} needs {' and '.join(lacking)}.")
    if extra := [name for name in given if name not in (action, *takes)]:
        raise InputError(f"{action} takes no {' or '.join(extra)}.")
    return action


def _enter(
    dataset: "Dataset",
    action: str,
    given: dict[str, Any],
    node: dict[str, Any] | None,
    by: str | None,
    reading: dict[str, Any],
) -> int:
    from functools import partial

    from hts_pipeline.pipeline.adjustments.editor import AdjustmentEditor
    from hts_pipeline.pipeline.adjustments.outside_forecasts import read_outside_file
    from hts_pipeline.pipeline.adjustments.time_spans import span_of
    from hts_pipeline.pipeline.ownership import write_lease
    from hts_pipeline.summaries import latest

    start, end = given.get("--start"), given.get("--end")
    first, last = span_of(dataset, start, end, (node or {}).get("time_zone"))
    with dataset.home.locked(), write_lease(dataset):
        editor = AdjustmentEditor(dataset, latest.newest_origin_day(dataset), by or _login())
        if action == "--revoke":
            return editor.revoke(given[action])
        if action == "--forecast":
            find = partial(latest.find_series, dataset)
            rows = read_outside_file(dataset, given[action], node, find, **reading)
            return editor.add_outside_forecast(rows, given.get("--reason", given[action].name))
        assert node
        if action == "--bad":
            return editor.mark_bad_history(node["series_id"], (first, last), given["--reason"])
        kind, fade = action.lstrip("-"), given.get("--fade")
        return editor.add_change(
            node["series_id"], kind, given[action], (first, last), given["--reason"], fade
        )


def _report(dataset: "Dataset", action: str, row: dict[str, Any]) -> None:
    from hts_pipeline.console import say
    from hts_pipeline.summaries.adjustments import describe, outcome_messages

    say(f"{'Revoked' if action == '--revoke' else 'Entered'} {describe(dataset, row)}")
    for line in outcome_messages(dataset, row):
        say(line)


def _login() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        raise InputError("Give your name with --by.") from None
