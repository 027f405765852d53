"""The `hts` entry point.

Every command module is imported to build the help, so each imports its libraries inside `command`.
"""

import logging
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperGroup

from hts_pipeline.errors import HtsError

_SECTIONS = {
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


class _Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in _SECTIONS.items():
            rows = [
                (n, self.commands[n].get_short_help_str(200)) for n in names if n in self.commands
            ]
            with formatter.section(title):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_Commands,
    help="Hierarchical forecasts that add up. Start with `hts demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # Plain help: loading Rich's formatter would triple the time that it takes.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)


@app.callback()
def _root() -> None:
    pass


for names in _SECTIONS.values():
    for name in names:
        if Path(__file__).with_name(f"{name}.py").exists():
            app.command(name)(import_module(f"{__package__}.{name}").command)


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
