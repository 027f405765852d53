"""The `hts` entry point.

Every command module is imported to build the help, so each imports its libraries inside `command`.
"""

import logging
import sys
from importlib import import_module
from pathlib import Path

import typer

from hts_pipeline.errors import HtsError

_PANELS = {
    "US electricity demand": (
        "demo",
        "run",
        "backfill",
        "ui",
        "status",
        "show",
        "report",
        "sql",
        "study",
    ),
    "Your own hierarchy": ("reconcile", "forecast", "allocate", "condition"),
}

app = typer.Typer(
    help="Hierarchical forecasts that add up. Start with `hts demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)


@app.callback()
def _root() -> None:
    pass


for panel, names in _PANELS.items():
    for name in names:
        if Path(__file__).with_name(f"{name}.py").exists():
            app.command(name, rich_help_panel=panel)(import_module(f"{__package__}.{name}").command)


def main() -> None:
    warnings = logging.StreamHandler()
    warnings.setFormatter(logging.Formatter("Warning: %(message)s"))
    warnings.setLevel(logging.WARNING)
    logging.getLogger("hts_pipeline").addHandler(warnings)
    try:
        app()
    except (HtsError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
